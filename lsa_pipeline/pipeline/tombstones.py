"""Tombstones: the salted digests that keep erased objects out of every later build.

An id tombstone is the digest of (kind, id). Ids derived from a file name, a passage's text or a row number
can change, so an erasure also records the digests of what identifies such an object. Their namespaces
contain a colon, which no kind does. The namespace strings are part of the store format.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.pipeline.string_hashing import hash_strings, mix_bits
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, FileSplit, Links, ShardRecords, Source, SourcePlan
from lsa_pipeline.store import Store
from lsa_pipeline.utils.arrays import factorize_values, find_indices

DOCUMENT_PATH = ":path"  # the absolute path of an erased document
DOCUMENT_CONTENT = ":content"  # the content hash of an erased document
DOCUMENT_NAME = "{kind}:document"  # the `$file` name of an erased document
DOCUMENT_PASSAGE = "{kind}:passage"  # the text of a passage of an erased document
OBJECT_TEXT = "{kind}:text"  # the text of an erased object whose id is derived
GROUP_MEMBERS = "{kind}:members"  # the id of an erased `group_by` group whose members were erased with it
RETAINED_GROUP = "{kind}:retained"  # the id of a group that stays although its members were erased
# The value of a tombstone that marks a text namespace as non-empty, so that other builds hash no texts.
NAMESPACE_IN_USE = ""

_QUOTED_VALUE = re.compile(r"""(['"]).*\1""", re.DOTALL)


@dataclass(frozen=True)
class Tombstones:
    """The digests of a store's erased objects. Picklable."""

    store: Store
    digests: frozenset[str]

    def contains(self, namespace: str, value: str) -> bool:
        return bool(self.digests) and self.store.compute_tombstone(namespace, value) in self.digests

    def match_values(self, namespace: str, values: pa.ChunkedArray) -> np.ndarray:
        """Return a boolean mask of the `values` that have a tombstone in `namespace`."""
        distinct, codes = factorize_values(values)
        return np.array([self.contains(namespace, value) for value in distinct.to_pylist()], bool)[codes]

    def remove_documents(self, plan: SourcePlan) -> SourcePlan:
        """Return `plan` without the files that were erased as whole documents."""

        def is_erased(split: FileSplit, kind: str) -> bool:
            return split.is_document and (
                self.contains(DOCUMENT_PATH, split.file.path)
                or self.contains(DOCUMENT_CONTENT, split.file.fingerprint)
                or self.contains(DOCUMENT_NAME.format(kind=kind), split.name)
            )

        paths = {
            split.file.path
            for shard in plan.shards
            for split in shard.splits
            if is_erased(split, shard.source.kind)
        }
        shards = [
            replace(shard, splits=splits)
            for shard in plan.shards
            if (splits := tuple(split for split in shard.splits if split.file.path not in paths))
        ]
        return replace(plan, shards=shards, files=[file for file in plan.files if file.path not in paths])

    def remove_records(self, records: ShardRecords, source: Source) -> ShardRecords:
        """Return `records` without erased objects and their links, counted as dropped."""
        if not self.digests:
            return records
        objects, erased_ids = records.objects, pa.array([], pa.string())
        if objects is not None:
            is_erased = self._match_objects(objects, records.links, source)
            erased_ids = objects["id"].filter(is_erased).combine_chunks()
            objects = objects.filter(~is_erased)
        links, retained_tables = [], [] if objects is None else [objects]
        for original in records.links:
            table = original.table.filter(~self.match_values(original.kind, original.table["id"]))
            # A row with a null part_id keeps the owner of an erased part.
            if source.parts:
                is_erased = self.match_values(original.part_kind, table["part_id"])
                retained_tables.append(table.filter(~is_erased))
            else:
                is_retained = self.match_values(RETAINED_GROUP.format(kind=original.kind), table["id"])
                table = table.filter(is_retained | (find_indices(table["part_id"], erased_ids) < 0))
                is_erased = find_indices(table["part_id"], erased_ids) >= 0
            part_ids = pc.if_else(is_erased, None, table["part_id"])
            table = table.set_column(table.column_names.index("part_id"), "part_id", part_ids)
            links.append(replace(original, table=table))
        original_tables = [links.table for links in records.links]
        original_tables += [] if records.objects is None else [records.objects]
        erased_count = _count_source_rows(original_tables) - _count_source_rows(retained_tables)
        # A reject has no id, so any of them may be an erased object's.
        rejects = [
            replace(reject, reason=_QUOTED_VALUE.sub("(withheld)", reject.reason))
            for reject in records.rejects
        ]
        dropped = dict(Counter(records.dropped) + Counter(erased=erased_count))
        return replace(records, objects=objects, links=links, dropped=dropped, rejects=rejects)

    def _match_objects(self, objects: pa.Table, links: list[Links], source: Source) -> np.ndarray:
        is_erased = self.match_values(source.kind, objects["id"])
        for group in links if source.group_by else ():
            in_erased_group = self.match_values(GROUP_MEMBERS.format(kind=group.kind), group.table["id"])
            is_erased |= find_indices(objects["id"], group.table["part_id"].filter(in_erased_group)) >= 0
        if self.contains(namespace := OBJECT_TEXT.format(kind=source.kind), NAMESPACE_IN_USE):
            is_erased |= self.match_values(namespace, objects["text"].fill_null(" "))
        if not source.reads_tables_only and self.contains(
            namespace := DOCUMENT_PASSAGE.format(kind=source.kind), NAMESPACE_IN_USE
        ):
            # A document that was both renamed and edited is recognized by the majority of its passages.
            _, file_codes = factorize_values(objects[FILE_COLUMN].cast(pa.string()))
            match_counts = np.bincount(file_codes, self.match_values(namespace, objects["text"]))
            is_erased |= (2 * match_counts > np.bincount(file_codes))[file_codes]
        return is_erased


def _count_source_rows(tables: list[pa.Table]) -> int:
    """Count distinct (file, row) pairs: one row of a file may give an object and many links."""
    keys = [
        mix_bits(hash_strings(table[FILE_COLUMN]) ^ table[ROW_COLUMN].to_numpy().astype(np.uint64))
        for table in tables
    ]
    return len(np.unique(np.concatenate(keys))) if keys else 0
