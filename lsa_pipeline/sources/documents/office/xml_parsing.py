"""Parsing XML parts. A Word document is parsed incrementally: its tree takes ten times its size."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from lxml import etree
from lxml.etree import _Element as Element

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.limits import UnreadableFileError, check_count
from lsa_pipeline.sources.office_archive import OfficeArchive

CHUNK_BYTES = 1 << 18
_PARSER_OPTIONS = {"resolve_entities": False, "remove_comments": True, "remove_pis": True}
# Only these are read before they are complete.
_CONTAINER_NAMES = ("document", "body", "footnotes", "endnotes", "tbl", "sdt", "sdtContent", "customXml")


@lru_cache(1000)
def get_local_name(tag: object) -> str:
    """Return `tag` without its namespace, or "" for the tag of an entity reference, which is no string."""
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def is_true(value: str | None) -> bool:
    return value in ("1", "true", "on")


def get_value(element: Element | None, default: str = "", empty: str = "") -> str:
    """Return the attribute `val`: `default` if `element` is None, and `empty` if it has no such attribute."""
    if element is None:
        return default
    return next((value for key, value in element.items() if get_local_name(key) == "val"), empty)


def iter_content(parent: Iterable[Element]) -> Iterator[Element]:
    """Yield the children of `parent`, without the duplicates that a file contains for older programs."""
    for child in parent:
        if get_local_name(child.tag) != "AlternateContent":
            yield child
        elif len(child):
            yield from iter_content(child[0])


def _feed_chunk(parser: etree.XMLParser, chunk: bytes, node_count: int, name: str) -> int:
    """Parse `chunk`, and return `node_count` plus an upper bound on its tags and attributes."""
    node_count += chunk.count(b"<") + chunk.count(b"=") + chunk.count(b"&")
    description = "XML tags and attributes in one paragraph, table row, slide or style list"
    check_count(description, node_count, limits.MAX_DOCX_TREE_NODES, name)
    try:
        parser.feed(chunk)
    except etree.XMLSyntaxError as error:
        # libxml2 enforces these two limits itself.
        if "Excessive depth" in error.msg:
            raise UnreadableFileError(
                "has at least 257 levels of nested elements, over the limit of 256", name
            ) from error
        if "Text node too long" in error.msg:
            description = "10,000,001 bytes in one text element"
            raise UnreadableFileError(
                f"has at least {description}, over the limit of 10,000,000", name
            ) from error
        raise
    return node_count


def read_root_tag(archive: OfficeArchive, name: str) -> str:
    parser, node_count = etree.XMLPullParser(("start",), **_PARSER_OPTIONS), 0
    with archive.open_part(name) as stream:
        while chunk := stream.read(1024):
            node_count = _feed_chunk(parser, chunk, node_count, name)
            for _, root in parser.read_events():
                return root.tag
    return parser.close().tag


def parse_part(archive: OfficeArchive, name: str) -> Element:
    parser, node_count = etree.XMLParser(**_PARSER_OPTIONS), 0
    with archive.open_part(name) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            node_count = _feed_chunk(parser, chunk, node_count, name)
    return parser.close()


def iter_subtrees(archive: OfficeArchive, name: str, root_name: str) -> Iterator[Element]:
    """Yield complete elements that are or contain the part's paragraphs and table rows, in order."""
    parser = etree.XMLPullParser(("start",), tag=f"{{*}}{root_name}", **_PARSER_OPTIONS)
    root, node_count = None, 0
    with archive.open_part(name) as stream:
        chunk = stream.read(CHUNK_BYTES)
        while chunk:
            node_count = _feed_chunk(parser, chunk, node_count, name)
            for _, element in parser.read_events():
                root = element if root is None else root
            chunk, parent = stream.read(CHUNK_BYTES), root
            # Only the last child of each open element can be incomplete.
            while chunk and parent is not None and len(parent) and _is_splittable(parent):
                # The properties of a table or a content control apply to its later children too.
                start = int(get_local_name(parent[0].tag).endswith("Pr"))
                if len(parent) > start + 1:
                    for child in parent[start:-1]:
                        yield from iter_content([child])
                        child.clear()  # or lxml would move its descendants, in quadratic time
                    del parent[start:-1]
                    node_count = 0
                parent = parent[-1]
    yield parser.close()


def _is_splittable(element: Element) -> bool:
    name = get_local_name(element.tag)
    if name == "sdt":  # a placeholder or a watermark is omitted as a whole
        paths = ("{*}sdtPr/{*}showingPlcHdr", "{*}sdtPr/{*}docPartObj")
        return all(element.find(path) is None for path in paths)
    return name in _CONTAINER_NAMES
