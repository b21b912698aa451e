import io
import json

import docx
import pytest
from click.testing import CliRunner
from docx.shared import Pt
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from lsa_pipeline.cli.main import main
from lsa_pipeline.sources.documents.line_unwrapping import LineUnwrapper
from tests.support.sources import read_source, write_file


def read_cited_passages(path, **settings):
    return [(passage["heading"], passage["text"]) for passage in read_source(path, **settings).objects]


def test_markdown_keeps_lists_and_tables_and_drops_front_matter_and_contents(tmp_path):
    text = (
        "---\ntitle: x\n---\n# Pumps\n## Contents\n- [Oil](#oil)\n- [Fuel](#fuel)\n\n## Oil\nCheck the\n"
        "*oil* [level](http://x.test).\n\n- Drain\n- Fill\n\n## Fuel\n|Part|Torque|\n|-|-|\n|Nut|25|\n"
    )
    assert read_cited_passages(write_file(tmp_path / "m.md", text)) == [
        ("Pumps > Oil", "Pumps\nOil\nCheck the oil level.\n• Drain\n• Fill"),
        ("Pumps > Fuel", "Fuel\nPart | Torque\nNut | 25"),
    ]
    chapters = [link[1] for link in read_source(tmp_path, group_by={"chapter": "$chapter"}).links]
    assert chapters == ["m > Oil", "m > Fuel"]


def test_html_navigation_is_removed(tmp_path):
    page = (
        "<title/><nav>Home</nav><div class='breadcrumb'>Up</div><script>x()</script><h1>Oil</h1>"
        "<div>Drain<br>the <b>t</b>ank &amp; fill.</div><footer>Contact</footer>"
    )
    assert read_cited_passages(write_file(tmp_path / "p.html", page)) == [
        ("Oil", "Oil\nDrain the tank & fill.")
    ]
    assert "deeper than" in read_source(write_file(tmp_path / "p.html", "<div>" * 50_000)).rejects[0]


def test_plain_text_is_unwrapped(tmp_path):
    text = "Oil\r\n===\r\n\r\nDo the mainte-\r\nnance and self-\r\naid. Self-aid helps.\r\n- One\r\n- Two\r\n"
    assert read_cited_passages(write_file(tmp_path / "t.txt", text)) == [
        ("Oil", "Oil\nDo the maintenance and self-aid. Self-aid helps.\n• One\n• Two")
    ]


def test_a_long_text_gives_the_same_passages_under_any_shard_size(tmp_path):
    path = write_file(
        tmp_path / "t.txt", "".join(f"Paragraph {n % 150} says a little. " * 9 + "\n\n" for n in range(400))
    )
    whole = read_source(path)
    assert read_source(path, 2000) == whole
    assert whole.get_column("order") == list(range(1, len(whole.texts) + 1))


def test_docx_headings_are_detected_by_style_and_by_font(tmp_path):
    document = docx.Document()
    document.add_heading("Pumps", 1)
    document.add_paragraph("Drain the oil before you open the housing.")
    document.add_paragraph("Wear gloves", "List Bullet")
    document.add_paragraph().add_run("Torques").font.size = Pt(15)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ["Nut", "25"], strict=True):
        cell.text = text
    document.save(tmp_path / "m.docx")
    assert read_cited_passages(tmp_path) == [
        ("Pumps", "Pumps\nDrain the oil before you open the housing.\n• Wear gloves"),
        ("Pumps > Torques", "Torques\nNut | 25"),
    ]


def format_column_lines(page, side):
    return [f"the {side} column of part {page} has words in row {row}" for row in "abcdefgh"]


def write_manual(path, row_by_row=False, edit="", **options):
    canvas = Canvas(str(path), pagesize=(612, 792), **options)
    for number, name in enumerate(["Oil", "Fuel", "Air", "Heat"], 1):
        canvas.setFont("Helvetica", 10)
        canvas.drawString(72, 760, "Pump Manual")
        canvas.drawString(300, 30, f"Page {number}")
        canvas.setFont("Helvetica-Bold", 14)
        canvas.drawString(72, 680, name)
        canvas.setFont("Helvetica", 10)
        sides = [(72, "left"), (320, "right" + edit * (number == 2))]
        lines = [
            (x, 650 - 12 * row, text)
            for x, side in sides
            for row, text in enumerate(format_column_lines(name, side))
        ]
        for line in sorted(lines, key=lambda line: -line[1]) if row_by_row else lines:
            canvas.drawString(*line)
        canvas.showPage()
    canvas.save()
    return path


@pytest.mark.parametrize("row_by_row", [False, True])
def test_a_pdf_is_read_by_column_without_running_headers(tmp_path, row_by_row):
    passages = read_source(write_manual(tmp_path / "m.pdf", row_by_row)).objects
    assert [(passage["heading"], passage["page"]) for passage in passages] == [
        ("Oil", 1),
        ("Fuel", 2),
        ("Air", 3),
        ("Heat", 4),
    ]
    assert passages[1]["text"] == "Fuel\n" + " ".join(
        format_column_lines("Fuel", "left") + format_column_lines("Fuel", "right")
    )


def test_an_edit_on_one_page_keeps_the_other_ids(tmp_path):
    before = read_source(write_manual(tmp_path / "m.pdf")).get_column("id")
    after = read_source(write_manual(tmp_path / "m.pdf", edit="most")).get_column("id")
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True, True]


