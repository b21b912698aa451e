"""Numbers, ranges and measurements in English and Russian text, and their comparison by value."""

import math
import unicodedata
from dataclasses import dataclass
from typing import Literal

import regex

from lsa_pipeline.apps.grading.units import UNIT_PATTERN, Unit, get_unit

_SMALL_NUMBERS = (
    "zero ноль|one один одна одно|two два две двух|three три трех|four четыре четырех|five пять пяти"
    "|six шесть шести|seven семь семи|eight восемь восьми|nine девять девяти|ten десять десяти|eleven"
    "|twelve двенадцать|thirteen|fourteen|fifteen пятнадцать|sixteen|seventeen|eighteen|nineteen"
)
_TENS = "twenty двадцать|thirty тридцать|forty сорок|fifty пятьдесят|sixty шестьдесят|seventy|eighty|ninety"
_WORD_VALUES = {
    word: start + step * index
    for groups, start, step in ((_SMALL_NUMBERS, 0, 1), (_TENS, 20, 10))
    for index, group in enumerate(groups.split("|"))
    for word in group.split()
} | {"сто": 100}
_MULTIPLIERS = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_DIVISORS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}

_WORD, _MULTIPLIER = (rf"(?:{'|'.join(words)})\b" for words in (_WORD_VALUES, _MULTIPLIERS))
_DIGITS = (
    r"[1-9]\d{0,2}(?:[, \xa0\u202f]\d{3}(?!\d)){1,5}(?:\.\d{1,20})?|\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20}"
)
_NUMBER = (
    r"(?:(?<![\w)])[-−–](?=[\d.])|\+|(?:minus|negative|минус) )?"
    r"(?:(?:\d{1,9} )?\d{1,9} ?[/⁄] ?[1-9]\d{0,8}|(?:\d{1,9} ?)?[¼-¾⅐-⅞]"
    rf"|(?:{_DIGITS})(?:e[-+]?\d\d?\b| ?[x×*] ?10\^[-−]?\d\d?)?(?: {_MULTIPLIER})?"
    rf"|(?:{_WORD}|a)[- ](?:{'|'.join(_DIVISORS)})s?\b|half\b(?: an?\b)?"
    rf"|(?:{_WORD}|a {_MULTIPLIER})(?:[- ]{_MULTIPLIER}"
    rf"|(?<=ty|[ьк]|сто|hundred|thousand)(?: and)?[- ]{_WORD}){{0,6}}"
    rf"(?: point(?: {_WORD}){{1,6}})?)(?: and a half\b)?"
)
_QUANTITY = regex.compile(
    r"(?<![\w.^/]|\p{L}-)"
    r"(?:(?:(?P<minimum>at least|no less than|(?:more|greater) than|over|above|не менее|более|больше)"
    r"|(?P<maximum>at most|up to|no more than|(?:less|fewer) than|under|below|within|не более|менее|меньше)"
    r"|(?P<estimate>about|around|approximately|roughly|nearly|almost|около|примерно)|(?P<between>between)) )?"
    rf"(?P<span>(?P<first>{_NUMBER})"
    rf"(?:(?: ?(?:{UNIT_PATTERN}))??(?(between) and |(?: ?[-–—] ?|:| to | or | до ))(?P<last>{_NUMBER}))?"
    rf"(?:[- \xa0]?(?P<unit>{UNIT_PATTERN})(?!\w))?(?P<rate>(?:/| per )\p{{L}}+)?(?P<negative> below zero)?)"
    r"(?!\w|[./]\d)",
    regex.IGNORECASE,
)
_MAYBE_QUANTITY = regex.compile(
    rf"\p{{N}}|\b(?:{_WORD}|{_MULTIPLIER}|{'|'.join(_DIVISORS)})", regex.IGNORECASE
)
# "One" is often a pronoun, and a number at the start of a line or sentence often numbers a list.
_NON_QUANTITY = regex.compile(
    r"(?<=\b(?:the|no|each|any|this|that|which|other|another|every|first|last|next|new|one by) )one\b"
    r"|one (?:of|another|can|must|should|by one|(?:\w+ ){0,2}at a time)\b"
    r"|(?<=\b(?:in|the|each|first|second|other) )half\b"
    r"|(?<=(?:^|[\n.;:(]) *)\d\d?[.)] +\p{L}",
    regex.IGNORECASE,
)
_ESTIMATE_TOLERANCE = 0.1  # relative; also for a conversion between systems, which writers round
_TEMPERATURE_TOLERANCE = 0.6  # in kelvins


