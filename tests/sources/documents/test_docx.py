import pytest

from lsa_pipeline.sources.documents.office import xml_parsing
from tests.support.office import format_paragraph, format_part, format_run, write_docx
from tests.support.sources import read_source

SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'
WHITE = '<w:color w:val="FFFFFF"/>'
STYLES = (
    '<w:style w:type="character" w:styleId="Key"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:type="character" w:styleId="Answer"><w:basedOn w:val="Key"/></w:style>'
    '<w:style w:type="paragraph" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
    f'<w:style w:type="character" w:styleId="Mark"><w:rPr>{SUPERSCRIPT}</w:rPr></w:style>'
    '<w:style w:type="table" w:styleId="Dark"><w:tblStylePr><w:tcPr><w:shd w:fill="000080"/></w:tcPr>'
    "</w:tblStylePr></w:style>"
)
PLACEHOLDER = "<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>"


def read_body(tmp_path, body, *parts):
    """Return the text and the omissions of a document with STYLES."""
    parts = [("word/styles.xml", format_part("w:styles", STYLES)), *parts]
    result = read_source(write_docx(tmp_path / "t.docx", body, parts), id="$file")
    assert not result.rejects
    return result.texts["t"], result.omitted


def format_field(instruction, result="", data=""):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{name}">{content}</w:fldChar></w:r>'
        for name, content in (("begin", data), ("separate", ""), ("end", ""))
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{result and separate + result}{end}"


def format_table(cell_content, table_properties="", cell_properties=""):
    cell = f"<w:tc><w:tcPr>{cell_properties}</w:tcPr>{cell_content}</w:tc>"
    return f"<w:tbl><w:tblPr>{table_properties}</w:tblPr>{f'<w:tr>{cell}</w:tr>' * 2}</w:tbl>"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (format_run("secret", "<w:vanish/>"), "hidden text"),
        (format_run("secret", '<w:rStyle w:val="Answer"/>'), "hidden text"),
        (format_run("secret", WHITE), "hidden text"),
        (format_run("secret", '<w:color w:val="000000"/><w:shd w:fill="000000"/>'), "hidden text"),
        (format_run("secret", '<w:sz w:val="2"/>'), "hidden text"),
        (format_run("secret", "<w:strike/>"), "struck-out text"),
        (format_run("secret", '<w:dstrike w:val="true"/>'), "struck-out text"),
        ("<w:del><w:r><w:delText>secret</w:delText></w:r></w:del>", "deleted text"),
        (f"<w:moveFrom>{format_run('secret')}</w:moveFrom>", "deleted text"),
        (PLACEHOLDER.format(format_run("secret")), "placeholder"),
        ("<m:oMath><m:r><w:rPr><w:vanish/></w:rPr><m:t>secret</m:t></m:r></m:oMath>", "hidden text"),
        (
            '<w:r><w:pict><v:shape id="PowerPlusWaterMarkObject1">'
            '<v:textpath string="secret"/></v:shape></w:pict></w:r>',
            "watermark",
        ),
        (
            '<w:r><w:drawing><wp:anchor><wp:docPr hidden="1"/><w:txbxContent>'
            + format_paragraph("secret")
            + "</w:txbxContent></wp:anchor></w:drawing></w:r>",
            "hidden text",
        ),
        ('<w:r><w:sym w:font="Webdings" w:char="F061"/></w:r>', "unknown symbol"),
        ("<w:r><w:commentReference/></w:r>", "comment"),
    ],
)
def test_unseen_content_is_omitted_and_counted(tmp_path, content, reason):
    body = format_paragraph(format_run("Drain ") + content + format_run(" it."))
    assert read_body(tmp_path, body) == ("Drain it.", {reason: 1})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            format_run("10") + format_run("-", SUPERSCRIPT) + format_run("3", SUPERSCRIPT) + format_run("m"),
            "10^-3 m",
        ),
        (format_run("chlorine") + format_run("a", '<w:rStyle w:val="Mark"/>'), "chlorine^a"),
        (format_run("21") + format_run("st", SUPERSCRIPT), "21st"),
        (format_run("H") + format_run("2", '<w:vertAlign w:val="subscript"/>') + format_run("O"), "H2O"),
        (format_run("Welder") + "<w:r><w:ptab/></w:r>" + format_run("Yard"), "Welder Yard"),
        ('<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>m</w:t></w:r>', "μm"),
        (format_run("50 W", '<w:rFonts w:ascii="Symbol"/>'), "50 Ω"),
        (format_run("Done ") + '<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "Done ✓"),
        (
            format_run("shown", '<w:vanish w:val="0"/><w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>'),
            "shown",
        ),
        (format_run("shown", WHITE + '<w:highlight w:val="black"/>'), "shown"),
        (format_field("FORMTEXT", format_run("Welder")), "Welder"),
        (
            format_field("FORMCHECKBOX", data="<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>")
            + format_run("Fit"),
            "☒ Fit",
        ),
        (
            format_field(
                "FORMDROPDOWN",
                data='<w:ffData><w:ddList><w:result w:val="1"/>'
                '<w:listEntry w:val="Day"/><w:listEntry w:val="Night"/></w:ddList></w:ffData>',
            ),
            "Night",
        ),
    ],
)
def test_runs_are_read_as_word_shows_them(tmp_path, content, expected):
    assert read_body(tmp_path, format_paragraph(content)) == (expected, {})


