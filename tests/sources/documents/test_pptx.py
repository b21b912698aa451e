import zipfile

import pptx
import pytest
from lxml import etree
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.util import Inches

from tests.support.office import NAMESPACES, format_paragraph, write_docx
from tests.support.sources import read_source, write_file

TITLE_AND_CONTENT, BLANK = 1, 6  # indices of layouts


@pytest.fixture
def presentation():
    return pptx.Presentation()


def add_slide(presentation, title="", body=""):
    slide = presentation.slides.add_slide(presentation.slide_layouts[TITLE_AND_CONTENT if title else BLANK])
    if title:
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    return slide


def add_text_box(parent, text, left=1, top=1):
    box = parent.shapes.add_textbox(Inches(left), Inches(top), Inches(2), Inches(0.5))
    box.text = text
    return box


def get_font(box):
    return box.text_frame.paragraphs[0].runs[0].font


def read_presentation(tmp_path, presentation):
    presentation.save(tmp_path / "t.pptx")
    return read_source(tmp_path / "t.pptx")


def test_each_slide_has_its_title_text_table_and_notes(tmp_path, presentation):
    add_text_box(add_slide(presentation), "Questions?")
    slide = add_slide(presentation, "Oil\vchange", "Drain\nFill")
    slide.notes_slide.notes_text_frame.text = "Show the plug."
    table = slide.shapes.add_table(2, 2, Inches(1), Inches(6), Inches(4), Inches(1)).table
    for cell, text in zip(table.iter_cells(), ["Part", "Torque", "", "25"], strict=True):
        cell.text = text
    add_slide(presentation, "Answers", "Valve seven").element.set("show", "0")
    slide_ids = presentation.slides.element
    slide_ids.append(slide_ids[0])  # the order is that of this list, not that of the parts' names
    result = read_presentation(tmp_path, presentation)
    assert [(row["page"], row["heading"], row["text"]) for row in result.objects] == [
        (1, "Oil change", "Oil change\n• Drain\n• Fill\nPart | Torque\n| 25\nShow the plug."),
        (3, None, "Questions?"),
    ]
    assert result.omitted == {"hidden slide": 1}


def test_shapes_are_read_by_position_and_in_their_groups(tmp_path, presentation):
    slide = add_slide(presentation)
    group = slide.shapes.add_group_shape()
    add_text_box(group, "four", top=5)
    add_text_box(group, "three", top=4)
    add_text_box(slide, "two", left=1.5, top=2)
    add_text_box(slide, "one")
    assert read_presentation(tmp_path, presentation).texts == {"t": "one\ntwo\nthree\nfour"}


def test_unseen_text_is_omitted_and_counted(tmp_path, presentation):
    slide = add_slide(presentation)
    add_text_box(slide, "off the slide", left=-4)
    add_text_box(slide, "hidden").element.nvSpPr.cNvPr.set("hidden", "1")
    get_font(add_text_box(slide, "struck"))._rPr.set("strike", "sngStrike")
    get_font(add_text_box(slide, "white")).color.theme_color = MSO_THEME_COLOR.BACKGROUND_1
    footer = add_text_box(slide, "Pump Course")
    etree.SubElement(footer.element.nvSpPr[-1], footer.element.tag.removesuffix("sp") + "ph", type="ftr")
    label = add_text_box(slide, "White on blue", top=4)
    get_font(label).color.rgb = RGBColor(255, 255, 255)
    label.fill.solid()
    label.fill.fore_color.rgb = RGBColor(0, 0, 128)
    result = read_presentation(tmp_path, presentation)
    assert result.texts == {"t": "White on blue"}
    assert result.omitted == {"hidden text": 3, "struck-out text": 1, "running header or footer": 1}


def test_superscripts_equations_and_chart_labels_are_read(tmp_path, presentation):
    slide = add_slide(presentation)
    paragraph = add_text_box(slide, "10").text_frame.paragraphs[0]
    exponent = paragraph.add_run()
    exponent.text = "3"
    exponent.font._rPr.set("baseline", "30000")
    paragraph._p.append(
        etree.fromstring(f"<a:m {NAMESPACES}><m:oMath><m:r><m:t>=𝑘</m:t></m:r></m:oMath></a:m>")
    )
    data = CategoryChartData()
    data.categories = ["Pump", "Valve"]
    data.add_series("Failures", [3, 4])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, Inches(1), Inches(3), Inches(3), Inches(3), data)
    result = read_presentation(tmp_path, presentation)
    assert (result.texts, result.omitted) == ({"t": "10^3=k\nFailures | Pump | Valve"}, {"chart data": 1})


def test_bad_files_are_rejected_with_their_cause(tmp_path, presentation):
    add_slide(presentation, "Oil")
    presentation.save(tmp_path / "source.zip")
    with zipfile.ZipFile(tmp_path / "source.zip") as source:
        for name, slide in [("large", b" " * 51_000_000), ("missing", None)]:
            with zipfile.ZipFile(tmp_path / f"{name}.pptx", "w", zipfile.ZIP_DEFLATED) as copy:
                for part in source.namelist():
                    if content := slide if part == "ppt/slides/slide1.xml" else source.read(part):
                        copy.writestr(part, content)
    write_file(tmp_path / "locked.pptx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"))
    write_docx(tmp_path / "word.pptx", format_paragraph("Oil"))
    causes = ["limit of 50,000,000", "is encrypted", "slide 1: is damaged", "not a PowerPoint presentation"]
    rejects = read_source(tmp_path / "*.pptx").rejects
    assert [cause in reject for cause, reject in zip(causes, rejects, strict=True)] == [True] * 4
