"""The items of an exam bank, and the conversion of their markup to text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lxml import etree

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import UnreadableFileError, check_count

BLANK = "_____"  # stands for a gap in a question
NOT_A_QUESTION = "text without a question"  # a drop reason
_MAX_ITEMS = 1_000_000
# Authors leave it unescaped in `x<y`, which HTML would read as a tag that extends over the following text.
_LESS_THAN_SIGN = re.compile(r"""<(?=[a-zA-Z])(?!(?:[^<>=]++|="[^"]*+"|='[^']*+'|=)*+>)""")


class InvalidItemError(Exception):
    """One item is malformed. The message is the reason of its reject."""


@dataclass(slots=True)
class ExamItem:
    location: str  # such as "line 12"
    question: str = ""
    answers: Sequence[str] = ()  # the texts of the correct answers; none for an essay
    options: Sequence[str] = ()  # those of a choice item, including the correct ones
    name: str = ""
    category: str = ""
    error: str = ""  # why the item is rejected
    drop_reason: str = ""


@dataclass
class ExamBank:
    """The result of a parser, which adds to it."""

    items: list[ExamItem] = field(default_factory=list)
    omitted: Counter[str] = field(default_factory=Counter)

    @property
    def nbytes(self) -> int:
        return sum(len(item.question) + sum(map(len, (*item.answers, *item.options))) for item in self.items)

    def add_item(self, location: str, name: str = "", category: str = "") -> ExamItem:
        check_count("items", len(self.items) + 1, _MAX_ITEMS)
        self.items.append(ExamItem(location, name=" ".join(name.split()), category=category))
        return self.items[-1]

    def extract_text(self, markup: str, text_format: str = "html") -> str:
        """Return the visible text of `markup`, whose format is HTML unless it is markdown or plain."""
        # Imported here, since every build imports this module to recognize banks.
        import pyromark

        from lsa_pipeline.sources.documents.html import parse_markup

        if text_format == "markdown":
            markup = pyromark.html(markup)
        if text_format.startswith("plain") or ("<" not in markup and "&" not in markup):
            return " ".join(markup.split())
        markup = _LESS_THAN_SIGN.sub("&lt;", markup)
        return "\n".join(block.text for block in parse_markup(markup, self.omitted))


def select_answers(texts: Sequence[str], credits: Sequence[float], *, is_multiple: bool) -> list[str]:
    """Return the `texts` that earn any credit if several are to be chosen, else those that earn the most."""
    best_credit = max(credits, default=0)
    if best_credit <= 0:
        raise InvalidItemError("no answer is marked as correct")
    return [
        text
        for text, credit in zip(texts, credits, strict=True)
        if credit > 0 and (is_multiple or credit == best_credit)
    ]


def parse_score(text: str | None) -> float:
    """Return 0 if `text` is not a number."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return 0


def format_pairs(pairs: Iterable[Sequence[str]]) -> list[str]:
    """Format the answers of a matching item. A pair without its first text is a distractor."""
    return [": ".join(pair) for pair in pairs if pair[0]]


def format_category(path: str) -> str:
    """Remove the context, such as `$course$/top/`, from the path of a Moodle category."""
    names = path.strip().split("/")
    names = names[names[0].startswith("$") :]
    return "/".join(names[names[:1] == ["top"] :]).replace("//", "/")


def parse_xml(data: bytes, location: str = "") -> etree._Element:
    """Parse `data`, without loading any other file. `location` names a part of a package."""
    check_count("XML tags", data.count(b"<"), limits.MAX_HTML_TAGS, location)
    # `huge_tree` admits the images that Moodle embeds as base64 text.
    parser = etree.XMLParser(
        resolve_entities="internal", huge_tree=True, remove_comments=True, remove_pis=True
    )
    # Exports often have whitespace before the declaration. It is moved, which preserves line numbers.
    data = re.sub(rb"\A(\s+)(<\?xml[^>]*>)", rb"\2\1", data)
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableFileError(f"is not well-formed XML ({error.msg})", location) from error


def get_inner_markup(element: etree._Element | None) -> str:
    """Return the content of an element that has HTML, either escaped or as child elements."""
    if element is None:
        return ""
    return (element.text or "") + "".join(
        etree.tostring(child, encoding=str, method="html") for child in element
    )