@dataclass(frozen=True)
class Quantity:
    """A number or range, with its unit if that is a known one. A single number has `first == last`."""

    first: float
    last: float
    unit: Unit | None
    qualifier: Literal["minimum", "maximum", "estimate"] | None
    rounding_error: float  # half of the last digit's unit; 0 for a number that is taken as exact

    @property
    def is_percentage(self) -> bool:
        """Whether the unit is percent."""
        return self.unit is not None and self.unit.dimension == "percentage"

    def matches(self, other: Quantity) -> bool:
        """Return whether the quantities are equal, or one lies within the other's range or bound."""
        if self.unit and other.unit and not self.unit.is_convertible_to(other.unit):
            return False
        first, last, tolerance = other.first, other.last, max(self.rounding_error, other.rounding_error)
        if not (self.unit and other.unit) and (self.is_percentage or other.is_percentage):
            ratio = 100 if self.is_percentage else 0.01
            if math.isclose(self.first, first * ratio) and math.isclose(self.last, last * ratio):
                return True
        is_estimate = "estimate" in (self.qualifier, other.qualifier)
        if self.unit and other.unit and self.unit.scale and other.unit.scale and self.unit != other.unit:
            first, last = (other.unit.convert_value(value, self.unit) for value in (first, last))
            if self.unit.dimension == "temperature":
                tolerance = _TEMPERATURE_TOLERANCE / self.unit.scale
            else:
                tolerance, is_estimate = 0, is_estimate or self.unit.is_metric != other.unit.is_metric
        tolerance += max(abs(first), abs(last)) * (_ESTIMATE_TOLERANCE if is_estimate else 1e-9)
        bounds = {self.qualifier, other.qualifier} - {None, "estimate"}
        if len(bounds) == 2:
            return False
        if bounds and self.qualifier != other.qualifier:
            is_other_larger = (self.qualifier in bounds) == ("minimum" in bounds)
            return (first - self.first) * (1 if is_other_larger else -1) >= -tolerance
        own_values, other_values = (self.first, self.last), (first, last)
        return _is_within(other_values, own_values, tolerance) or (
            self.first == self.last and _is_within(own_values, other_values, tolerance)
        )


@dataclass(frozen=True)
class QuantityMention:
    """A quantity in a text, with character offsets."""

    quantity: Quantity
    start: int  # of the qualifier, if there is one
    number_start: int
    end: int


def find_quantities(text: str) -> list[QuantityMention]:
    """Return the quantities of `text` in order. Digits within a word or code, such as "F-16", are none."""
    mentions = []
    for match in _QUANTITY.finditer(text, concurrent=False) if _MAYBE_QUANTITY.search(text) else ():
        if not match["unit"] and _NON_QUANTITY.match(text, match.start("span")):
            continue
        sign, unit = -1 if match["negative"] else 1, get_unit(match["unit"], match["rate"])
        first, last = (sign * _parse_number(match[name] or match["first"]) for name in ("first", "last"))
        qualifiers: tuple[Literal["minimum", "maximum", "estimate"], ...] = "minimum", "maximum", "estimate"
        decimals = regex.fullmatch(r"\D?\d*[.,](\d\d?|(?<=\.)\d+)", match["first"])
        # One significant digit is no rounding: 0.3 is not 0.25.
        is_rounded = decimals and len(regex.sub(r"\D", "", match["first"]).lstrip("0")) > 1
        rounding_error = 0.499 * 10 ** -len(decimals[1]) if decimals and is_rounded else 0
        if regex.fullmatch(r"\d{2,}[1-9]", match["first"]):  # three significant digits: 365 is 365.25
            rounding_error = 0.499
        quantity = Quantity(
            first,
            last,
            unit,
            next((name for name in qualifiers if match[name]), None),
            rounding_error,
        )
        mentions.append(QuantityMention(quantity, match.start(), *match.span("span")))
    return mentions


