import pytest

from tests.docs.transcripts import find_missing_lines

OUTPUT = "Built 9,000 people, 1.2 MB, in 3.5 s on 2027-01-02 10:00\n0.837  P024  49-3031.00\n0.632  P007\n"


@pytest.mark.parametrize(
    "transcript",
    [OUTPUT, "Built 9,000 people, 980 kB, in 12 s on 2026-12-31 23:59", "...\n0.836 P024 49-3031.00"],
)
def test_volatile_values_and_rounding_are_tolerated(transcript):
    assert find_missing_lines(transcript, OUTPUT) == []


@pytest.mark.parametrize(
    ("original", "replacement"),
    [("9,000", "9,001"), ("P024", "P001"), ("0.837", "0.830"), ("0.837", "-0.837"), ("3031.00", "3031.01")],
)
def test_a_wrong_count_id_or_score_is_reported(original, replacement):
    assert replacement in find_missing_lines(OUTPUT.replace(original, replacement), OUTPUT)[0]


def test_a_wrong_order_is_reported():
    assert find_missing_lines("0.632  P007\n0.837  P024  49-3031.00", OUTPUT)
