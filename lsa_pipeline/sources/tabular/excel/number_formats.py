"""Rendering a cell's value with its number format code (ECMA-376 part 1, 18.8.31), in the en-US locale."""

import operator
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple

# A workbook refers to these by id, and need not store their codes. Date formats are not listed.
BUILT_IN_FORMATS = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    37: "#,##0;(#,##0)",
    38: "#,##0;(#,##0)",
    39: "#,##0.00;(#,##0.00)",
    40: "#,##0.00;(#,##0.00)",
    48: "##0.0E+0",
}
_MAX_CODE_CHARS = 255  # the limit in Excel
_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+\.?\d*)\]")
_DATE_TOKEN = re.compile(r"[dmyhs]|\[[hms]+\]", re.IGNORECASE)
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PADDING = {"0": "0", "#": "", "?": " "}  # what each digit placeholder shows if there is no digit
_DIGIT = "\0"  # stands for any digit in a template
_CONTEXT = Context(prec=1200, rounding=ROUND_HALF_UP)  # any float, with any number of decimal places

type _Tokens = tuple[str, ...]


class _Section(NamedTuple):
    tokens: _Tokens
    condition: tuple[Callable[[float, float], bool], float] | None


@lru_cache(1024)
def _parse_sections(code: str) -> list[_Section]:
    sections = [_Section((), None)]
    for token in _TOKEN.findall(code.replace(_DIGIT, "")):
        if token == ";":
            sections.append(_Section((), None))
        elif match := _CONDITION.fullmatch(token):
            sections[-1] = _Section(sections[-1].tokens, (_OPERATORS[match[1]], float(match[2])))
        else:
            sections[-1] = sections[-1]._replace(tokens=(*sections[-1].tokens, token))
    return sections


@lru_cache(1024)
def is_rendered(code: str) -> bool:
    """Whether `code` can change a value's text. Dates and times stay in ISO 8601, whatever their format."""
    return (
        code.lower() not in ("", "general", "@")
        and len(code) <= _MAX_CODE_CHARS
        and not any(map(_DATE_TOKEN.fullmatch, _TOKEN.findall(code)))
    )


def format_general(number: float) -> str:
    """Format `number` with the 15 significant digits of a spreadsheet, which stores integers as floats."""
    return str(int(number)) if number.is_integer() else f"{number:.15g}"


def format_text(text: str, code: str) -> str:
    sections = _parse_sections(code)
    if len(sections) < 4 and "@" not in sections[-1].tokens:
        return text
    return "".join(text if token == "@" else _render_literal(token) for token in sections[-1].tokens).strip()


def format_number(number: float, code: str) -> str:
    tokens, has_sign = _select_section(number, _get_number_sections(code))
    text = " ".join(_compile_section(tokens)(abs(number)).split())
    return f"-{text}" if number < 0 and has_sign and re.search("[1-9]", text) else text


@lru_cache(1024)
def _get_number_sections(code: str) -> list[_Section]:
    """Return the sections for numbers, with the conditions that their positions imply."""
    sections = [section for section in _parse_sections(code)[:3] if "@" not in section.tokens]
    defaults = [(operator.gt if len(sections) > 2 else operator.ge, 0), (operator.lt, 0)]
    if len(sections) < 2 or sections[0].condition:  # the last section then takes all other numbers
        del defaults[len(sections) - 1 :]
    return [
        _Section(tokens, condition or (defaults[index] if index < len(defaults) else None))
        for index, (tokens, condition) in enumerate(sections)
    ]


def _get_initials(tokens: _Tokens) -> str:
    """Return one character for each token, so that a pattern does not match inside literal text."""
    return "".join(token[0] for token in tokens)


@lru_cache(1024)
def _compile_section(tokens: _Tokens) -> Callable[[float], str]:
    """Return the function that renders a non-negative number."""
    if _PADDING.keys().isdisjoint(tokens) or "general" in map(str.lower, tokens):
        return lambda number: "".join(
            format_general(number) if token.lower() == "general" else _render_literal(token)
            for token in tokens
        )
    render = _create_decimal_renderer(tokens)
    if re.search(r"[0#?]/[0-9#?]", _get_initials(tokens)):
        render = partial(_render_fraction, tokens=tokens)
    elif indices := [index for index, token in enumerate(tokens) if token.lower() in ("e+", "e-")]:
        render = partial(_render_scientific, tokens=tokens, exponent_index=indices[0])
    # Each comma after the last placeholder of the integer or the fraction divides by 1,000.
    scaling_commas = re.findall(r"(?<=[0#?]),++(?![0#?])", _get_initials(tokens))
    exponent = 2 * tokens.count("%") - 3 * sum(map(len, scaling_commas))
    return lambda number: render(Decimal(f"{number:.15g}").scaleb(exponent))


def _select_section(number: float, sections: list[_Section]) -> tuple[_Tokens, bool]:
    """Return the tokens that apply to `number`, and whether a negative number is shown with a minus sign."""
    for tokens, condition in sections:
        if not condition:
            return tokens, True
        compare, limit = condition
        if compare(number, limit):
            return tokens, not (compare in (operator.lt, operator.le) and limit <= 0)
    return ("General",), True


