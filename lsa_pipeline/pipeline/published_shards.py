"""A published version as the input of a build, so that an erasure does not depend on the sources."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.config import Config
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, Links, ShardRecords, Source
from lsa_pipeline.store import Version
from lsa_pipeline.utils.arrow import deserialize_parquet


@dataclass(frozen=True)
class PublishedShard:
    """One objects file of a version, with its parts file, less the objects in `removed_ids`."""

    source: Source
    source_index: int
    fingerprint: str
    version: Version
    objects_file: StoredFile
    parts_file: StoredFile | None
    part_kinds: list[str]
    removed_ids: Mapping[str, list[str]]

    def read_records(self) -> ShardRecords:
        """Return records from which a build composes the same objects, with the same link weights."""
        kind = self.source.kind
        objects = self._remove_rows(self._read_table(self.objects_file), "id", kind)
        links = []
        if self.parts_file:
            parts = self._remove_rows(self._read_table(self.parts_file), "owner", kind)
            # A link with a null part_id keeps each object, in order, even if it has neither parts nor text.
            placeholders = pa.table({"id": objects["id"], "weight": np.zeros(len(objects))})
            for part_kind in self.part_kinds:
                table = self._remove_rows(parts.filter(pc.equal(parts["kind"], part_kind)), "id", part_kind)
                table = pa.table({"id": table["owner"], "part_id": table["id"], "weight": table["weight"]})
                table = pa.concat_tables([placeholders, table], promote_options="default")
                links.append(Links(kind, part_kind, self._add_location(table)))
            texts = pc.if_else(pc.equal(objects["text"], ""), None, objects["text"])
            objects = objects.set_column(objects.column_names.index("text"), "text", texts)
        return ShardRecords(self._add_location(objects), links, len(objects))

    def _read_table(self, file: StoredFile) -> pa.Table:
        return deserialize_parquet(self.version.read(file, verify=True))

    def _remove_rows(self, table: pa.Table, column: str, kind: str) -> pa.Table:
        removed = pa.array(self.removed_ids.get(kind, []), pa.string())
        return table.filter(pc.invert(pc.is_in(table[column], removed)))

    def _add_location(self, table: pa.Table) -> pa.Table:
        paths = pa.repeat(self.objects_file.path, len(table))
        return table.append_column(FILE_COLUMN, paths).append_column(
            ROW_COLUMN, pa.array(np.arange(1, len(table) + 1))
        )


def list_published_shards(
    version: Version, config: Config, removed_ids: Mapping[str, set[str]]
) -> Iterator[PublishedShard]:
    """Yield a shard for each objects file of `version`, which was built with the sources of `config`."""
    for kind, part_kinds in config.kind_graph.items():
        files = version.manifest.kinds[kind]
        removed = {name: sorted(removed_ids.get(name, ())) for name in sorted({kind, *part_kinds})}
        source_index = next(
            index for index, source in enumerate(config.sources) if kind in (source.kind, *source.group_by)
        )
        for index, objects_file in enumerate(files.objects):
            parts_file = files.parts[index] if files.parts else None
            yield PublishedShard(
                source=Source(kind=kind, path=(version.directory.url,)),
                source_index=source_index,
                fingerprint=compute_fingerprint(objects_file, parts_file, removed),
                version=version,
                objects_file=objects_file,
                parts_file=parts_file,
                part_kinds=sorted(part_kinds),
                removed_ids=removed,
            )
