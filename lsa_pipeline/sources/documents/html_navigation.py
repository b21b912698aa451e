"""Telling a site's menus from content. An id or class is only a hint, since a chapter may be "Navigation"."""

import re
from collections import Counter
from functools import cached_property

from selectolax.lexbor import LexborNode

from lsa_pipeline.sources.documents.html_limits import parse_names
from lsa_pipeline.sources.documents.text_structure import normalize_title
from lsa_pipeline.sources.limits import check_count

MAX_LINK_VISITS = 5_000_000
HEADINGS = "h1,h2,h3,h4,h5,h6"
_ROLES = parse_names("contentinfo doc-backlink doc-pagelist doc-toc menu menubar navigation search toolbar")
# The words of an id or class: those that only site controls have, and those that content may have too.
_CONTROL_NAMES = parse_names("breadcrumb breadcrumbs editsection headerlink nav navbar pagination skip toc")
_AMBIGUOUS_NAMES = parse_names(
    "banner catlinks dropdown footer lang language languages menu menubar navbox navigation pager search "
    "sidebar sidenav submenu topnav"
)
_HEADING_TAGS = frozenset(HEADINGS.split(","))
_ITEM_TAGS = parse_names("dd details fieldset figure li")  # their header and footer are not the site's
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_SITE_LINK = re.compile(
    r"(?i)\W*(?:home(?: ?page)?|about(?: us)?|contact(?: us)?|(?:log|sign) ?(?:in|up|out)|next|prev(?:ious)?"
    r"|privacy(?: policy)?|site ?map|(?:back to )?top|главная|контакты|startseite|impressum|accueil)\W*"
)
_SKIP_LINK = re.compile(r"(?i)\W*(?:(?:skip|jump) (?:to|nav)|(?:back|return) to top|[¶#]$)")
_SENTENCE_END = re.compile(r"\w\w[.!?。](?:\s|$)")
_MAX_LABEL_CHARS = 40  # of a control, outside its links
_MAX_MENU_PROSE_CHARS = 200  # outside its links
_MIN_MENU_LINKS = 3


def is_in_sentence(node: LexborNode) -> bool:
    """Whether `node` has adjacent text, or shares a paragraph with other elements."""
    if node.parent and node.parent.tag == "p" and (node.prev or node.next):
        return True
    texts = (sibling.text_content for sibling in (node.prev, node.next) if sibling)
    return any(character.isalnum() for text in texts for character in text or "")


