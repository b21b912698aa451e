"""The parts of a Word or PowerPoint file and their relationships, read within limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lxml import etree
from lxml.etree import _Element as Element

from lsa_pipeline.sources import limits
from lsa_pipeline.sources.documents.office.xml_parsing import iter_subtrees, parse_part
from lsa_pipeline.sources.limits import UnreadableFileError, check_count
from lsa_pipeline.sources.office_archive import (
    ARCHIVE_ERRORS,
    OfficeArchive,
    check_expansion,
    check_not_encrypted,
    get_relationships_name,
)

# A smaller part counts as this size, which bounds the number of times that parts are opened.
_MIN_PART_BYTES = 500


class Relationship(NamedTuple):
    type_name: str  # the last segment of the type's URI, such as "styles"
    part_name: str


class DocumentBudget:
    """The sizes of everything read from one file. A part counts each time that it is read."""

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._stored_bytes = self._decompressed_bytes = self._paragraph_count = self._char_count = 0

    def add_part(self, name: str, stored_bytes: int, decompressed_bytes: int) -> None:
        self._stored_bytes = min(self._file_bytes, self._stored_bytes + stored_bytes)
        self._decompressed_bytes += max(_MIN_PART_BYTES, decompressed_bytes)
        check_expansion(self._decompressed_bytes, self._stored_bytes, limits.MAX_DOCX_XML_BYTES, name)

    def add_paragraph(self, text: str) -> None:
        self._paragraph_count += 1
        self._char_count += len(text)
        check_count("paragraphs and table rows", self._paragraph_count, limits.MAX_DOCX_PARAGRAPHS)
        check_count("characters in one paragraph or table row", len(text), limits.MAX_DOCX_PARAGRAPH_CHARS)
        max_chars = limits.MAX_DOCX_TEXT_CHARS.compute_limit(self._stored_bytes)
        check_count("characters of text", self._char_count, max_chars)


class OfficePackage:
    """Methods raise one of ARCHIVE_ERRORS, or XMLSyntaxError, for a damaged file.

    Args:
        data: The ZIP archive.
        parent: The package in which this one is embedded, and whose budget it shares.
    """

    def __init__(self, data: bytes, parent: OfficePackage | None = None) -> None:
        self.archive = OfficeArchive(data)
        self.budget: DocumentBudget = parent.budget if parent else DocumentBudget(len(data))
        self.is_embedded = parent is not None
        self._opened_names = set[str]()
        self._relationships: dict[str, dict[str, Relationship]] = {}

    def _add_to_budget(self, name: str) -> None:
        stored_bytes, decompressed_bytes = self.archive.get_sizes(name)
        is_new = not self.is_embedded and name not in self._opened_names
        self._opened_names.add(name)
        self.budget.add_part(name, stored_bytes if is_new else 0, decompressed_bytes)

    def read_part(self, name: str) -> bytes:
        self._add_to_budget(name)
        return self.archive.read_part(name)

    def parse_part(self, name: str) -> Element:
        self._add_to_budget(name)
        return parse_part(self.archive, name)

    def iter_subtrees(self, name: str, root_name: str) -> Iterator[Element]:
        self._add_to_budget(name)
        return iter_subtrees(self.archive, name, root_name)

    def get_relationships(self, name: str) -> dict[str, Relationship]:
        """Return the relationships from the part `name`, or from the package if it is "", by id.

        External targets and missing parts are excluded.
        """
        if name not in self._relationships:
            list_name = get_relationships_name(name)
            relationships = self._relationships[name] = {}
            for element in self.parse_part(list_name) if list_name in self.archive.names else ():
                part_name = self.archive.resolve_target(name, element.get("Target", ""))
                if part_name and element.get("TargetMode") != "External":
                    type_name = element.get("Type", "").rpartition("/")[2]
                    relationships[element.get("Id", "")] = Relationship(type_name, part_name)
        return self._relationships[name]

    def find_part(self, source_name: str, type_name: str, default: str = "") -> str:
        """Return the first part of `type_name` that `source_name` refers to, else `default` if it exists."""
        for relationship in self.get_relationships(source_name).values():
            if relationship.type_name == type_name:
                return relationship.part_name
        return default if default in self.archive.names else ""

    def resolve_reference(self, source_name: str, element: Element, attribute: str = "id") -> str:
        """Return the part that an attribute such as `r:id` of `element` refers to, or "" if it is missing."""
        for key, value in element.items():
            if key.endswith(f"relationships}}{attribute}"):
                relationship = self.get_relationships(source_name).get(value)
                return relationship.part_name if relationship else ""
        return ""


@contextmanager
def open_package(data: bytes, description: str) -> Iterator[OfficePackage]:
    """Convert the errors of a damaged file to UnreadableFileError. `description` is "a Word document"."""
    check_not_encrypted(data)
    try:
        yield OfficePackage(data)
    except (*ARCHIVE_ERRORS, etree.XMLSyntaxError) as error:
        raise UnreadableFileError(
            f"is damaged or is not {description} ({error})" if data else "is empty"
        ) from error
