import pytest

from lsa_pipeline.sources.tabular.excel.number_formats import format_number, format_text, is_rendered

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("code", "number", "expected"),
    [
        ("00000", 42, "00042"),
        ("0.00", 1.1, "1.10"),
        ("0.00", 2.675, "2.68"),
        ("0", -0.2, "0"),
        ("0%", 0.21, "21%"),
        ("0.0%", -0.0725, "-7.3%"),
        ("0.##", 42, "42"),
        ("#.##", 0.5, ".5"),
        ("#,##0", 1234567.5, "1,234,568"),
        ('0.0,," M"', 12_340_000, "12.3 M"),
        ("000\\-00\\-0000", 1234567, "001-23-4567"),
        ('"T-"000', 7, "T-007"),
        ('General" kg"', 2.5, "2.5 kg"),
        ("#,##0.00\\ [$€-407]", 1234.5, "1,234.50 €"),
        ("#,##0;[Red](#,##0)", -1234, "(1,234)"),
        (ACCOUNTING, -5, "$(5.00)"),
        (ACCOUNTING, 0, "$-"),
        ('"Yes";;"No"', 0, "No"),
        ("[<=9999999]###-####;(###) ###-####", 2025550123, "(202) 555-0123"),
        ("0.00E+00", 99_990, "1.00E+05"),
        ("##0.0E+0", 0.012345, "12.3E-3"),
        ("# ?/?", 1.75, "1 3/4"),
        ("# ??/16", 0.3125, "5/16"),
        (";;;", 3, ""),
        ("0", 1e20, "100000000000000000000"),
    ],
)
def test_format_number_gives_the_displayed_text(code, number, expected):
    assert is_rendered(code)
    assert format_number(float(number), code) == expected


def test_only_a_text_section_changes_text():
    assert [format_text("7a", code) for code in ("0.00", '"No. "@', ACCOUNTING, ";;;")] == [
        "7a",
        "No. 7a",
        "7a",
        "",
    ]


@pytest.mark.parametrize("code", ["General", "@", "d-mmm-yy", "[h]:mm", "[$-409]mmmm"])
def test_dates_and_the_general_format_are_not_rendered(code):
    assert not is_rendered(code)
