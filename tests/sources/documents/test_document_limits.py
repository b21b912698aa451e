import re

import pytest

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.documents.office import xml_parsing
from tests.support.office import format_paragraph, format_part, write_docx
from tests.support.sources import read_source, write_file


@pytest.mark.parametrize(
    ("template", "unit", "count", "expected"),
    [
        ("{}", format_paragraph("repair engine"), 1_200_000, r"size, 55,20\d,\d+ bytes.*limit of 50,000,000"),
        ("<w:p>{}</w:p>", "<w:r/>", 2_500_000, r"2,0\d\d,\d+ XML tags.*limit of 2,000,000"),
        (
            format_paragraph("{}"),
            "a ",
            3_000_000,
            "5,999,999 characters in one paragraph.*limit of 5,000,000",
        ),
        (format_paragraph("{}"), "a ", 6_000_000, "in one text element, over the limit of 10,000,000"),
        ("{}", format_paragraph("a" * 1000), 21_000, "20,001,000 characters of text.*limit of 20,000,000"),
        ("{}", "<w:sdt>", 300, "257 levels of nested elements, over the limit of 256"),
    ],
    ids=["xml size", "runs", "paragraph", "text element", "text", "nesting"],
)
def test_a_docx_over_a_limit_is_refused(tmp_path, template, unit, count, expected):
    [reject] = read_source(write_docx(tmp_path / "t.docx", template.format(unit * count))).rejects
    assert re.search(rf"t\.docx.*{expected}", reject)


def test_empty_paragraphs_count_toward_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCX_PARAGRAPHS", 1000)
    [reject] = read_source(write_docx(tmp_path / "t.docx", "<w:p/>" * 2000)).rejects
    assert "1,001 paragraphs and table rows, over the limit of 1,000" in reject


def test_oversized_styles_are_refused(tmp_path):
    styles = format_part("w:styles", "<w:style/>" * 2_500_000)
    [reject] = read_source(
        write_docx(tmp_path / "t.docx", format_paragraph("a"), [("word/styles.xml", styles)])
    ).rejects
    assert re.search("word/styles.xml.*limit of 2,000,000", reject)


def test_parts_that_are_not_parsed_have_no_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 5000)
    path = write_docx(tmp_path / "t.docx", format_paragraph("Oil"), [("word/media/a.bmp", bytes(100_000))])
    assert read_source(path).texts == {"t": "Oil"}


