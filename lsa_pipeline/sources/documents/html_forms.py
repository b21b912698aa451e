"""The text that a browser shows for form controls."""

from selectolax.lexbor import LexborNode

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.html_limits import parse_names
from lsa_pipeline.sources.documents.html_navigation import is_in_sentence
from lsa_pipeline.sources.documents.notation import format_check_box
from lsa_pipeline.sources.documents.omissions import OmissionCounts

_VALUELESS_INPUT_TYPES = parse_names("button color file image password range reset search submit")


def read_form_control(node: LexborNode, omitted: OmissionCounts) -> str:
    """Return the value of an `input`, `select` or `textarea`, or count the control if it has none."""
    attributes = node.attributes
    input_type, value = (attributes.get("type") or "").lower(), ""
    if node.tag == "select":
        value = " ".join(option.text() for option in node.css("option[selected]:not([disabled],[value=''])"))
    elif node.tag == "textarea":
        value = node.text()
    elif input_type in ("checkbox", "radio"):
        # One with neither a name nor a label switches a menu or a theme.
        is_field = "name" in attributes or "disabled" in attributes or is_in_sentence(node)
        value = format_check_box("checked" in attributes) if is_field else ""
    elif input_type == "hidden":
        omitted[omissions.HIDDEN_TEXT] += bool(attributes.get("value"))
        return ""
    elif input_type not in _VALUELESS_INPUT_TYPES:
        value = attributes.get("value") or ""
    if not value.strip():
        omitted[omissions.PLACEHOLDER if attributes.get("placeholder") else omissions.FORM_CONTROL] += 1
    return f" {value} "