def test_encrypted_and_scanned_files_are_listed_together(tmp_path):
    write_manual(tmp_path / "locked.pdf", encrypt="secret")
    canvas = Canvas(scan := io.BytesIO())
    canvas.drawImage(ImageReader(Image.new("L", (9, 9))), 0, 0)
    canvas.save()
    write_file(tmp_path / "scan.pdf", scan.getvalue())
    write_file(tmp_path / "fine.txt", "Readable.")
    result = read_source(tmp_path)
    assert result.texts == {"fine": "Readable."}
    assert ["is encrypted" in result.rejects[0], "OCR" in result.rejects[1]] == [True, True]


def test_headers_and_contents_are_removed_from_a_real_manual(shared_data):
    result = read_source(shared_data / "manuals" / "pdf" / "FM4-25.11_First_Aid.pdf")
    assert not [
        passage
        for passage in result.objects
        if passage["page"] > 2 and passage["page"] < 200 and "AFMAN 44-163(I)" in passage["text"]
    ]
    assert not [text for text in result.texts.values() if "......" in text]
    [dressing] = [passage for passage in result.objects if "2-16. Field Dressing" in passage["text"]]
    assert dressing["page"] == 40
    assert dressing["heading"].startswith("CHAPTER 2 BASIC MEASURES FOR FIRST AID > ")


def test_real_tables_are_read_without_rejects(shared_data):
    exams = read_source(shared_data / "exams" / "mmlu", columns=list("qABCDk"), text="q", answer="k")
    tasks = read_source(
        shared_data / "onet" / "db_30_2_text" / "Task Statements.txt", id="Task ID", text="Task"
    )
    assert (len(exams.texts), len(tasks.texts), exams.rejects + tasks.rejects) == (14_042, 18_796, [])


def test_a_word_that_often_starts_a_page_is_not_a_running_header(tmp_path):
    first_lines = ["NOTE"] * 3 + [f"About {name} pumps." for name in ("oil", "fuel", "air", "water", "sand")]
    pages = [
        f"Pump Manual\n\n{first_line}\n\nBody one.\nBody two.\nBody three.\nBody four.\n"
        for first_line in first_lines
    ]
    text = "\n".join(read_source(write_file(tmp_path / "m.txt", "\f".join(pages))).get_column("text"))
    assert (text.count("NOTE"), text.count("Pump Manual"), text.count("Body four.")) == (3, 0, 8)


def test_html_keeps_step_numbers_empty_cells_and_exponents(tmp_path):
    page = (
        "<p><b>OIL</b></p><p><b>Steps</b></p><ol start=3><li>Drain<li>Fill 10<sup>3</sup> ml</ol>"
        "<table><tr><th>Do<th>Don't<tr><td>&nbsp;<td>Smoke</table><div class=nav><p id=toc>Up</div>"
    )
    assert read_cited_passages(write_file(tmp_path / "p.html", page)) == [
        ("OIL > Steps", "OIL\nSteps\n3. Drain\n4. Fill 10^3 ml\nDo | Don't\n| Smoke")
    ]


def test_a_document_that_never_breaks_words_keeps_its_hyphens(tmp_path):
    text = "Sleep well. Take no sleep-\ninducing drugs.\n"
    assert read_cited_passages(write_file(tmp_path / "t.txt", text)) == [
        (None, "Sleep well. Take no sleep-inducing drugs.")
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("the hy-\ndraulic pump", "the hydraulic pump"),
        ("a self-\nlocking nut", "a self-locking nut"),
        ("a conversation‐\ncentric view", "a conversation‐centric view"),
        ("the check-\nlist", "the checklist"),
        ("an x-\nray", "an x-ray"),
        ("see MAINTE-\nNANCE", "see MAINTENANCE"),
        ("the F-\n16", "the F-16"),
        ("pre-\nand post-flight", "pre- and post-flight"),
        ("two-\nto four-day", "two- to four-day"),
        ("one col-\nor only", "one color only"),
        ("die Wartungs-\nund Reparaturarbeiten", "die Wartungs- und Reparaturarbeiten"),
        ("die Wartungs-\narbeiten", "die Wartungsarbeiten"),
        ("это кто-\nто из обслу-\nживания", "это кто-то из обслуживания"),
    ],
)
def test_only_a_hyphen_that_divides_a_word_is_removed(tmp_path, lines, expected):
    assert read_source(write_file(tmp_path / "t.txt", lines)).texts == {"t": expected}


def test_omissions_are_counted_once_under_any_shard_size(tmp_path):
    path = write_file(tmp_path / "t.html", "".join(f"<p>Step {n} is next.<s>No.</s></p>" for n in range(900)))
    assert read_source(path, 2000).omitted == read_source(path).omitted == {"struck-out text": 900}


def test_the_preview_and_the_build_report_omissions(tmp_path):
    topics = ["pump oil filter", "oil valve seal", "filter seal gasket", "valve pump gasket"]
    for index, topic in enumerate(topics):
        write_file(tmp_path / "pages" / f"{index}.html", f"<p>{topic}<span hidden>secret</span>")
    config = write_file(tmp_path / "lsa.yaml", "store: space\nsources: [{kind: page, path: pages}]\n")
    runner = CliRunner()
    [preview] = json.loads(runner.invoke(main, ["preview", str(config), "--json"]).stdout)
    assert (preview["read"], preview["dropped"], preview["omitted"]) == (4, {}, {"hidden text": 4})
    assert "Omitted from the files: 4 hidden text" in runner.invoke(main, ["preview", str(config)]).stdout
    assert (
        "Omitted from the files of page: 4 hidden text" in runner.invoke(main, ["build", str(config)]).output
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("hands", "on", "hands-on"), ("in", "let", "inlet")]
)
def test_a_compound_with_a_particle_keeps_its_hyphen_at_the_end_of_a_line(first, second, expected):
    lines = [f"The {first}-", f"{second} part."]
    assert LineUnwrapper("\n".join(lines)).join_lines(lines) == f"The {expected} part."
