"""What a viewer shows of synthetic PDF pages."""

import io

import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName, PDFString
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

from tests.support.sources import read_source, write_file

SENTENCE = "Drain the tank first."


@pytest.fixture
def canvas():
    canvas = Canvas(io.BytesIO(), pagesize=(600, 800))
    canvas.setFont("Helvetica", 10)
    return canvas


def read_pdf(tmp_path, data):
    result = read_source(write_file(tmp_path / "t.pdf", data), id="$file")
    assert not result.rejects
    return result.texts["t"], result.omitted


def get_width(text, size=10):
    return stringWidth(text, "Helvetica", size)


def draw_in_mode(canvas, text, mode):
    text_object = canvas.beginText(72, 500)
    text_object.setTextRenderMode(mode)
    text_object.textLine(text)
    canvas.drawText(text_object)


def draw_white(canvas):
    canvas.setFillGray(1)
    canvas.drawString(72, 500, "secret")


def draw_transparent(canvas):
    canvas.setFillAlpha(0)
    canvas.drawString(72, 500, "secret")


def draw_tiny(canvas):
    canvas.setFontSize(0.5)
    canvas.drawString(72, 500, "secret")


def draw_covered(canvas):
    canvas.drawString(72, 500, "secret")
    canvas.rect(70, 495, 60, 15, fill=True)


def draw_on_same_color(canvas):
    canvas.rect(70, 495, 60, 15, fill=True)
    canvas.drawString(72, 500, "secret")


def draw_clipped(canvas):
    path = canvas.beginPath()
    path.rect(300, 300, 50, 50)
    canvas.clipPath(path, stroke=False)
    canvas.drawString(72, 500, "secret")


def draw_white_in_form(canvas):
    canvas.beginForm("form")
    draw_white(canvas)
    canvas.endForm()
    canvas.translate(50, -100)
    canvas.doForm("form")


def draw_struck(canvas):
    canvas.drawString(72, 500, "the secret")
    canvas.line(72, 503, 72 + get_width("the secret"), 503)


def draw_diagonal(canvas):
    canvas.setFontSize(50)
    canvas.rotate(45)
    canvas.drawString(400, 100, "DRAFT")


def draw_pale(canvas):
    canvas.setFontSize(50)
    canvas.setFillGray(0.8)
    canvas.drawString(200, 400, "DRAFT")


def draw_artifact(canvas):
    canvas.addLiteral("/Artifact <</Subtype /Watermark>> BDC")
    canvas.drawString(72, 500, "DRAFT")
    canvas.addLiteral("EMC")


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda canvas: draw_in_mode(canvas, "secret", 3), "hidden text"),
        (lambda canvas: draw_in_mode(canvas, "secret", 7), "hidden text"),
        (lambda canvas: canvas.drawString(700, 500, "secret"), "hidden text"),
        (draw_white, "hidden text"),
        (draw_transparent, "hidden text"),
        (draw_tiny, "hidden text"),
        (draw_covered, "hidden text"),
        (draw_on_same_color, "hidden text"),
        (draw_clipped, "hidden text"),
        (draw_white_in_form, "hidden text"),
        (draw_struck, "struck-out text"),
        (draw_diagonal, "watermark"),
        (draw_pale, "watermark"),
        (draw_artifact, "watermark"),
        (lambda canvas: canvas.textAnnotation("secret", (72, 500, 90, 520)), "comment"),
    ],
)
def test_unseen_content_is_omitted_and_counted(tmp_path, canvas, draw, reason):
    canvas.drawString(72, 600, SENTENCE)
    draw(canvas)
    assert read_pdf(tmp_path, canvas.getpdfdata()) == (SENTENCE, {reason: 1})


def test_text_in_a_layer_that_is_off_is_omitted(tmp_path):
    content = b"/OC /On BDC BT /F 10 Tf 72 600 Td (Shown.) Tj ET EMC"
    content += b" /OC /Off BDC BT /F 10 Tf 72 500 Td (secret) Tj ET EMC"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[5 0 R 6 0 R]/D<</OFF[6 0 R]>>>>>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</Properties<</On 5 0 R"
        b"/Off 6 0 R>>/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        b"<</Length %d>>stream\n%b\nendstream" % (len(content), content),
        b"<</Type/OCG/Name(Student)>>",
        b"<</Type/OCG/Name(Instructor)>>",
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % item for item in enumerate(objects, 1))
    assert read_pdf(tmp_path, b"%PDF-1.5\n" + body + b"trailer<</Root 1 0 R>>") == (
        "Shown.",
        {"hidden text": 1},
    )