def unify_quantities(texts: list[str], exemplars: list[str]) -> list[str]:
    """Return `texts`, with each quantity that equals one in `exemplars` spelled as it is there."""
    spellings = {
        mention.quantity: text[mention.number_start : mention.end]
        for text in reversed(exemplars)
        for mention in find_quantities(text)
    }
    unified_texts, exemplar_set = [], set(exemplars)
    for text in texts:
        for mention in reversed(find_quantities(text) if spellings and text not in exemplar_set else []):
            for quantity, spelling in spellings.items():
                if _is_equal(quantity, mention.quantity):
                    text = text[: mention.number_start] + spelling + text[mention.end :]
                    break
        unified_texts.append(text)
    return unified_texts


def _is_equal(first: Quantity, second: Quantity) -> bool:
    return (
        (bool(first.unit) == bool(second.unit) or first.is_percentage or second.is_percentage)
        and (first.first == first.last) == (second.first == second.last)
        and first.qualifier == second.qualifier
        and first.matches(second)
        and second.matches(first)
    )


def _is_within(inner: tuple[float, float], outer: tuple[float, float], tolerance: float) -> bool:
    if outer[0] <= outer[1] and inner[0] <= inner[1]:
        return outer[0] - tolerance <= inner[0] and inner[1] <= outer[1] + tolerance
    return inner == outer or (inner[0] == inner[1] and inner[0] in outer)  # a ratio, such as 30:2


def _parse_number(text: str) -> float:
    """Return the value of a match of `_NUMBER`."""
    if sign := regex.match(r"[-−–+]|(?:minus|negative|минус) ", text := text.casefold()):
        return _parse_number(text[sign.end() :]) * (1 if sign[0] == "+" else -1)
    if text.endswith(" and a half"):
        return _parse_number(text.removesuffix(" and a half")) + 0.5
    if fraction := regex.fullmatch(r"(?:(\d+) )?(\d+) ?[/⁄] ?(\d+)", text):
        return int(fraction[1] or 0) + int(fraction[2]) / int(fraction[3])
    if fraction := regex.fullmatch(r"(\d*) ?([¼-¾⅐-⅞])", text):
        return int(fraction[1] or 0) + unicodedata.numeric(fraction[2])
    if digits := regex.fullmatch(rf"({_DIGITS})(?:(?:e| ?[x×*] ?10\^)([-−+]?\d+))?(?: (\w+))?", text):
        mantissa = regex.sub(r"(?<!^0)[, \xa0\u202f](?=\d{3}(?!\d))", "", digits[1]).replace(",", ".")
        return float(f"{mantissa}e{(digits[2] or '0').replace('−', '-')}") * _MULTIPLIERS.get(digits[3], 1)
    integer_text, _, decimal_text = text.partition(" point ")
    total, group = 0.0, 0.0
    for word in regex.findall(r"\w+", integer_text):
        if divisor := _DIVISORS.get(word.removesuffix("s")):
            group = (group or 1) / divisor
        elif (multiplier := _MULTIPLIERS.get(word, 0)) >= 1000:
            total, group = total + (group or 1) * multiplier, 0
        else:
            group = (group or 1) * multiplier if multiplier else group + _WORD_VALUES.get(word, 0)
    decimals = (_WORD_VALUES.get(word, 0) / 10**index for index, word in enumerate(decimal_text.split(), 1))
    return math.fsum([total, group, *decimals])