def test_a_character_style_inverts_a_hidden_paragraph_style(tmp_path):
    runs = format_run("secret ") + format_run("Shown.", '<w:rStyle w:val="Key"/>')
    body = format_paragraph(runs, '<w:pStyle w:val="Note"/>')
    assert read_body(tmp_path, body) == ("Shown.", {"hidden text": 1})


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 18])
def test_block_properties_apply_under_any_chunk_size(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(xml_parsing, "CHUNK_BYTES", chunk_bytes)
    white_text = format_paragraph(format_run("Torque", WHITE))
    body = PLACEHOLDER.format(format_paragraph("Click here") * 3)
    body += format_table(white_text, '<w:tblStyle w:val="Dark"/>')
    body += format_table(white_text, cell_properties='<w:shd w:fill="800000"/>') + format_table(white_text)
    assert read_body(tmp_path, body) == ("\n".join(["Torque"] * 4), {"placeholder": 1, "hidden text": 2})


def test_white_text_over_a_shape_is_read(tmp_path):
    shape = '<w:r><w:drawing><wp:anchor behindDoc="1"/></w:drawing></w:r>'
    assert read_body(tmp_path, format_paragraph(shape + format_run("Welder", WHITE))) == ("Welder", {})


def test_the_note_of_a_hidden_reference_is_omitted(tmp_path):
    references = '<w:r><w:footnoteReference w:id="1"/></w:r>'
    references += '<w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="2"/></w:r>'
    notes = "".join(
        f'<w:footnote w:id="{id}">{format_paragraph(text)}</w:footnote>'
        for id, text in [(1, "Slowly."), (2, "secret")]
    )
    body = format_paragraph(format_run("Drain") + references + format_run("."))
    part = ("word/footnotes.xml", format_part("w:footnotes", notes))
    assert read_body(tmp_path, body, part) == ("Drain.\nSlowly.", {"hidden text": 1})


def test_equations_keep_their_structure(tmp_path):
    def format_argument(name, text):
        return f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>"

    equation = (
        f"<m:f>{format_argument('num', 'a+b')}{format_argument('den', '2')}</m:f><m:r><m:t>=</m:t></m:r>"
        f"<m:sSup>{format_argument('e', '10')}{format_argument('sup', '3')}</m:sSup>"
        f"<m:rad><m:deg/>{format_argument('e', '𝑥')}</m:rad><m:d>{format_argument('e', 'y')}</m:d>"
    )
    assert read_body(tmp_path, format_paragraph(f"<m:oMath>{equation}</m:oMath>"))[0] == "(a+b)/2=10^3 √x(y)"


def test_a_text_box_is_read_once_and_does_not_interrupt_its_paragraph(tmp_path):
    content = f"<w:txbxContent>{format_paragraph('Skills')}{format_paragraph('Welding')}</w:txbxContent>"
    box = (
        f"<w:r><mc:AlternateContent><mc:Choice><w:drawing><wp:anchor>{content}</wp:anchor></w:drawing>"
        f"</mc:Choice><mc:Fallback><w:pict>{content}</w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )
    body = format_paragraph(box + format_run("Pumps")) + format_paragraph(
        format_run("Val") + box + format_run("ves")
    )
    assert read_body(tmp_path, body)[0] == "Skills\nWelding\nPumps\nValves\nSkills\nWelding"


def test_a_diagram_is_read_in_outline_order(tmp_path):
    points = "".join(
        f'<dgm:pt modelId="{text}"><dgm:t><a:p><a:r><a:t>{text}</a:t></a:r></a:p></dgm:t></dgm:pt>'
        for text in ("Fill", "Drain", "Slowly")
    )
    links = "".join(
        f'<dgm:cxn srcId="{source}" destId="{target}" srcOrd="{order}"/>'
        for source, target, order in [("0", "Fill", 1), ("0", "Drain", 0), ("Drain", "Slowly", 0)]
    )
    model = f'<dgm:ptLst>{points}<dgm:pt modelId="0" type="doc"/></dgm:ptLst><dgm:cxnLst>{links}</dgm:cxnLst>'
    body = format_paragraph(
        '<w:r><w:drawing><wp:inline><dgm:relIds r:dm="data"/></wp:inline></w:drawing></w:r>'
    )
    part = ("word/data.xml", format_part("dgm:dataModel", model))
    assert read_body(tmp_path, body, part) == ("Drain\nSlowly\nFill", {})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chunk.html", "<p>Café work.</p><p hidden></p>"),
        ("chunk.txt", "Café work."),
        (
            "chunk.mht",
            'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
            'Content-Type: text/html; charset="utf-8"\nContent-Transfer-Encoding: quoted-printable\n\n'
            "<p>Caf=C3=A9 wo=\nrk.</p>\n--b--",
        ),
        ("chunk.docx", None),
    ],
)
def test_embedded_parts_are_read_in_order(tmp_path, name, content):
    content = content or write_docx(tmp_path / "inner.zip", format_paragraph("Café work.")).read_bytes()
    body = format_paragraph("Before.") + '<w:altChunk r:id="chunk"/>' + format_paragraph("After.")
    assert read_body(tmp_path, body, (f"word/{name}", content)) == ("Before.\nCafé work.\nAfter.", {})


