"""Conversion of HTML descriptions to plain text. A text that only mentions a tag is not HTML."""

import html

import regex

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import UnreadableFileError, parse_markup

_HTML_TAG = regex.compile(
    r"</?(?:p|br|div|span|ul|ol|li|b|i|u|em|strong|h[1-6]|table|tr|td|html|body)\s*/?>"
    r"|<(?:p|div|span|ul|ol|li|a|font|table|html|body|img)\s+[\w-]+=",
    regex.IGNORECASE,
)
_ANY_TAG = regex.compile(r"<(/?)([a-zA-Z][a-zA-Z\d]{0,15})(?:\s[^<>]{0,200}|/)?>")
# A mentioned tag stands in a sentence as a word does: between spaces, quotes or punctuation.
_WORD_POSITION = regex.compile(
    r"(?<=^|[\s\"'`«“(/,]|&\w+;)<[^<>]+>(?=$|[\"'`»”)/,.;:!?]|-\w| +[\p{Ll}\p{Pd}(]|\r?\n| +<\w+>[ ,.])"
    r"|(?<=[\p{Ll},:] )<[^<>]+>(?=\s)"
)
# These need no end tag, so only the words around them show a mention.
_UNPAIRED_TAGS = frozenset(["br", "hr", "p", "li", "tr", "td", "img"])
_MENTION_CONTEXT = regex.compile(
    r"(?<=(?:\b(?:the|an?|and|or|tags?|elements?|as|like|use|using|и|или|тег\w*|элемент\w*) |>, |[\"'`«“(]))<"
    r"|<[^<>]+>(?:[,.]| (?:tags?|elements?|and|or|и|или)\b)",
    regex.IGNORECASE,
)
_CONNECTIVE = regex.compile(r"[^\w<]*(?:(?:and|or|to|with|и|или)[^\w<]*)?")  # as in "<b> and </b>"


def plain_text(text: str) -> str:
    """Convert an HTML description to the plain text that the offsets of `Evidence` refer to.

    Args:
        text: HTML or plain text. In plain text, only character entities are decoded.

    Returns:
        The text, with one line for each HTML paragraph or list item.

    Raises:
        InputError: If the HTML exceeds a limit of the parser, such as nesting depth.
    """
    escaped_text = _escape_mentioned_tags(text) if "<" in text else text
    if not _HTML_TAG.search(escaped_text):
        return regex.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text) if "&" in text else text
    try:
        # In a description, <br> separates items, so it is replaced by a block element.
        blocks = parse_markup(regex.sub(r"(?i)<br\s*/?>", "<hr>", escaped_text))
        return "\n".join(block.text for block in blocks)
    except UnreadableFileError as error:
        raise InputError(f"The HTML {error.reason}.") from None


def _escape_mentioned_tags(text: str) -> str:
    """Replace the "<" of each tag that stands as a word, and encloses no content, by its entity."""
    tags = list(_ANY_TAG.finditer(text))
    starts_with_tag = text.lstrip().startswith("<")
    open_tags: dict[str, list[regex.Match[str]]] = {}
    markup_offsets = set()
    for tag in tags:
        start_tags = open_tags.setdefault(name := tag[2].lower(), [])
        if not tag[1]:
            start_tags.append(tag)
        elif start_tags:
            start = start_tags.pop()
            # A parser drops the content of these, so within prose they are taken as mentions or code samples.
            is_code = name in ("style", "script") and not starts_with_tag
            if not is_code and not _CONNECTIVE.fullmatch(text, start.end(), tag.start()):
                markup_offsets |= {start.start(), tag.start()}

    def escape_tag(tag: regex.Match[str]) -> str:
        is_mention = (
            tag.start() not in markup_offsets
            and _WORD_POSITION.match(text, tag.start())
            and (tag[2].lower() not in _UNPAIRED_TAGS or _MENTION_CONTEXT.match(text, tag.start()))
        )
        return f"&lt;{tag[0][1:]}" if is_mention else tag[0]

    return _ANY_TAG.sub(escape_tag, text)
