"""Common units of measurement, in English and Russian, and conversion between them."""

from dataclasses import dataclass, replace

import regex


@dataclass(frozen=True)
class Unit:
    """A value in this unit is `value * scale + offset` in the base unit of its dimension."""

    dimension: str
    scale: float | None  # None for a plain "degree", which is an angle or any temperature
    is_metric: bool = True  # or, for time, exactly convertible
    offset: float = 0

    def is_convertible_to(self, other: Unit) -> bool:
        """Return whether both units measure the same dimension."""
        return self.dimension == other.dimension

    def convert_value(self, value: float, target: Unit) -> float:
        """Convert `value` from this unit to `target`."""
        return (value * (self.scale or 1) + self.offset - target.offset) / (target.scale or 1)


# By dimension, the scale of each pattern of names. "*" marks a unit that converts inexactly.
_DEGREE = r"(?:°|º|deg(?:ree)?s?|градус\w*)"
_SCALES: dict[str, dict[str, float]] = {
    "length": {
        "nm|nanomet(?:er|re)s?": 1e-9,
        r"mm|millimet(?:er|re)s?|мм|миллиметр\w*": 1e-3,
        r"cm|centimet(?:er|re)s?|см|сантиметр\w*": 0.01,
        r"m|met(?:er|re)s?|м|метр\w*": 1,
        r"km|kilomet(?:er|re)s?|км|километр\w*": 1e3,
        r"*inch(?:es)?|in(?=\.|,|$)|дюйм\w*": 0.0254,
        "*ft|feet|foot": 0.3048,
        "*yd|yards?": 0.9144,
        "*miles?": 1609.344,
    },
    "mass": {
        "mcg|[µμ]g|micrograms?|мкг": 1e-6,
        "mg|milligrams?|мг": 1e-3,
        r"g|grams?|грамм\w*": 1,
        r"kg|kilo(?:gram)?s?|кг|килограмм\w*": 1e3,
        "*oz|ounces?": 28.35,
        "*lbs?|pounds?(?! per square)": 453.59,
    },
    "volume": {
        "ml|cc|millilit(?:er|re)s?|мл": 1e-3,
        r"l|lit(?:er|re)s?|л|литр\w*": 1,
        "*quarts?": 0.946,
        "*gal(?:lon)?s?": 3.785,
    },
    "time": {
        "ms|milliseconds?": 1e-3,
        r"(?<= )s|sec(?:ond)?s?|секунд\w*": 1,
        r"min(?:ute)?s?|мин|минут\w*": 60,
        "h|hrs?|hours?|ч|час(?:а|ов)?": 3600,
        "days?|день|дня|дней|сут(?:ки|ок)": 86_400,
        r"weeks?|недел\w+": 604_800,
        r"*months?|месяц\w*": 2_629_800,
        "*years?|лет": 31_557_600,
    },
    "speed": {"m/s|м/с": 1, "km/h|kph|км/ч": 1 / 3.6, "*mph|miles per hour": 0.44704, "*knots?": 0.5144},
    "pressure": {
        "pa|pascals?": 1,
        "kpa|kilopascals?|кпа": 1e3,
        "mpa|мпа": 1e6,
        "bars?|бар": 1e5,
        "*psi|pounds per square inch": 6894.76,
        "*atm|atmospheres?": 101_325,
    },
    "voltage": {"mv|millivolts?": 1e-3, r"v|volts?|вольт\w*": 1, "kv|kilovolts?": 1e3},
    "current": {"ma|milliamp(?:ere)?s?": 1e-3, r"(?-i:A)|amp(?:ere)?s?|ампер\w*": 1},
    "resistance": {"Ω|ohms?|ом": 1, "kΩ|kilo?ohms?": 1e3},
    "power": {"w|watts?|вт": 1, "kw|kilowatts?|квт": 1e3},
    "frequency": {"hz|hertz|гц": 1, "khz|кгц": 1e3, "mhz|мгц": 1e6, "ghz|ггц": 1e9},
    "percentage": {r"%|per ?cent|процент\w*": 1},
}
_UNITS = {
    rf"(?:{_DEGREE} ?)?(?:[cс](?<!\d с)|celsius|centigrade|(?:по )?цельси\w)": Unit(
        "temperature", 1, offset=273.15
    ),
    rf"(?:{_DEGREE} ?)?(?:f|fahrenheit)": Unit("temperature", 5 / 9, False, 459.67 * 5 / 9),
    "kelvins?|(?-i:K)": Unit("temperature", 1),
    _DEGREE: Unit("temperature", None),
} | {
    names.removeprefix("*"): Unit(dimension, scale, not names.startswith("*"))
    for dimension in sorted(_SCALES, key=lambda dimension: dimension != "speed")  # "m/s" before "m"
    for names, scale in _SCALES[dimension].items()
}
UNIT_PATTERN = "|".join(_UNITS)
_NAMED_UNIT = regex.compile("|".join(f"({names})" for names in _UNITS), regex.IGNORECASE)


def get_unit(name: str | None, rate: str | None = None) -> Unit | None:
    """Return the unit for a match of `UNIT_PATTERN`. `rate` is a denominator, such as " per hour"."""
    if not (match := name and _NAMED_UNIT.fullmatch(f" {name}", pos=1)):
        return None
    unit = list(_UNITS.values())[(match.lastindex or 1) - 1]
    if not rate:
        return unit
    denominator = get_unit(regex.sub(r"(?i)^(?:/| per )", "", rate))
    if not (denominator and denominator.scale and unit.scale):
        return unit
    dimension = f"{unit.dimension}/{denominator.dimension}".replace("length/time", "speed")
    return replace(unit, dimension=dimension, scale=unit.scale / denominator.scale)