def test_underlined_highlighted_and_white_on_dark_text_is_read(tmp_path, canvas):
    canvas.drawString(72, 600, "Underlined.")
    canvas.line(72, 598.5, 72 + get_width("Underlined."), 598.5)
    canvas.drawString(72, 560, "On a grid line.")
    canvas.line(20, 563, 500, 563)
    canvas.rect(70, 515, 100, 15, fill=True)
    canvas.drawString(72, 480, "Highlighted.")
    canvas.setFillGray(1)
    canvas.drawString(72, 520, "White.")
    canvas.setFillColorRGB(1, 1, 0, alpha=0.4)
    canvas.rect(70, 475, 100, 15, fill=True)
    text, omitted = read_pdf(tmp_path, canvas.getpdfdata())
    assert (text.replace("\n", " "), omitted) == ("Underlined. On a grid line. Highlighted. White.", {})


@pytest.mark.parametrize("mode", [0, 3])
def test_recognized_text_of_a_scan_is_read(tmp_path, canvas, mode):
    draw_in_mode(canvas, SENTENCE, mode)
    canvas.drawImage(ImageReader(Image.new("L", (9, 9), 240)), 0, 0, 600, 800)
    assert read_pdf(tmp_path, canvas.getpdfdata())[0] == SENTENCE


@pytest.mark.parametrize("is_annotation", [False, True])
def test_only_the_struck_words_of_a_line_are_omitted(tmp_path, canvas, is_annotation):
    canvas.drawString(72, 600, "Use about ten five litres.")
    left, right = 72 + get_width("Use "), 72 + get_width("Use about ten")
    if is_annotation:
        box = PDFArray([left, 597, right, 609])
        canvas._addAnnotation(PDFDictionary({"Subtype": PDFName("StrikeOut"), "Rect": box}))
    else:
        canvas.rect(left, 602.5, right - left, 0.5, stroke=False, fill=True)
    assert read_pdf(tmp_path, canvas.getpdfdata()) == ("Use five litres.", {"struck-out text": 1})


def test_hidden_words_in_a_line_do_not_make_it_a_table_row(tmp_path, canvas):
    text = canvas.beginText(72, 600)
    for run, gray in [("Open the valve ", 0), ("the secret answer ", 1), ("very slowly.", 0)]:
        text.setFillGray(gray)
        text.textOut(run)
    canvas.drawText(text)
    assert read_pdf(tmp_path, canvas.getpdfdata()) == ("Open the valve very slowly.", {"hidden text": 1})


def test_only_the_covered_words_of_a_line_are_omitted(tmp_path, canvas):
    canvas.drawString(72, 600, "The valve is seven and it stays closed all day.")
    canvas.setFillGray(1)
    canvas.rect(72 + get_width("The valve is "), 596, get_width("seven"), 14, stroke=False, fill=True)
    expected = ("The valve is and it stays closed all day.", {"hidden text": 1})
    assert read_pdf(tmp_path, canvas.getpdfdata()) == expected


@pytest.mark.parametrize(("angle", "font_size"), [(0, 24), (30, 12), (90, 12)])
def test_a_black_stamp_on_every_page_is_a_watermark(tmp_path, canvas, angle, font_size):
    sentences = ["Drain the oil.", "Replace the filter.", "Sign the log."]
    for sentence in sentences:
        canvas.drawString(72, 600, sentence)
        canvas.translate(200, 400)
        canvas.rotate(angle)
        canvas.setFontSize(font_size)
        canvas.drawString(0, 0, "DO NOT COPY")
        canvas.showPage()
    assert read_pdf(tmp_path, canvas.getpdfdata()) == ("\n".join(sentences), {"watermark": 3})


@pytest.mark.parametrize(
    ("other_size", "other_y", "color", "angle", "is_watermark"),
    [
        (36, 500, "#bfbfbf", 0, False),  # a subtitle or a dimmed bullet
        (10, 100, "#9dc3e6", 0, False),  # a tinted title above a footer
        (36, 600, "#000000", 30, False),  # a slanted label
        (10, 100, "#bfbfbf", 0, True),
        (10, 100, "#000000", 30, True),
        (30, 402, "#ffaaaa", 0, True),
    ],
)
def test_pale_or_slanted_text_is_a_watermark_only_if_it_is_oversized_or_covers_text(
    tmp_path, canvas, other_size, other_y, color, angle, is_watermark
):
    canvas.setFontSize(other_size)
    canvas.drawString(72, other_y, SENTENCE)
    canvas.translate(100, 400)
    canvas.rotate(angle)
    canvas.setFontSize(36)
    canvas.setFillColor(color)
    canvas.drawString(0, 0, "Sample")
    text, omitted = read_pdf(tmp_path, canvas.getpdfdata())
    assert ("Sample" not in text, omitted["watermark"]) == (is_watermark, is_watermark)


