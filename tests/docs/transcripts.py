"""Compares a `console` block's output with what its command printed.

Ids and counts must be equal. Scores vary by processor, so they have a tolerance. Timestamps,
durations and sizes are masked.
"""

import re

SCORE_TOLERANCE = 0.002

_VOLATILE_PATTERN = re.compile(
    r"\b\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?\b|(?<![\w.-])\d[\d,.]* (?:m?s|[kKMG]i?B)\b"
)
_SCORE_PATTERN = re.compile(
    r"(?<![\w.-])(-?\d+\.\d+)(?![\w-]|\.\d)"
)  # not the decimals of an id such as 49-3031.00


def find_missing_lines(transcript, output):
    """Return the lines of `transcript` that `output` lacks, or has in another order."""
    remaining = iter(output.splitlines())
    expected_lines = [line for line in transcript.splitlines() if line.strip() not in ("", "...")]
    return [line for line in expected_lines if not any(_match_line(line, actual) for actual in remaining)]


def _match_line(expected_line, actual_line):
    expected, actual = (
        _SCORE_PATTERN.split(" ".join(_VOLATILE_PATTERN.sub("<masked>", line).split()))
        for line in (expected_line, actual_line)
    )
    return expected[::2] == actual[::2] and all(map(_match_score, expected[1::2], actual[1::2], strict=True))


def _match_score(expected, actual):
    """The tolerance is SCORE_TOLERANCE or one unit of the last digit of `expected`, whichever is larger."""
    last_digit_unit = 10 ** -len(expected.partition(".")[2])
    return abs(float(expected) - float(actual)) <= max(SCORE_TOLERANCE, last_digit_unit) + 1e-9
