"""Writing superscripts, formulas, check boxes and the characters of symbol fonts as plain text."""

import re
import unicodedata

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.omissions import OmissionCounts

# A parser inserts these noncharacters as markers, and `resolve_markers` replaces them.
SUPERSCRIPT_START, SUPERSCRIPT_END, WORD_BOUNDARY = "\ufdd0", "\ufdd1", "\ufdd2"
_BOUNDARY_AT_PUNCTUATION = re.compile(
    f"(?<!{WORD_BOUNDARY}){WORD_BOUNDARY}++(?=[.,;:!?)\\]”’])|(?<=[(\\[“‘]){WORD_BOUNDARY}+"
)
_SUPERSCRIPT = re.compile(f"{SUPERSCRIPT_START}([^{SUPERSCRIPT_START}{SUPERSCRIPT_END}]*){SUPERSCRIPT_END}")
_ORDINAL_SUFFIX = re.compile(r"(?i)st|nd|rd|th|er|re|[eè]me|e|[oaºª]|[йяе]|го")
_SIMPLE_OPERAND = re.compile(r"[-−]?[\w.]*|\([^()]*\)")
_MATH_LETTER = re.compile("[\u210e\U0001d400-\U0001d7ff]")

# The characters of the Symbol font, from the codes 0x20 and 0xA1.
_SYMBOL_FONT = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(
    enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA1)
) | {0xF1: "〉", 0xF2: "∫"}  # fmt: skip
_WINGDINGS_CODES = b" (*JLlnoqx\x9f\xa7\xa8\xd8\xdf\xe0\xe7\xe8\xfb\xfc\xfd\xfe"
_CHARACTERS_BY_FONT = {
    "symbol": _SYMBOL_FONT,
    "wingdings": dict(zip(_WINGDINGS_CODES, " ☎✉☺☹●■☐☐☒•▪☐►←→←→✗✓☒☑", strict=True)),
    "wingdings 2": dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {0x20: " "},
    "webdings": {0x20: " "},
}  # fmt: skip


def mark_superscript(text: str) -> str:
    return f"{SUPERSCRIPT_START}{text}{SUPERSCRIPT_END}"


def resolve_markers(text: str) -> str:
    """Replace the markers, so that ten cubed is "10^3" and a note mark is not part of a word."""
    if WORD_BOUNDARY in text:
        text = _BOUNDARY_AT_PUNCTUATION.sub("", text).replace(WORD_BOUNDARY, " ")
    if SUPERSCRIPT_START not in text and SUPERSCRIPT_END not in text:
        return text
    text = _SUPERSCRIPT.sub(_format_superscript, text.replace(SUPERSCRIPT_END + SUPERSCRIPT_START, ""))
    return text.replace(SUPERSCRIPT_START, "^").replace(SUPERSCRIPT_END, "")  # those of nested superscripts


def _format_superscript(match: re.Match[str]) -> str:
    text, previous = match[1], match.string[match.start() - 1 : match.start()]
    if match.string.startswith("⁄", match.end()):  # the numerator of a fraction
        return " " * previous.isalnum() + text
    first = text.lstrip("-−–+")[:1]
    is_ordinal = previous.isdigit() and _ORDINAL_SUFFIX.fullmatch(text.rstrip(" .,"))
    has_caret = first.isdecimal() or (first.isalpha() and previous.isalnum() and not is_ordinal)
    is_before_word = match.string[match.end() : match.end() + 1].isalnum()
    return "^" * has_caret + text + " " * is_before_word


def format_operand(text: str) -> str:
    """Parenthesize a part of a formula, unless it is a single term."""
    text = text.strip()
    return text if _SIMPLE_OPERAND.fullmatch(text) else f"({text})"


def format_scripts(base: str, subscript: str = "", superscript: str = "") -> str:
    """Return text such as "x_i^2"."""
    scripts = (("_", subscript), ("^", superscript))
    return base + "".join(sign + format_operand(text) for sign, text in scripts if text.strip())


def format_fraction(numerator: str, denominator: str) -> str:
    return f"{format_operand(numerator)}/{format_operand(denominator)}"


def format_root(radicand: str, degree: str = "") -> str:
    return format_scripts("", superscript=degree) + "√" + format_operand(radicand)


def normalize_math_letters(text: str) -> str:
    """Replace the italic and bold letters of formulas by ordinary ones."""
    return _MATH_LETTER.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def format_check_box(is_checked: bool) -> str:
    return " ☒ " if is_checked else " ☐ "


def decode_symbols(text: str, font_name: str, omitted: OmissionCounts) -> str:
    """Convert `text` to Unicode if `font_name` is a symbol font, whose codes may be offset by 0xF000."""
    characters = _CHARACTERS_BY_FONT.get(font_name.lower())
    if characters is None:
        return text
    decoded = []
    for character in text:
        if ord(character) >> 8 in (0, 0xF0) and not character.isspace():
            omitted[omissions.UNKNOWN_SYMBOL] += ord(character) & 0xFF not in characters
            decoded.append(characters.get(ord(character) & 0xFF, " "))
        else:
            decoded.append(character)
    return "".join(decoded)