class NavigationDetector:
    def __init__(self, body: LexborNode) -> None:
        self._body, self._link_visit_count = body, 0
        self._titles_by_heading: dict[int, str] = {}
        self._has_main = body.css_first("main,[role=main]") is not None
        link_counts = Counter(link.parent.mem_id for link in body.css("a[href]") if link.parent)
        self._link_row_ids = {mem_id for mem_id, count in link_counts.items() if count >= _MIN_MENU_LINKS}

    @cached_property
    def _titles(self) -> set[str]:
        return {normalize_title(heading.text()) for heading in self._body.css(HEADINGS)}

    @cached_property
    def _anchors(self) -> set[str]:
        return {f"#{node.id or node.attrs.get('name')}" for node in self._body.css("[id],a[name]")}

    @cached_property
    def _nested_cell_list_ids(self) -> set[int]:
        return {node.mem_id for node in self._body.css("td table td > ul")}

    @cached_property
    def _item_header_ids(self) -> set[int]:
        """The headers and footers of items, such as figures or the repeated cards of a list of jobs."""
        keys = {
            node.mem_id: (node.tag, node.parent.tag, node.parent.attrs.get("class"))
            for node in self._body.css("header,footer")
            if node.parent and node.parent.tag != "body"
        }
        counts = Counter(keys.values())
        return {
            mem_id for mem_id, key in keys.items() if key[1] in _ITEM_TAGS or (key[2] and counts[key] > 1)
        }

    def is_navigation(
        self,
        node: LexborNode,
        tag: str,
        attributes: dict[str, str | None],
        is_in_content: bool,
        is_first: bool,
    ) -> bool:
        """Whether `node` is a menu or another control of the site.

        Args:
            node: An element.
            tag: Its name.
            attributes: Its attributes.
            is_in_content: Whether it is inside the main part, an article, a section or a quotation.
            is_first: Whether no text precedes it.
        """
        return self._is_control(node, tag, attributes, is_in_content, is_first) and not self._is_title(node)

    def _is_title(self, node: LexborNode) -> bool:
        """Whether `node` has the first words of a heading, which may link to itself or to the contents."""
        heading = node.parent
        if heading and heading.tag not in _HEADING_TAGS:
            heading = heading.parent
        if not heading or heading.tag not in _HEADING_TAGS or (text := node.text(strip=True)).startswith("["):
            return False
        if heading.mem_id not in self._titles_by_heading:
            self._titles_by_heading[heading.mem_id] = normalize_title(heading.text(strip=True))
        title = normalize_title(text)
        return bool(title) and self._titles_by_heading[heading.mem_id].startswith(title)

    def _is_control(
        self,
        node: LexborNode,
        tag: str,
        attributes: dict[str, str | None],
        is_in_content: bool,
        is_first: bool,
    ) -> bool:
        role = (attributes.get("role") or "").lower() if attributes else ""
        if tag == "nav" or role in _ROLES:
            return True
        if tag in ("header", "footer") or role == "banner":
            has_title = node.css_first("h1") or (
                tag != "footer" and node.css_first(HEADINGS) and not node.css_first("a")
            )
            return not is_in_content and not has_title and node.mem_id not in self._item_header_ids
        if tag == "a" and (attributes.get("href") or "").startswith("#") and _SKIP_LINK.match(node.text()):
            return True
        if attributes and (names := f"{attributes.get('id') or ''} {attributes.get('class') or ''}".strip()):
            name_words = [[word.lower() for word in _NAME_WORD.findall(name)] for name in names.split()]
            is_control = any(not _CONTROL_NAMES.isdisjoint(words) for words in name_words)
            # Within content, only the last word says what an element is, as in "language-menu".
            is_named = any(
                not _AMBIGUOUS_NAMES.isdisjoint(words[-1:] if is_in_content else words)
                for words in name_words
            )
            if (is_control or is_named) and self._is_named_menu(node, tag, is_control, is_in_content):
                return True
        if tag in ("ul", "ol", "menu") or node.mem_id in self._link_row_ids:
            return self._is_menu_list(node, is_in_content, is_first)
        return False

    def _list_links(self, node: LexborNode) -> list[LexborNode]:
        """Return the links in `node`. A link is visited once for each list or menu that encloses it."""
        links = node.css("a[href]")
        self._link_visit_count += len(links)
        check_count("pairs of a link and a list around it", self._link_visit_count, MAX_LINK_VISITS)
        return links

    def _is_named_menu(self, node: LexborNode, tag: str, is_control: bool, is_in_content: bool) -> bool:
        """Whether an element with the name of a menu also has the content of one."""
        if tag in ("section", "td", "th", "tr") or node.css_first("h1,main,article") or tag in _HEADING_TAGS:
            return False
        text = node.text(separator=" ", strip=True)
        if is_in_sentence(node) and any(map(str.isalnum, text)) and not text.startswith("["):
            return False
        links = self._list_links(node)
        link_chars = sum(len(link.text(separator=" ", strip=True)) + 1 for link in links)
        id_title = normalize_title(node.id or "")
        if not links and " " in id_title and id_title == normalize_title(text):
            return False  # the id was generated from the text, as "nav-lights" is from "Nav lights"
        # A heading that repeats the id is the title of a chapter.
        heading = node.css_first(HEADINGS)
        if heading and not is_control and (is_in_content or normalize_title(heading.text()) == id_title):
            return False
        if links and link_chars >= len(text) / 2:
            return len(text) - link_chars <= _MAX_MENU_PROSE_CHARS
        is_label = (
            len(text) - link_chars <= _MAX_LABEL_CHARS and not heading and not _SENTENCE_END.search(text)
        )
        return is_label and (is_control or node.css_first("input,select,a[href] img") is not None)

    def _is_menu_list(self, node: LexborNode, is_in_content: bool, is_first: bool) -> bool:
        """Whether a list or row of links leads around the site or the page, as opposed to naming things."""
        if len(links := self._list_links(node)) < _MIN_MENU_LINKS:
            return False
        texts = [link.text(strip=True) for link in links]
        if sum(map(len, texts)) <= 0.9 * sum(
            character not in "|·•>»/" for character in node.text(strip=True)
        ):
            return False
        targets = [link.attrs.get("href") or "" for link in links]
        contents_count = sum(
            target in self._anchors or normalize_title(text) in self._titles
            for target, text in zip(targets, texts, strict=True)
            if target.startswith("#")
        )
        language_count = sum("hreflang" in link.attrs for link in links)
        if max(contents_count, language_count) > len(links) / 2:
            return True
        site_link_count = sum(bool(_SITE_LINK.fullmatch(text[:_MAX_LABEL_CHARS])) for text in texts)
        if is_in_content:
            return site_link_count > len(links) / 2
        # A page that is laid out with nested tables has its menus in their cells.
        is_in_layout = node.mem_id in self._nested_cell_list_ids
        return site_link_count > 0 or is_in_layout or self._has_main or (is_first and bool(self._titles))
