"""Parsing numbers in the notations of several locales: 12.5, 12,5, 1 234,5, 25% and 1:30."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.utils.arrow import arrow_to_numpy, numpy_to_arrow, to_string_scalar

_PLAIN_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?"
_AMBIGUOUS_NUMBER = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
_NUMBER_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group_separator} '’][0-9]{{3}})+)"
        rf"(?:[{decimal_mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
    )
    for decimal_mark, group_separator in (".,", ",.")
}
_DURATION = re.compile(r"([0-9]+):([0-5][0-9])(?::([0-5][0-9]))?")
# The cell values of a checklist that has one column for each task.
_CHECKBOX_VALUES = {
    **dict.fromkeys(["", "-", "no", "n", "false"], 0.0),
    **dict.fromkeys(["x", "✓", "yes", "y", "true"], 1.0),
}


def _parse_with_each_mark(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal mark with which it is a valid number."""
    return {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?[0-9]", text)
    }


def disambiguate_decimal(number: str) -> str:
    """Pad the text of a value that is stored as a number, so that its point cannot be a group separator."""
    return number + "0" if re.fullmatch(f"-?{_AMBIGUOUS_NUMBER}", number) else number


def detect_decimal_marks(texts: Iterable[str]) -> str | None:
    """Return the decimal marks of the unambiguous `texts`: ".", ",", ",." or None."""
    candidates = (_parse_with_each_mark(unicodedata.normalize("NFKC", text).rstrip("% ")) for text in texts)
    return "".join(sorted({mark for values in candidates if len(values) == 1 for mark in values})) or None


def _parse_weight(
    cell: str, decimal_marks: str | None, is_point_decimal: bool, allow_checkboxes: bool
) -> float:
    text = unicodedata.normalize("NFKC", cell)
    if allow_checkboxes and text.casefold() in _CHECKBOX_VALUES:
        return _CHECKBOX_VALUES[text.casefold()]
    if duration := _DURATION.fullmatch(text):
        return sum(int(part) / 60**index for index, part in enumerate(duration.groups("0")))
    values = _parse_with_each_mark(text.rstrip("% "))
    if not values:
        raise ValueError(f"the weight {cell[:40]!r} is not a number" if text else "the weight is empty")
    mark = "." if is_point_decimal and "." in text else decimal_marks
    if len(set(values.values())) > 1 and mark not in values:
        low, high = sorted(values.values(), key=abs)
        raise ValueError(f'the weight {cell!r} may be {low:g} or {high:g}. Set `decimal` to "." or ","')
    value = values.get(mark or ".", next(iter(values.values())))
    if value < 0 or math.isinf(value):
        raise ValueError(f"the weight {cell[:40]!r} is {'negative' if value < 0 else 'too large'}")
    return value / 100 if text.endswith("%") else value


def parse_weights(
    texts: pa.Array, decimal_marks: str | None, *, is_point_decimal: bool, allow_checkboxes: bool = False
) -> tuple[np.ndarray, dict[int, str]]:
    """Return the non-negative numbers in `texts`, and an error message by index where there is none.

    `decimal_marks` resolves values such as 1,234. For 1.234, `is_point_decimal` takes precedence over it.
    """
    is_plain = arrow_to_numpy(pc.match_substring_regex(texts, f"^{_PLAIN_NUMBER}$"))
    if not is_point_decimal:
        is_plain = is_plain & ~arrow_to_numpy(pc.match_substring_regex(texts, f"^{_AMBIGUOUS_NUMBER}$"))
    plain_texts = pc.if_else(numpy_to_arrow(is_plain), texts, to_string_scalar("nan"))
    weights = arrow_to_numpy(plain_texts.cast(pa.float64())).copy()
    unparsed_indices = np.flatnonzero(~np.isfinite(weights))
    encoded = texts.take(numpy_to_arrow(unparsed_indices)).dictionary_encode()
    values, errors = np.full(len(encoded.dictionary), np.nan), {}
    for code, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = _parse_weight(cell, decimal_marks, is_point_decimal, allow_checkboxes)
        except ValueError as error:
            errors[code] = str(error)
    codes = arrow_to_numpy(encoded.indices)
    weights[unparsed_indices] = values[codes]
    is_invalid = np.isnan(values[codes])
    invalid_cells = zip(unparsed_indices[is_invalid].tolist(), codes[is_invalid].tolist(), strict=True)
    return weights, {index: errors[code] for index, code in invalid_cells}
