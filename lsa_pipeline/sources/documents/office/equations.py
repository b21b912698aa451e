"""Writing Office Math (OMML) as one line of text."""

from collections.abc import Callable

from lxml.etree import _Element as Element

from lsa_pipeline.sources.documents.notation import (
    WORD_BOUNDARY,
    format_fraction,
    format_root,
    format_scripts,
    normalize_math_letters,
)
from lsa_pipeline.sources.documents.office.xml_parsing import get_local_name, get_value

_SEPARATORS = {"oMathPara": " ", "eqArr": "; ", "m": "; ", "mr": ", ", "func": " "}


def format_equation(element: Element, read_run: Callable[[Element], str]) -> str:
    """Return text such as "(a+b)/2". `read_run` returns the visible text of a run or a tracked deletion."""
    name = get_local_name(element.tag)
    if name in ("r", "del", "moveFrom"):
        return normalize_math_letters(read_run(element))
    children = [
        (child_name, format_equation(child, read_run))
        for child in element
        if not (child_name := get_local_name(child.tag)).endswith("Pr")
    ]
    arguments = dict(children)
    base, subscript, superscript = (arguments.get(key, "") for key in ("e", "sub", "sup"))

    def get_property(key: str, default: str) -> str:
        return get_value(element.find(f"{{*}}{name}Pr/{{*}}{key}"), default)

    match name:
        case "f":
            return format_fraction(arguments.get("num", ""), arguments.get("den", ""))
        case "sSub" | "sSup" | "sSubSup":
            return format_scripts(base, subscript, superscript) + WORD_BOUNDARY * _is_before_word(element)
        case "sPre":
            return f"{format_scripts('', subscript, superscript)} {base}"
        case "limLow":
            return format_scripts(base, subscript=arguments.get("lim", ""))
        case "limUpp":
            return format_scripts(base, superscript=arguments.get("lim", ""))
        case "rad":
            return format_root(base, arguments.get("deg", ""))
        case "nary":
            return f"{format_scripts(get_property('chr', '∫'), subscript, superscript)} {base}"
        case "d":
            content = get_property("sepChr", "|").join(text for _, text in children)
            return get_property("begChr", "(") + content + get_property("endChr", ")")
        case "phant" if get_property("show", "1") in ("0", "off", "false"):
            return ""
    return _SEPARATORS.get(name, "").join(text for _, text in children)


def _is_before_word(element: Element) -> bool:
    following = element.getnext()
    return following is not None and following.findtext(".//{*}t", "")[:1].isalnum()
