"""Writing MathML as one line of text."""

from selectolax.lexbor import LexborNode

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.documents.html_limits import create_nesting_error
from lsa_pipeline.sources.documents.notation import (
    format_fraction,
    format_root,
    format_scripts,
    normalize_math_letters,
)


def format_mathml(node: LexborNode, depth: int) -> str:
    """Return a formula as one line. `depth` is that of `node` in the page."""
    if depth > limits.MAX_HTML_DEPTH:
        raise create_nesting_error(depth)
    if node.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    parts = [format_mathml(child, depth + 1) for child in node.iter()]
    match node.tag, parts:
        case _, []:
            return normalize_math_letters(node.text()).strip("\u2061\u2062\u2063 \n") or " "
        case "mfrac", [numerator, denominator]:
            return format_fraction(numerator, denominator)
        case "msup", [base, superscript]:
            return format_scripts(base, superscript=superscript) + " "
        case "msub" | "munder", [base, subscript]:
            return format_scripts(base, subscript) + " "
        case "msubsup" | "munderover", [base, subscript, superscript]:
            return format_scripts(base, subscript, superscript) + " "
        case "mroot", [radicand, degree]:
            return format_root(radicand, degree)
        case "mfenced", _:
            opening, closing = node.attrs.get("open", "(") or "", node.attrs.get("close", ")") or ""
            return opening + (node.attrs.get("separators", ",") or "")[:1].join(parts) + closing
        case "msqrt", _:
            return format_root("".join(parts))
    return (" " if node.tag in ("mtable", "mtr") else "").join(parts)
