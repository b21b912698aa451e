"""What a published version holds, as an erasure needs it: ids, texts, links and input files."""

import glob
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.config import Config
from lsa_pipeline.sources import FileStatus, Source
from lsa_pipeline.sources.formats import DOCUMENT_READERS, get_format, split_suffix
from lsa_pipeline.sources.input_files import normalize_path
from lsa_pipeline.sources.listing import ListedFile, create_listed_file, disambiguate_listings
from lsa_pipeline.sources.spec import DIRECTORY_PLACEHOLDER, FILE_PLACEHOLDER
from lsa_pipeline.sources.tabular.record_conversion import ID_SEPARATOR
from lsa_pipeline.store import Version
from lsa_pipeline.utils.arrow import deserialize_parquet

_LINK_SCHEMA = pa.schema({"owner_kind": pa.string(), "owner": pa.string(), "id": pa.string()})


@dataclass(frozen=True, eq=False)
class SourceFile:
    """An input file of a version, with the names under which `source` read it."""

    source: Source
    path: str
    fingerprint: str
    is_document: bool
    name: str  # `$file`
    directory_name: str  # `$folder`

    def resolve_placeholder(self, column: str) -> str | None:
        return {FILE_PLACEHOLDER: self.name, DIRECTORY_PLACEHOLDER: self.directory_name}.get(column)

    @property
    def object_id(self) -> str | None:
        """The id of the one object that the file is, if the source does not split it into passages."""
        values = [value for column in self.source.id if (value := self.resolve_placeholder(column))]
        return ID_SEPARATOR.join(values) or None


def select_rows(table: pa.Table, column: str, values: Collection[str]) -> pa.Table:
    """Return the rows of `table` whose `column` is one of `values`."""
    return table.filter(pc.is_in(table[column], pa.array(values, pa.string())))


class VersionContents:
    """Queries a version's files. Each read verifies the checksum, and raises StoreError on a mismatch."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.config = Config.model_validate(version.manifest.config)

    @cached_property
    def files(self) -> list[SourceFile]:
        """The manifest's inputs, named as `plan_sources` named them. No source needs to exist any more."""
        listings = [list(self._list_inputs(source)) for source in self.config.sources]
        disambiguate_listings(self.config.sources, listings)
        for source, listing in zip(self.config.sources, listings, strict=True):
            if documents := [item for item in listing if item.format in DOCUMENT_READERS]:
                self._restore_qualified_names(source, documents)
        return [
            SourceFile(
                source,
                item.file.path,
                item.file.fingerprint,
                item.format in DOCUMENT_READERS,
                item.name,
                item.directory_name,
            )
            for source, listing in zip(self.config.sources, listings, strict=True)
            for item in listing
        ]

    def find_objects(self, kind: str, column: str, values: Collection[str], result: str = "id") -> list[str]:
        """Return the `result` column of the objects of `kind` whose `column` is one of `values`."""
        matches = []
        for table in self.read_objects(kind, {column, result}) if values else ():
            if {column, result} <= set(table.column_names) and table[column].type == pa.string():
                matches += select_rows(table, column, values)[result].drop_null().to_pylist()
        return matches

    def read_objects(self, kind: str, columns: Collection[str]) -> Iterator[pa.Table]:
        """Yield those of `columns` that each objects file of `kind` has."""
        import pyarrow.parquet as pq  # slow to import, and a build of unchanged input does not need it

        kinds = self.version.manifest.kinds
        for file in kinds[kind].objects if kind in kinds else ():
            data = self.version.read(file, verify=True)
            names = pq.read_schema(pa.BufferReader(data)).names
            yield deserialize_parquet(data, [name for name in names if name in columns])

    def read_links(self, part_kind: str) -> pa.Table:
        """Return the columns owner_kind, owner and id of every link to an object of `part_kind`."""
        tables = [_LINK_SCHEMA.empty_table()]
        for owner_kind in self.config.kind_graph.find_owner_kinds(part_kind):
            for file in self.version.manifest.kinds[owner_kind].parts:
                links = select_rows(
                    deserialize_parquet(self.version.read(file, verify=True)), "kind", [part_kind]
                )
                columns = [pa.repeat(owner_kind, len(links)), links["owner"], links["id"]]
                tables.append(pa.table(columns, schema=_LINK_SCHEMA))
        return pa.concat_tables(tables)

    def is_grouped(self, part_kind: str, owner_kind: str) -> bool:
        """Whether a `group_by` setting makes objects of `part_kind` the members of `owner_kind`."""
        return any(
            source.kind == part_kind and owner_kind in source.group_by for source in self.config.sources
        )

    def find_row_number_ids(self, kind: str, ids: Collection[str]) -> dict[str, str]:
        """Return those of `ids` that are row numbers (`NAME:NUMBER`), each with its table's path."""
        paths = {
            file.name: file.path
            for file in self.files
            if file.source.kind == kind and not (file.is_document or file.source.id)
        }
        fields = ((id, *id.rpartition(":")) for id in ids)
        return {id: paths[name] for id, name, _, number in fields if name in paths and number.isdecimal()}

    def _restore_qualified_names(self, source: Source, documents: list[ListedFile]) -> None:
        """Restore names that were qualified to avoid a file of the same name that was erased."""
        column = "id" if source.id else "document"
        tables = (table for table in self.read_objects(source.kind, [column]) if column in table.column_names)
        values = (value for table in tables for value in table[column].unique().drop_null().to_pylist())
        unmatched_names = {
            str(value).rpartition(ID_SEPARATOR)[2] if source.id[1:] else value for value in values
        }
        unmatched_documents = [item for item in documents if item.name not in unmatched_names]
        unmatched_names -= {item.name for item in documents}
        for item in unmatched_documents:
            paths = (
                normalize_path(path).split("/") for path in (item.file.path, split_suffix(item.file.path)[0])
            )
            suffixes = {"/".join(segments[index:]) for segments in paths for index in range(len(segments))}
            item.name = max(suffixes & unmatched_names, key=len, default=item.name)

    def _list_inputs(self, source: Source) -> Iterator[ListedFile]:
        patterns = [(path, _find_static_prefix(path)) for path in sorted(source.path)]
        for file in self.version.manifest.inputs:
            format_name = get_format(file.path, source)
            if not format_name or (format_name in DOCUMENT_READERS and source.reads_tables_only):
                continue
            roots = (_find_root(file.path, *pattern) for pattern in patterns)
            if (root := next((root for root in roots if root is not None), None)) is not None:
                yield create_listed_file(
                    FileStatus(file.path, file.size, file.fingerprint), format_name, root
                )


def _find_static_prefix(pattern: str) -> str:
    return "/".join(takewhile(lambda segment: not glob.has_magic(segment), pattern.split("/")))


def _find_root(path: str, pattern: str, static_prefix: str) -> str | None:
    """Return the directory that names start from, or None if the source path `pattern` misses `path`."""
    if path == pattern:
        return posixpath.dirname(path)
    if path.startswith(f"{pattern}/"):
        return pattern
    if static_prefix == pattern or not path.startswith(f"{static_prefix}/"):
        return None
    # A directory whose name has wildcard characters, such as `exports [old]`, is taken literally.
    root = posixpath.commonprefix([path, pattern]).rpartition("/")[0]
    relative_path, relative_pattern = PurePosixPath(path[len(root) + 1 :]), pattern[len(root) + 1 :]
    is_match = any(map(relative_path.full_match, [relative_pattern, f"{relative_pattern}/**"]))
    return root if is_match else None
