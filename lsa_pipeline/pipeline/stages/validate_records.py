"""Account for every input record, and detect the input errors that only show across shards."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from lsa_pipeline.errors import InputError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.executors.shuffle import Partition, Shuffler, compute_partition_count
from lsa_pipeline.sources import Reject, Source, format_row_location
from lsa_pipeline.store.manifest import SourceStatistics
from lsa_pipeline.utils.arrays import factorize_values, find_first_indices
from lsa_pipeline.utils.spreadsheets import serialize_csv

REJECTS_FILE = "lsa-rejects.csv"
_MAX_ERRORS_SHOWN = 50


class RecordCounts(Struct, frozen=True):
    """What one task did with records of the source `source_index`. The counts of all tasks add up."""

    source_index: int
    read_count: int = 0
    dropped: dict[str, int] = {}  # by reason
    rejects: list[Reject] = []
    omitted: dict[str, int] = {}  # content that is not a record, by reason


def compute_source_statistics(
    sources: Sequence[Source], record_counts: Sequence[RecordCounts]
) -> list[SourceStatistics]:
    """Sum `record_counts` for each of `sources`."""
    statistics = []
    for source, total in zip(sources, _sum_by_source(sources, record_counts), strict=True):
        dropped = Counter(total.dropped) + Counter(rejected=len(total.rejects))
        kept_count = total.read_count - dropped.total()
        statistics.append(
            SourceStatistics(
                source.kind,
                ", ".join(source.path),
                total.read_count,
                kept_count,
                dict(dropped),
                dict(total.omitted),
            )
        )
    return statistics


def validate_rejects(sources: Sequence[Source], record_counts: Sequence[RecordCounts]) -> list[Reject]:
    """Return all rejects, ordered by source. Raises InputError if a source exceeds its `max_rejects`."""
    totals = _sum_by_source(sources, record_counts)
    excess = [
        reject
        for source, total in zip(sources, totals, strict=True)
        if len(total.rejects) > source.max_rejects * total.read_count
        for reject in total.rejects
    ]
    if excess:
        # Every file with a reject is named, even if the first file alone reaches the limit.
        first_by_file = {reject.file: reject for reject in reversed(excess)}
        shown = dict.fromkeys([*excess[:_MAX_ERRORS_SHOWN], *reversed(first_by_file.values())])
        advice = "Correct these records, or set the source's `max_rejects` to the fraction that it may skip."
        raise _create_input_error([str(reject) for reject in shown], len(excess), advice)
    return [reject for total in totals for reject in total.rejects]


def write_rejects(cache_directory: Directory, rejects: Sequence[Reject]) -> list[str]:
    """Write the rejects file and return a notice about it; without `rejects`, delete the previous file."""
    if not rejects:
        cache_directory.delete([REJECTS_FILE])
        return []
    rows = ((reject.file, reject.location, reject.reason) for reject in rejects)
    cache_directory.write(REJECTS_FILE, serialize_csv(["file", "place", "reason"], rows))
    return [f"{len(rejects):,} rejected records are listed in {cache_directory.url}/{REJECTS_FILE}."]


def validate_unique_ids(
    executor: Executor, cache_directory: Directory, kind: str, id_files: list[StoredFile]
) -> None:
    """Raise InputError if an id occurs more than once in `id_files`."""
    partition_count = compute_partition_count(sum(file.rows for file in id_files))
    with Shuffler(executor, cache_directory) as shuffler:
        partitions = shuffler.partition_by_key(id_files, "id", partition_count)
        calls = [(kind, partition) for partition in partitions if partition.segments]
        duplicates = executor.run_tasks(_find_duplicates, calls)
    if duplicate_count := sum(count for count, _ in duplicates):
        messages = [message for _, messages in duplicates for message in messages][:_MAX_ERRORS_SHOWN]
        advice = "Give each object a unique id; `id` may list several columns."
        raise _create_input_error(messages, duplicate_count, advice)


def _find_duplicates(kind: str, partition: Partition) -> tuple[int, list[str]]:
    """Return the number of rows that repeat an id, and messages for the first of them."""
    table = pa.concat_tables(partition.read_tables())
    ids, codes = factorize_values(table["id"])
    first_rows = find_first_indices(codes, len(ids))[codes]
    duplicate_rows = np.flatnonzero(first_rows != np.arange(len(table)))
    return len(duplicate_rows), [
        f"{format_row_location(table, row)}: duplicate {kind} id {table['id'][row].as_py()!r}, "
        f"first seen in {format_row_location(table, first_rows[row])}"
        for row in duplicate_rows[:_MAX_ERRORS_SHOWN]
    ]


def _sum_by_source(sources: Sequence[Source], record_counts: Sequence[RecordCounts]) -> list[RecordCounts]:
    groups = [[item for item in record_counts if item.source_index == index] for index in range(len(sources))]
    return [
        RecordCounts(
            index,
            sum(item.read_count for item in group),
            sum((Counter(item.dropped) for item in group), Counter()),
            [reject for item in group for reject in item.rejects],
            sum((Counter(item.omitted) for item in group), Counter()),
        )
        for index, group in enumerate(groups)
    ]


def _create_input_error(messages: Sequence[str], error_count: int, advice: str) -> InputError:
    omitted = [f"... and {error_count - len(messages):,} more."] if error_count > len(messages) else []
    return InputError("\n".join([*messages, *omitted, advice]))