def test_a_part_counts_toward_the_limit_each_time_that_it_is_embedded(tmp_path):
    parts = [("word/chunk.rtf", "{\\rtf" + " " * 1_000_000)]
    [reject] = read_source(write_docx(tmp_path / "t.docx", '<w:altChunk r:id="chunk"/>' * 60, parts)).rejects
    assert "over the limit of 50,000,000" in reject


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("<w:titlePg/>", ("Pat Example\nBody.", 2)), ('<w:titlePg w:val="0"/>', ("Body.", 1))],
)
def test_only_a_first_page_header_that_is_shown_is_read(tmp_path, setting, expected):
    references = (
        '<w:headerReference w:type="first" r:id="one"/><w:headerReference w:type="default" r:id="all"/>'
    )
    text, omitted = read_body(
        tmp_path,
        format_paragraph("Body.") + f"<w:sectPr>{references}{setting}</w:sectPr>",
        ("word/one.xml", format_part("w:hdr", format_paragraph("Pat Example") + format_paragraph("Manual"))),
        ("word/all.xml", format_part("w:hdr", format_paragraph("Manual"))),
    )
    assert (text, omitted["running header or footer"]) == expected


def test_localized_styles_are_not_taken_for_headings(tmp_path):
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{id}" {default}><w:name w:val="{name}"/>'
        f'<w:basedOn w:val="Standard"/><w:rPr>{properties}</w:rPr></w:style>'
        for id, name, default, properties in [
            ("Standard", "Normal", 'w:default="1"', '<w:sz w:val="24"/>'),
            ("Listenabsatz", "List Paragraph", "", ""),
            ("Beschriftung", "caption", "", "<w:b/>"),
            ("berschrift1", "Überschrift 1", "", ""),
            ("Verzeichnis1", "Verzeichnis 1", "", "<w:b/>"),
        ]
    )
    body = "".join(
        format_paragraph(text, style and f'<w:pStyle w:val="{style}"/>')
        for text, style in [
            ("Pumpen 3", "Verzeichnis1"),
            ("Pumpen", "berschrift1"),
            ("Das Öl wird vor jeder Wartung vollständig abgelassen.", ""),
            ("Filter", "Listenabsatz"),
            ("Die Pumpe", "Beschriftung"),
        ]
    )
    result = read_source(
        write_docx(tmp_path / "t.docx", body, [("word/styles.xml", format_part("w:styles", styles))])
    )
    assert (result.get_column("heading"), result.omitted) == (["Pumpen"], {"table of contents": 1})


@pytest.mark.parametrize("properties", ['<w:framePr w:dropCap="drop"/>', "<w:rPr><w:del/></w:rPr>"])
def test_a_drop_cap_or_a_deleted_paragraph_mark_does_not_split_a_word(tmp_path, properties):
    start = f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>D</w:t></w:r></w:p>"
    write_docx(tmp_path / "t.docx", f"{start}<w:p><w:r><w:t>rain it.</w:t></w:r></w:p>{start}")
    assert read_source(tmp_path, id="$file").texts == {"t": "Drain it.\nD"}
