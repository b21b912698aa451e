"""The parser of QTI files and content packages. `qti1` and `qti2` parse their items."""

import posixpath
import re
from collections.abc import Iterator

from lxml import etree

from lsa_pipeline.sources.exams import qti1, qti2
from lsa_pipeline.sources.exams.items import ExamBank, parse_xml
from lsa_pipeline.sources.limits import MB, ScaledLimit, UnreadableFileError
from lsa_pipeline.sources.office_archive import ARCHIVE_ERRORS, OfficeArchive

MANIFEST_NAME = "imsmanifest.xml"
ROOT_TAGS = ("questestinterop", "assessmentitem")
# The last alternative is for D2L Brightspace, whose resources state this in another attribute.
RESOURCE_TYPE = re.compile(r"imsqti|bb-qti|d2lqu(?:iz|estion)")
_MAX_XML_BYTES = ScaledLimit(100 * MB, 100)  # of all XML files in a package
_PART_SUFFIXES = (".xml", ".qti", ".dat")


def normalize_tag(name: str) -> str:
    """Return one spelling for QTI 2's `{namespace}simpleChoice` and QTI 3's `qti-simple-choice`."""
    return name.rpartition("}")[2].removeprefix("qti-").replace("-", "").lower()


def _parse_normalized(data: bytes, location: str = "") -> etree._Element:
    root = parse_xml(data, location)
    for element in root.iter(etree.Element):
        element.tag = normalize_tag(element.tag) or "span"
        for name, value in element.items():
            element.set(normalize_tag(name) or name, value)
    etree.cleanup_namespaces(root)
    return root


def parse_bank(data: bytes, encoding: str) -> ExamBank:
    """`encoding` is ignored, since an XML file declares its own."""
    bank = ExamBank()
    if not data.startswith(b"PK"):
        root = _parse_normalized(data)
        if root.tag not in ROOT_TAGS:
            raise UnreadableFileError(f"has no QTI items: its root element is {root.tag!r}")
        _add_items(bank, root, "")
        return bank
    try:
        _add_package(bank, OfficeArchive(data))
    except ARCHIVE_ERRORS as error:
        raise UnreadableFileError(f"is damaged, encrypted or not a zip archive ({error})") from error
    return bank


def _add_items(bank: ExamBank, root: etree._Element, location_prefix: str) -> None:
    if root.tag == "assessmentitem":
        item = bank.add_item(
            f"{location_prefix}line {root.sourceline}", root.get("title") or root.get("identifier", "")
        )
        qti2.parse_item(bank, item, root)
    elif root.tag == "questestinterop":
        qti1.resolve_references(root)
        bank.omitted["shared stimulus"] += sum(
            any(map(str.strip, material.itertext())) for material in root.iter("presentation_material")
        )
        for element in root.iter("item"):
            name = element.get("title") or element.get("ident", "")
            item = bank.add_item(
                f"{location_prefix}line {element.sourceline}", name, qti1.get_category(element)
            )
            qti1.parse_item(bank, item, element)


def is_manifest(name: str) -> bool:
    return posixpath.basename(name).lower() == MANIFEST_NAME


def _iter_listed_parts(archive: OfficeArchive, manifest_name: str, bank: ExamBank) -> Iterator[str]:
    for resource in _parse_normalized(archive.read_part(manifest_name), manifest_name).iter("resource"):
        if not RESOURCE_TYPE.search(f"{resource.get('type')} {resource.get('material_type')}"):
            bank.omitted["package resource that is not QTI"] += 1
            continue
        for reference in resource.xpath("@href|@file|file/@href"):
            if reference.lower().endswith(_PART_SUFFIXES):
                names = (
                    archive.resolve_target(manifest_name, posixpath.join(base, reference))
                    for base in (resource.get("base", ""), "")
                )
                yield next(filter(None, names), posixpath.join(posixpath.dirname(manifest_name), reference))


def _add_package(bank: ExamBank, archive: OfficeArchive) -> None:
    """Add the items in the order of the manifest. An item's category is the title of a test that has it."""
    names = [name for name in archive.names if name.endswith(_PART_SUFFIXES) and "/._" not in f"/{name}"]
    archive.check_decompressed_size(names, _MAX_XML_BYTES)
    if manifest_names := list(filter(is_manifest, names)):
        names = [name for manifest in manifest_names for name in _iter_listed_parts(archive, manifest, bank)]
    test_titles, items_by_part = dict[str, str](), {}
    for name in dict.fromkeys(names):
        if name not in archive.names:
            bank.add_item(name).error = f"{MANIFEST_NAME} lists this file, but the package lacks it"
            continue
        root, item_count = _parse_normalized(archive.read_part(name), name), len(bank.items)
        _add_items(bank, root, f"{name}, ")
        items_by_part[name] = bank.items[item_count:]
        for reference in root.xpath("//assessmentitemref/@href"):
            test_titles.setdefault(archive.resolve_target(name, reference), root.get("title", ""))
    for name, title in test_titles.items():
        for item in items_by_part.get(name, ()):
            item.category = title
