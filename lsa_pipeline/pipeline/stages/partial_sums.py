"""Join the links of composed objects with the blocks of their parts, and sum each block's linked rows.

With few blocks, each partition of owners reads them all (a broadcast join). With many, that would take time
proportional to partitions times blocks, so three shuffles move the links instead: by part id, to find each
part's block and row; by block, to sum the rows; and by partition of owners, to return the sums.

A *link table* has the columns `kind` and `part_id` of the part, `owner` (a row of the partition's objects),
`weight`, and `link` (a row of the partition's links). An object's own text is a link to its own kind and id.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from lsa_pipeline.filesystem import Directory
from lsa_pipeline.linalg.aggregation import aggregate_rows
from lsa_pipeline.pipeline.blocks import Block, CountMatrix, read_counts, read_ids
from lsa_pipeline.pipeline.executors.shuffle import (
    Partition,
    RoutedTable,
    Shuffler,
    compute_partition_count,
    group_rows,
    route_by_key,
)
from lsa_pipeline.pipeline.stages.join_records import JoinedRecords, join_partition
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import arrow_to_numpy, combine_chunks, pack_ragged_arrays

MAX_BROADCAST_BLOCKS = 8


class PartialSum(NamedTuple):
    """What one block adds to the counts of the objects in one partition."""

    kind: str  # of the block
    owners: np.ndarray  # for each row of `counts`, the row in `JoinedRecords.objects`
    counts: CountMatrix  # without unused terms
    matched_links: np.ndarray  # rows of `JoinedRecords.links`; for own texts, rows of the objects


class BroadcastJoin(NamedTuple):
    """Computes a partition's partial sums from all blocks."""

    directory: Directory
    kind: str
    blocks: Sequence[Block]

    def iter_sums(self, joined: JoinedRecords) -> Iterator[PartialSum]:
        """Yield a partial sum for each block that `joined` links to."""
        links = _create_link_table(self.kind, joined)
        for block in self.blocks:
            ids = read_ids(self.directory, block)
            if len(matches := _match_links(links, block.kind, ids, is_own_text=block.kind == self.kind)):
                yield _sum_rows(block.kind, read_counts(self.directory, block), matches)


class ShuffleJoin(NamedTuple):
    """Reads a partition's partial sums, which the tasks of the blocks have computed."""

    sums: Partition

    def iter_sums(self, joined: JoinedRecords) -> Iterator[PartialSum]:
        """Yield the partial sums, of which one block can have several."""
        for table in self.sums.read_tables():
            yield from (_unpack_sum(table, row) for row in range(len(table)))


def join_blocks(
    shuffler: Shuffler, directory: Directory, kind: str, owners: list[Partition], blocks: Sequence[Block]
) -> Sequence[BroadcastJoin | ShuffleJoin]:
    """Return, for each partition of `owners`, the source of its partial sums.

    `blocks` are those of the part kinds, and those of the own texts of `kind`.
    """
    if len(blocks) <= MAX_BROADCAST_BLOCKS:
        return [BroadcastJoin(directory, kind, blocks)] * len(owners)
    bucket_count = compute_partition_count(sum(block.row_count for block in blocks))
    id_buckets = shuffler.partition_rows(
        _route_ids,
        [(directory, block, index, bucket_count) for index, block in enumerate(blocks)],
        bucket_count,
    )
    link_buckets = shuffler.partition_rows(
        _route_links, [(kind, owner, index, bucket_count) for index, owner in enumerate(owners)], bucket_count
    )
    # One part or one block can have most of the links, so both steps process them in batches.
    links_by_block = shuffler.partition_rows(
        _locate_parts,
        [
            (kind, ids, batch)
            for ids, links in zip(id_buckets, link_buckets, strict=True)
            if ids.segments
            for batch in links.split_batches()
        ],
        len(blocks),
    )
    sum_calls = [
        (directory, block, batch)
        for block, links in zip(blocks, links_by_block, strict=True)
        for batch in links.split_batches()
    ]
    return list(map(ShuffleJoin, shuffler.partition_rows(_sum_block, sum_calls, len(owners))))


def _create_link_table(kind: str, joined: JoinedRecords) -> pa.Table:
    """Return the link table of one partition. A text that several rows repeat has a total weight of 1."""
    links = joined.links.select(["kind", "part_id", "owner", "weight"])
    links = links.append_column("link", pa.array(np.arange(len(links), dtype=np.int32)))
    owners = np.flatnonzero(joined.text_row_counts).astype(np.int32)
    ids, weights = joined.objects["id"].take(owners), 1 / joined.text_row_counts[owners]
    text_links = pa.table([pa.repeat(kind, len(owners)), ids, owners, weights, owners], links.schema)
    return pa.concat_tables([text_links, links])