def test_large_text_that_slides_share_is_no_watermark(tmp_path, canvas):
    for count in range(1, 4):
        canvas.setFontSize(24)
        for row, line in enumerate(["Drain.", "Fill.", "Sign."][:count]):
            canvas.drawString(72, 450 - 40 * row, line)
        canvas.showPage()
    text, omitted = read_pdf(tmp_path, canvas.getpdfdata())
    assert (text.count("Drain."), omitted) == (3, {})


def test_form_values_follow_their_labels(tmp_path, canvas):
    form, size = canvas.acroForm, {"width": 80, "height": 14}
    for left, y, label in [
        (72, 600, "Name:"),
        (200, 600, "Shift:"),
        (90, 570, "Fit"),
        (72, 540, "Duties:"),
        (72, 480, "End."),
    ]:
        canvas.drawString(left, y, label)
    form.textfield(name="duties", value="Repaired pumps", x=72, y=515, **size)
    form.choice(name="shift", value="N", options=[("Day", "D"), ("Night", "N")], x=230, y=596, **size)
    form.textfield(name="name", value="Zoë", x=105, y=596, **size)
    form.checkbox(name="fit", checked=True, x=72, y=567, size=12)
    form.textfield(name="key", value="secret", x=72, y=400, annotationFlags="hidden", **size)
    typed_text = {
        "Subtype": PDFName("FreeText"),
        "Contents": PDFString("Typed."),
        "Rect": PDFArray([72, 440, 150, 455]),
    }
    canvas._addAnnotation(PDFDictionary(typed_text))
    text, omitted = read_pdf(tmp_path, canvas.getpdfdata())
    assert (
        " ".join(text.replace("|", "").split())
        == "Name: Zoë Shift: Night ☒ Fit Duties: Repaired pumps End. Typed."
    )
    assert omitted == {"hidden text": 1}


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("text_rotation", [0, 90, 180, 270])
def test_rotated_text_is_read_in_order(tmp_path, canvas, page_rotation, text_rotation):
    lines = ["Close the supply valve before you open", "the filter housing and drain the fluid."]
    canvas.translate(300, 400)
    canvas.rotate(text_rotation)
    for row, line in enumerate(lines):
        left = -100
        for word in line.split():
            canvas.drawString(left, -12 * row, word)
            left += get_width(f"{word} ")
    document = pypdfium2.PdfDocument(canvas.getpdfdata())
    document[0].set_rotation(page_rotation)
    document.save(output := io.BytesIO())
    assert read_pdf(tmp_path, output.getvalue()) == (" ".join(lines), {})


def test_superscripts_and_subscripts_stay_in_their_line(tmp_path, canvas):
    text = canvas.beginText(72, 600)
    runs = [
        ("Keep 10", 0),
        ("-3", 4),
        (" of H", 0),
        ("2", -2),
        ("O in the 2", 0),
        ("nd", 4),
        (" tank", 0),
        ("a", 4),
        (".", 0),
    ]
    for run, rise in runs:
        text.setFont("Helvetica", 7 if rise else 10)
        text.setRise(rise)
        text.textOut(run)
    canvas.drawText(text)
    assert read_pdf(tmp_path, canvas.getpdfdata())[0] == "Keep 10^-3 of H2O in the 2nd tank^a."


@pytest.mark.parametrize("order", ["before", "after", "last"])
def test_an_accent_that_is_drawn_apart_joins_its_letter(tmp_path, canvas, order):
    left = 72 + get_width("Le syst")
    runs = [(72, "Le syst"), (left, "e"), (left + get_width("e"), "me ` part")]
    runs.insert({"before": 1, "after": 2, "last": 3}[order], (left + 1, "`"))
    for x, run in runs:
        canvas.drawString(x, 600, run)
    assert read_pdf(tmp_path, canvas.getpdfdata())[0] == "Le système ` part"


def test_a_space_inside_a_ligature_is_removed(tmp_path, canvas):
    canvas.drawString(72, 600, "Cut off the defi ")
    canvas.drawString(72 + get_width("Cut off the defi"), 600, "ned part.")
    assert read_pdf(tmp_path, canvas.getpdfdata())[0] == "Cut off the defined part."
