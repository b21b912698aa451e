"""Layout analysis of synthetic PDF pages. A line is a list of (left, text), drawn row by row."""

from reportlab.pdfgen.canvas import Canvas

from tests.support.sources import read_source

SENTENCE = "Drain the oil before you open the housing, and keep the old filter for the inspector to see."
BODY = [(72, SENTENCE)]


def read_passages(tmp_path, *pages):
    """Draw and read `pages`. An integer sets the next line in bold of that size; [] is a gap."""
    canvas = Canvas(str(tmp_path / "m.pdf"), pagesize=(612, 792))
    for page in pages:
        y, font = 640, ("Helvetica", 10)
        for line in page:
            if isinstance(line, int):
                font = ("Helvetica-Bold", line)
                continue
            canvas.setFont(*font)
            for left, text in line:
                canvas.drawString(left, y, text)
            y, font = y - 12, ("Helvetica", 10)
        canvas.showPage()
    canvas.save()
    return read_source(tmp_path).objects


def read_paragraphs(tmp_path, *lines):
    [passage] = read_passages(tmp_path, [BODY, BODY, [], *lines, [], BODY])
    return passage["text"].split("\n")[1:-1]


def test_rows_of_one_line_keep_their_values_and_their_empty_cells(tmp_path):
    rows = [["PART NAME", "DRY", "OILED"], ["FILTER NUT", "2.5", "20"], ["DRAIN PLUG", "", "12"]]
    lines = [list(zip([72, 220, 320], row, strict=True)) for row in rows]
    assert read_paragraphs(tmp_path, *lines) == [
        "PART NAME | DRY | OILED",
        "FILTER NUT | 2.5 | 20",
        "DRAIN PLUG | | 12",
    ]


def test_lowercase_definitions_stay_in_the_rows_of_their_terms(tmp_path):
    lines = [[(72, "TBO"), (220, "time between overhauls")], [(72, "TDC"), (220, "top dead centre")]]
    assert read_paragraphs(tmp_path, *lines) == ["TBO | time between overhauls", "TDC | top dead centre"]


def test_wrapped_cells_and_captions_side_by_side_are_not_interleaved(tmp_path):
    assert read_paragraphs(
        tmp_path,
        [(72, "Figure 1. The pump as"), (330, "Figure 2. The filter with")],
        [(72, "seen from above."), (330, "its seal removed.")],
        [],
        [(72, "LOW OIL"), (330, "1. STOP THE")],
        [(72, "PRESSURE"), (330, "ENGINE.")],
        [(330, "2. ADD OIL.")],
    ) == [
        "Figure 1. The pump as seen from above. | Figure 2. The filter with its seal removed.",
        "LOW OIL PRESSURE | 1. STOP THE ENGINE. 2. ADD OIL.",
    ]


def test_a_section_outranks_larger_headings_and_a_figure_label_is_not_a_heading(tmp_path):
    page = [12, [(72, "Section I. Engines")], [], 14, [(72, "Oil")], [], BODY, BODY, []]
    page += [10, [(430, "Drain plug")], [], BODY, [], 12, [(72, "Section II. Wings")], [], BODY]
    headings = [passage["heading"] for passage in read_passages(tmp_path, page)]
    assert headings == ["Section I. Engines > Oil", "Section II. Wings"]


def test_an_index_is_dropped(tmp_path):
    index = [14, [(72, "Index")], [], [(72, "filter, 1, 2")], [(72, "oil, 2")]]
    passages = read_passages(tmp_path, [BODY, BODY], [BODY, BODY], index)
    assert " ".join(passage["text"] for passage in passages).split() == SENTENCE.split() * 4