@pytest.mark.parametrize("chunk_bytes", [7, 100, 1 << 18])
def test_docx_text_does_not_depend_on_the_chunk_size(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(xml_parsing, "CHUNK_BYTES", chunk_bytes)
    row = f"<w:tr><w:tc>{format_paragraph('Nut')}</w:tc><w:tc>{format_paragraph('25')}</w:tc></w:tr>"
    deleted = f"<w:del>{format_paragraph('deleted') * 3}</w:del>"
    body = f"{format_paragraph('A &amp; B')}<w:sdt><w:tbl>{row * 2}</w:tbl>{deleted}</w:sdt>"
    body += format_paragraph("End")
    assert read_source(write_docx(tmp_path / "t.docx", body)).texts == {"t": "A & B\nNut | 25\nNut | 25\nEnd"}


def test_a_docx_larger_than_the_tree_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCX_TREE_NODES", 100_000)
    lines = [f"Step {number}." for number in range(50_000)]
    path = write_docx(tmp_path / "t.docx", "".join(map(format_paragraph, lines)))
    assert read_source(path, id="$file").texts == {"t": "\n".join(lines)}


NESTED_DOCUMENTS = {
    "quotes.md": ">" * 100_000 + " a",
    "lists.md": "- " * 100_000 + "a",
    "emphasis.md": "*a **a " * 50_000 + "b" + " a** a*" * 50_000,
    "inline.md": "a " + "<b>" * 100_000,
    "shallow.md": ">" * 501 + " a",
    "custom.html": "<x-y>" * 100_000,
    "lists.html": "<dl><dd>" * 100_000,
    "tables.html": "<table><tr><td>" * 100_000,
    "balanced.html": "<div>" * 100_000 + "</div>" * 100_000,
    "unmatched.html": "<div></span>" * 100_000,
    "misnested.html": "<span><div></span>" * 100_000,
    "commented.html": "<div><!--</div>-->" * 100_000,
    "items.html": "<li><dd>" * 100_000,
    "forms.html": "<form><div></form>" * 100_000,
    "options.html": "<optgroup><b>" * 100_000,
    "cells.html": "<td><div>" * 100_000,
    "svg-style.html": "<svg><style>" + "<div>" * 100_000,
    "svg-title.html": "<svg><title>" + "<div>" * 100_000 + "</title>",
    "math-script.html": "<math><script>" + "<mi>" * 100_000 + "</x>" * 100_000,
    "svg-links.html": "<svg>" + "<link>" * 100_000 + "</x>" * 100_000,
    "self-closing.html": "<div/>" * 100_000,
    "reopened.html": "".join(f"<p><b id={number}>a</p>" for number in range(900)) + "<p>a" * 100_000,
}


@pytest.mark.timeout(10)
@pytest.mark.parametrize("name", NESTED_DOCUMENTS)
def test_deep_nesting_is_refused(tmp_path, name):
    [reject] = read_source(write_file(tmp_path / name, NESTED_DOCUMENTS[name])).rejects
    assert re.search(rf"{name}.* at least [\d,]+ .*the limit of 500", reject)


def test_nesting_at_the_limit_is_read(tmp_path):
    assert read_source(write_file(tmp_path / "t.html", "<div>" * 500 + "a" + "</div>" * 500)).texts == {
        "t": "a"
    }


def test_nested_markdown_brackets_are_text(tmp_path):
    text = "[" * 100_000 + "a" + "]" * 100_000
    assert read_source(write_file(tmp_path / "t.md", text), id="$file").texts == {"t": text}


@pytest.mark.parametrize(
    "unit",
    [
        "<p><span>a",
        "<li><span>a",
        "<dt>a<dd>",
        "<a name=x>a",
        "<table><tr><td><font size=2>a<td><b></table>",
        "<b><p>a</b></p>",
        "<b><i>a</b></i>",
        "<h1>a</h2>",
        "<p>a<svg><style>g { fill: red }</style><title>b</title><image href='c'/></svg>",
        "<svg/>a<input><script>'<div>'</script>",
        "<font><p><i>a</font></i></p>",
        "<p>a<svg><path/></svg><script>'<div>'</script><br>",
    ],
)
def test_omitted_and_misnested_end_tags_are_not_nesting(tmp_path, unit):
    assert read_source(write_file(tmp_path / "t.html", unit * 3000), id="$file").texts["t"].count("a") == 3000


@pytest.mark.timeout(30)
def test_a_docx_paragraph_of_megabytes_without_sentence_ends_is_read(tmp_path):
    result = read_source(write_docx(tmp_path / "t.docx", format_paragraph("a " * 2_400_000)))
    assert sum(text.count("a") for text in result.get_column("text")) == 2_400_000


def format_attributes(count):
    return " ".join(f"a{number}" for number in range(count))


@pytest.mark.timeout(10)
@pytest.mark.parametrize("name", ["t.html", "t.md"])
@pytest.mark.parametrize("template", ["<p {}>a", "<script {}></script>", "<div><svg><style><g {}>"])
def test_a_tag_with_too_many_attributes_is_refused(tmp_path, name, template):
    [reject] = read_source(write_file(tmp_path / name, template.format(format_attributes(100_000)))).rejects
    assert "100,000 attributes in one element, over the limit of 1,000" in reject


def test_the_attributes_of_repeated_body_tags_count_together(tmp_path):
    markup = "".join(f"<body a{number}>" for number in range(100_000))
    [reject] = read_source(write_file(tmp_path / "t.html", markup)).rejects
    assert "1,001 attributes in one element" in reject


def test_attributes_at_the_limit_are_read_whatever_their_length(tmp_path):
    markup = f'<p {format_attributes(999)} title="{format_attributes(100_000)}">a'
    assert read_source(write_file(tmp_path / "t.html", markup)).texts == {"t": "a"}