def _match_links(links: pa.Table, kind: str, ids: pa.Array, *, is_own_text: bool) -> pa.Table:
    """Return the links to `ids` of `kind`, with the index in `ids` as the column `row`."""
    links = links.filter(pc.equal(links["kind"], kind))
    if is_own_text:  # an id can have several rows of text, but has one link
        link_rows = find_indices(ids, combine_chunks(links["part_id"]))
        link_rows = link_rows[id_rows := np.flatnonzero(link_rows >= 0)]
    else:
        id_rows = find_indices(links["part_id"], ids)
        id_rows = id_rows[link_rows := np.flatnonzero(id_rows >= 0)]
    matches = links.drop_columns(["kind", "part_id"]).take(link_rows)
    return matches.append_column("row", pa.array(id_rows, pa.int32()))


def _sum_rows(kind: str, counts: CountMatrix, matches: pa.Table) -> PartialSum:
    """Sum the rows of a block's `counts` for each owner in `matches`."""
    owners, owner_rows = np.unique(matches["owner"].to_numpy(), return_inverse=True)
    sums = aggregate_rows(
        counts.matrix,
        owner_rows=owner_rows,
        part_rows=matches["row"].to_numpy(),
        weights=matches["weight"].to_numpy(),
        owner_count=len(owners),
    )
    columns = pc.dictionary_encode(pa.array(sums.indices, pa.int32()))
    shape = len(owners), len(columns.dictionary)
    matrix = csr_array((sums.data, columns.indices.to_numpy(), sums.indptr.astype(np.int32)), shape)
    used_counts = CountMatrix(counts.terms.take(columns.dictionary), matrix)
    return PartialSum(kind, owners, used_counts, matches["link"].to_numpy())


def _route_ids(directory: Directory, block: Block, block_index: int, bucket_count: int) -> RoutedTable:
    columns = {
        "id": read_ids(directory, block),
        "kind": pa.repeat(block.kind, block.row_count),
        "block": np.full(block.row_count, block_index, np.int32),
        "row": np.arange(block.row_count, dtype=np.int32),
    }
    return route_by_key(pa.table(columns), "id", bucket_count)


def _route_links(kind: str, owners: Partition, partition_index: int, bucket_count: int) -> RoutedTable:
    links = _create_link_table(kind, join_partition(kind, owners))
    links = links.append_column("partition", pa.array(np.full(len(links), partition_index, np.int32)))
    return route_by_key(links, "part_id", bucket_count)


def _locate_parts(kind: str, id_bucket: Partition, link_batch: Partition) -> RoutedTable:
    """Route each link to its part's block, with the part's row. A link without a part is dropped."""
    all_ids, links = pa.concat_tables(id_bucket.read_tables()), pa.concat_tables(link_batch.read_tables())
    tables, block_indices = [], []
    for part_kind in all_ids["kind"].unique().to_pylist():
        ids = all_ids.filter(pc.equal(all_ids["kind"], part_kind))
        matches = _match_links(links, part_kind, combine_chunks(ids["id"]), is_own_text=part_kind == kind)
        locations = ids.select(["block", "row"]).take(matches["row"])
        tables.append(matches.drop_columns(["row"]).append_column("row", locations["row"]))
        block_indices.append(locations["block"].to_numpy())
    return pa.concat_tables(tables), np.concatenate(block_indices)


def _sum_block(directory: Directory, block: Block, link_batch: Partition) -> RoutedTable:
    """Return one row, a packed `PartialSum`, for each partition of owners that links to `block`."""
    matches = pa.concat_tables(link_batch.read_tables()).combine_chunks()
    terms, matrix = read_counts(directory, block)
    counts = CountMatrix(terms, matrix.astype(np.float64))  # SciPy would convert it for each product
    groups = dict(group_rows(matches["partition"].to_numpy()))
    tables = [_pack_sum(_sum_rows(block.kind, counts, matches.take(rows))) for rows in groups.values()]
    return pa.concat_tables(tables), np.array(list(groups))


def _pack_sum(partial_sum: PartialSum) -> pa.Table:
    kind, owners, (terms, matrix), matched_links = partial_sum
    arrays = {"owners": owners, "links": matched_links, "terms": terms}
    arrays |= {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return pack_ragged_arrays(arrays).append_column("kind", pa.array([kind]))


def _unpack_sum(table: pa.Table, row: int) -> PartialSum:
    owners, links, data, indices, indptr = (
        arrow_to_numpy(table[name][row].values) for name in ("owners", "links", "data", "indices", "indptr")
    )
    terms = table["terms"][row].values
    counts = CountMatrix(terms, csr_array((data, indices, indptr), (len(owners), len(terms))))
    return PartialSum(table["kind"][row].as_py(), owners, counts, links)
