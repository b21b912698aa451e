"""The parser of Markdown. It converts to HTML first, since Markdown may contain HTML."""

import re

from pyromark import Markdown, Options

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import TextBlock
from lsa_pipeline.sources.documents.html import parse_markup
from lsa_pipeline.sources.documents.html_limits import create_nesting_error
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.documents.plain_text import decode_document

_FRONT_MATTER = re.compile(r"\A--- *\n(?=[\w-]+:)(?s:.*?)\n(?:---|\.\.\.) *\n")
_MAX_MARKERS = 4 * limits.MAX_HTML_DEPTH  # of block quotes and list items, at the start of one line
_DEEP_CONTAINERS = re.compile(rf"\n(?:[ \t]*+(?:>|(?:[-+*]|\d{{1,9}}[.)])[ \t])){{{_MAX_MARKERS}}}")
_CONVERTER = Markdown(
    options=Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_HEADING_ATTRIBUTES
)


def parse_document(data: bytes, encoding: str, omitted: OmissionCounts) -> list[TextBlock]:
    text, front_matter_count = _FRONT_MATTER.subn("", decode_document(data, encoding), 1)
    omitted[omissions.FRONT_MATTER] += front_matter_count
    # Conversion allocates about 90 bytes for each marker, so their count is checked before it.
    if _DEEP_CONTAINERS.search(f"\n{text}"):
        raise create_nesting_error(_MAX_MARKERS)
    return parse_markup(_CONVERTER.html(text), omitted)
