"""What an erasure removes: the requested objects, the parts that only they own, and their documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.pipeline import tombstones
from lsa_pipeline.pipeline.erasure.version_contents import SourceFile, VersionContents, select_rows
from lsa_pipeline.sources.spec import PLACEHOLDERS

type IdsByKind = Mapping[str, set[str]]


@dataclass
class Scope:
    """The objects and documents that an erasure removes from one version."""

    contents: VersionContents
    ids: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    documents: set[SourceFile] = field(default_factory=set)
    # By kind, the `group_by` groups that lose all their members.
    whole_groups: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # By kind, groups that disappear with their members. They get no tombstone, and return with new members.
    emptied_groups: dict[str, set[str]] = field(default_factory=dict)
    # By kind, groups that lose all members but stay, because they are parts of other objects.
    retained_groups: dict[str, set[str]] = field(default_factory=dict)
    # By kind, members that their group's tombstone keeps out, since a column names that group.
    covered_members: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @property
    def removed_ids(self) -> dict[str, set[str]]:
        """Every object that the version loses, by kind."""
        kinds = self.contents.version.manifest.kinds
        return {kind: ids for kind in kinds if (ids := self.ids[kind] | self.emptied_groups.get(kind, set()))}

    @property
    def object_count(self) -> int:
        return sum(map(len, self.ids.values()))

    @property
    def stable_ids(self) -> dict[str, set[str]]:
        """`ids` without row numbers, which name other records in other versions."""
        return {
            kind: ids - self.contents.find_row_number_ids(kind, ids).keys()
            for kind, ids in list(self.ids.items())
        }


def resolve_scope(
    contents: VersionContents,
    requested: IdsByKind,
    paths: frozenset[str] = frozenset(),
    current: VersionContents | None = None,
) -> Scope:
    """Return what erasing the `requested` objects and the documents at `paths` removes from a version.

    A requested id may also be a document's name. If `contents` is an older version, a part that has
    another owner in the `current` one is retained.
    """
    scope = Scope(contents)
    for kind, ids in requested.items():
        scope.ids[kind].update(contents.find_objects(kind, "id", ids))
    paths |= {file.path for file in contents.files if file.is_document and _is_named(file, requested)}
    current_paths = {file.path for file in current.files} if current else set()
    object_count = -1
    while object_count != scope.object_count:
        _add_documents(scope, paths)
        object_count = scope.object_count
        _add_exclusive_parts(scope, current)
        paths |= set(_find_emptied_documents(scope)) - current_paths
        _add_documents(scope, paths)
    _add_emptied_groups(scope)
    return scope


def list_tombstones(scope: Scope, current_scope: Scope) -> Iterator[tuple[str, str]]:
    """Yield the (namespace, value) pairs that keep `scope` out of later builds.

    A text or content hash that a retained object shares gets no tombstone, so that duplicates stay.
    """
    for kind, ids in scope.stable_ids.items():
        yield from ((kind, id) for id in ids)
    for template, groups in (
        (tombstones.GROUP_MEMBERS, scope.whole_groups),
        (tombstones.RETAINED_GROUP, scope.retained_groups),
    ):
        yield from ((template.format(kind=kind), id) for kind, ids in groups.items() for id in ids)
    retained_hashes = {
        file.fingerprint for file in set(current_scope.contents.files) - current_scope.documents
    }
    document_names = defaultdict(set)
    for file in scope.documents:
        document_names[file.source.kind].add(file.name)
        yield tombstones.DOCUMENT_PATH, file.path
        yield tombstones.DOCUMENT_NAME.format(kind=file.source.kind), file.name
        if file.fingerprint not in retained_hashes:
            yield tombstones.DOCUMENT_CONTENT, file.fingerprint
    for kind, ids in list(scope.ids.items()):
        document_ids = set(scope.contents.find_objects(kind, "document", document_names[kind]))
        derived_ids = {*_find_passage_ids(scope, kind), *scope.contents.find_row_number_ids(kind, ids)}
        derived_ids |= {file.object_id for file in scope.documents if file.object_id} & ids
        for template, selected_ids in (
            (tombstones.DOCUMENT_PASSAGE, document_ids),
            (tombstones.OBJECT_TEXT, derived_ids - document_ids - scope.covered_members[kind]),
        ):
            if texts := find_exclusive_texts(scope, current_scope, kind, selected_ids):
                yield from (
                    (template.format(kind=kind), text) for text in {*texts, tombstones.NAMESPACE_IN_USE}
                )


def find_exclusive_texts(scope: Scope, current_scope: Scope, kind: str, ids: set[str]) -> set[str]:
    """Return the texts of the objects `ids` in `scope` that no retained object of the current version has."""
    texts = set(scope.contents.find_objects(kind, "id", ids, "text")) - {""}
    duplicate_ids = set(current_scope.contents.find_objects(kind, "text", texts)) - current_scope.ids[kind]
    return texts - set(current_scope.contents.find_objects(kind, "id", duplicate_ids, "text"))


def _is_named(file: SourceFile, requested: IdsByKind) -> bool:
    """Whether a requested id names the document, or a group made of its name or its directory."""
    source = file.source
    return (file.object_id or file.name) in requested.get(source.kind, ()) or any(
        file.resolve_placeholder(column) in requested.get(kind, ())
        for kind, column in source.group_by.items()
    )


def _add_documents(scope: Scope, paths: frozenset[str]) -> None:
    """Add the documents at `paths`, with their objects in every source that reads them."""
    files = {file for file in scope.contents.files if file.path in paths} - scope.documents
    scope.documents |= files
    for kind in {file.source.kind for file in files}:
        kind_files = [file for file in files if file.source.kind == kind]
        object_ids = {file.object_id for file in kind_files if file.object_id}
        names = {file.name for file in kind_files if not file.object_id}
        scope.ids[kind].update(scope.contents.find_objects(kind, "id", object_ids))
        scope.ids[kind].update(scope.contents.find_objects(kind, "document", names))


def _find_passage_ids(scope: Scope, kind: str) -> list[str]:
    names = scope.contents.find_objects(kind, "id", scope.ids[kind], "document")
    has_documents = any(file.is_document and file.source.kind == kind for file in scope.contents.files)
    passage_ids = scope.contents.find_objects(kind, "document", set(names)) if has_documents else []
    return [id for id in passage_ids if id in scope.ids[kind]]


def _find_emptied_documents(scope: Scope) -> Iterator[str]:
    """Yield the path of each document whose objects are all in the scope."""
    files = [file for file in scope.contents.files if file.is_document]
    for kind in {file.source.kind for file in files}:
        erased = Counter(scope.contents.find_objects(kind, "id", scope.ids[kind], "document"))
        totals = Counter(scope.contents.find_objects(kind, "document", erased.keys(), "document"))
        for file in files:
            is_emptied = (
                file.object_id in scope.ids[kind]
                if file.object_id
                else 0 < erased[file.name] == totals[file.name]
            )
            if file.source.kind == kind and is_emptied:
                yield file.path


def _add_exclusive_parts(scope: Scope, current: VersionContents | None) -> None:
    """Add the parts that belong to erased objects only, from the outermost kind inwards."""
    contents, kind_graph = scope.contents, scope.contents.config.kind_graph
    for part_kind in reversed(kind_graph.sort_topologically()):
        owner_kinds = [kind for kind in kind_graph.find_owner_kinds(part_kind) if scope.ids[kind]]
        if not owner_kinds:
            continue
        links = contents.read_links(part_kind)
        all_links = pa.concat_tables([links, current.read_links(part_kind)]) if current else links
        for owner_kind in owner_kinds:
            owner_links = select_rows(links, "owner_kind", [owner_kind])
            is_grouped = contents.is_grouped(part_kind, owner_kind)
            versions = [contents, current] if current else [contents]
            if not is_grouped and any(_is_catalog(version, part_kind, owner_kind) for version in versions):
                continue
            erased_links = select_rows(owner_links, "owner", scope.ids[owner_kind])
            candidates = set(erased_links["id"].to_pylist())
            shared = {
                link["id"]
                for link in select_rows(all_links, "id", candidates).to_pylist()
                if link["owner"] not in scope.ids[link["owner_kind"]]
                # A passage's directory or chapter does not share it with its document.
                and not (
                    is_grouped
                    and link["owner_kind"] != owner_kind
                    and contents.is_grouped(part_kind, link["owner_kind"])
                )
            }
            scope.ids[part_kind] |= candidates - shared
            if is_grouped:
                sharing_owners = select_rows(erased_links, "id", shared)["owner"].to_pylist()
                scope.whole_groups[owner_kind] |= set(erased_links["owner"].to_pylist()) - set(sharing_owners)
                if not _is_grouped_by_location(contents, owner_kind):
                    members = select_rows(erased_links, "owner", scope.whole_groups[owner_kind])["id"]
                    scope.covered_members[part_kind].update(members.to_pylist())


def _is_catalog(contents: VersionContents, part_kind: str, owner_kind: str) -> bool:
    """Whether the parts are a shared list, such as tasks: at most half of them have exactly one owner."""
    links = select_rows(contents.read_links(part_kind), "owner_kind", [owner_kind])
    single_owner_count = pc.equal(pc.value_counts(links["id"]).field("counts"), 1).true_count
    return bool(len(links)) and 2 * single_owner_count <= contents.version.manifest.kinds[part_kind].count


def _is_grouped_by_location(contents: VersionContents, kind: str) -> bool:
    return any(source.group_by.get(kind) in PLACEHOLDERS for source in contents.config.sources)


def _add_emptied_groups(scope: Scope) -> None:
    """Add the `group_by` groups that exist only through erased members, such as a document's chapters."""
    contents, config = scope.contents, scope.contents.config
    source_kinds = {source.kind for source in config.sources if source.text_columns or source.parts}
    for kind, part_kinds in config.kind_graph.items():
        if kind in source_kinds or not any(scope.ids[part_kind] for part_kind in part_kinds):
            continue
        remaining_counts = Counter[str]()
        for part_kind in part_kinds:
            links = select_rows(contents.read_links(part_kind), "owner_kind", [kind])
            remaining_counts.update(links["owner"].to_pylist())
            remaining_counts.subtract(select_rows(links, "id", scope.ids[part_kind])["owner"].to_pylist())
        emptied = {id for id, count in remaining_counts.items() if not count} - scope.ids[kind]
        referenced = set(select_rows(contents.read_links(kind), "id", emptied)["id"].to_pylist())
        scope.emptied_groups[kind] = emptied - referenced
        if _is_grouped_by_location(contents, kind):
            scope.ids[kind] |= referenced  # a tombstone, so that links to it are dropped and not rejected
        else:
            scope.retained_groups[kind] = referenced