def _render_literal(token: str) -> str:
    if token.startswith("["):  # a currency and its locale, or a color
        return token[2:].rstrip("]").partition("-")[0] if token.startswith("[$") else ""
    if token.startswith('"'):
        return token.strip('"')
    if len(token) == 2 and token[0] in "\\_*":  # `_` and `*` only pad the cell
        return token[1] if token[0] == "\\" else ""
    return token


def _render_integer(digits: str, tokens: _Tokens) -> str:
    """Fill the placeholders in `tokens` from the right. The first one takes all remaining `digits`."""
    indices = [index for index, token in enumerate(tokens) if token in _PADDING]
    texts = ["" if token == "," and indices else _render_literal(token) for token in tokens]
    if not indices:
        return "".join(texts) + digits
    has_groups, digit_count = "," in tokens[indices[0] : indices[-1]], 0
    for index in reversed(indices):
        start = 0 if index == indices[0] else -1
        text, digits, texts[index] = digits[start:] or _PADDING[tokens[index]], digits[:start], ""
        for digit in reversed(text.strip()):
            separator = "," if has_groups and digit_count and digit_count % 3 == 0 else ""
            texts[index], digit_count = digit + separator + texts[index], digit_count + 1
    return "".join(texts)


@lru_cache(1024)
def _split_at_point(tokens: _Tokens) -> tuple[_Tokens, _Tokens, int]:
    """Return the tokens before the decimal point, the others, and the number of decimal places."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:point], tokens[point:], sum(token in _PADDING for token in tokens[point:])


def _build_template(tokens: _Tokens, integer_length: int, fraction_length: int) -> str:
    """Return a `str.format` template that has one field for each significant digit."""
    integer_tokens, fraction_tokens, decimal_count = _split_at_point(tokens)
    if decimal_count and not fraction_length and "0" not in fraction_tokens:
        fraction_tokens = fraction_tokens[1:]  # no digit follows the point
    digits = iter(_DIGIT * fraction_length)
    text = _render_integer(_DIGIT * integer_length, integer_tokens) + "".join(
        next(digits, _PADDING[token]) if token in _PADDING else _render_literal(token)
        for token in fraction_tokens
        if token != ","
    )
    return text.replace("{", "{{").replace("}", "}}").replace(_DIGIT, "{}")


@lru_cache(1024)
def _create_decimal_renderer(tokens: _Tokens) -> Callable[[Decimal], str]:
    quantum = Decimal(1).scaleb(-_split_at_point(tokens)[2])
    get_template = lru_cache(64)(partial(_build_template, tokens))

    def render(magnitude: Decimal) -> str:
        integer, _, fraction = f"{_CONTEXT.quantize(magnitude, quantum):f}".partition(".")
        integer, fraction = integer.lstrip("0"), fraction.rstrip("0")
        return get_template(len(integer), len(fraction)).format(*integer + fraction)

    return render


def _render_scientific(magnitude: Decimal, tokens: _Tokens, exponent_index: int) -> str:
    mantissa_tokens, marker = tokens[:exponent_index], tokens[exponent_index]
    integer_tokens, _, decimal_count = _split_at_point(mantissa_tokens)
    step = max(1, sum(token in _PADDING for token in integer_tokens))
    # Rounding may carry into the exponent, as in 9.999 with two decimal places.
    rounded = Context(magnitude.adjusted() % step + 1 + decimal_count, ROUND_HALF_UP).plus(magnitude)
    exponent = rounded.adjusted() // step * step if rounded else 0
    sign = "-" if exponent < 0 else marker[1].strip("-")
    exponent_text = _render_integer(str(abs(exponent)), tokens[exponent_index + 1 :])
    mantissa = _create_decimal_renderer(mantissa_tokens)(rounded.scaleb(-exponent))
    return f"{mantissa}{marker[0]}{sign}{exponent_text}"


def _render_fraction(magnitude: Decimal, tokens: _Tokens) -> str:
    match = re.search(r"[0#?]+/([0-9#?]+)", _get_initials(tokens))
    assert match
    prefix, suffix = tokens[: match.start()], "".join(map(_render_literal, tokens[match.end() :]))
    if re.fullmatch(r"[1-9]\d*", match[1]):
        denominator = int(match[1])
        numerator = int(magnitude * denominator + Decimal("0.5"))
    else:
        numerator, denominator = (
            Fraction(magnitude).limit_denominator(10 ** len(match[1]) - 1).as_integer_ratio()
        )
    if _PADDING.keys().isdisjoint(prefix):
        return f"{_render_integer('', prefix)}{numerator}/{denominator}{suffix}"
    integer, numerator = divmod(numerator, denominator)
    fraction = f"{numerator}/{denominator}" if numerator else ""
    return _render_integer(str(integer) if integer or not numerator else "", prefix) + fraction + suffix
