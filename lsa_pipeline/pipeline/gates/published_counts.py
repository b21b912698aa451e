"""Count a version's links and non-blank values, which its manifest does not record, from its files."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.cache.artifacts import read_file, read_parquet
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.executors.base import Executor
from lsa_pipeline.pipeline.gates.source_changes import RecordedSource, read_sources
from lsa_pipeline.store.manifest import Manifest


@dataclass(frozen=True)
class PublishedCounts:
    """The quantities of one version that the `max_shrink` gates compare."""

    manifest: Manifest
    sources: list[RecordedSource]
    links: Counter[tuple[str, str]]  # by kind and part kind
    values: Counter[tuple[str, str]]  # non-blank ones, by kind and column


def count_published(executor: Executor, directory: Directory, manifest: Manifest) -> PublishedCounts:
    """Count from the manifest where possible. Files are read for kept columns, own texts and mixed parts."""
    sources = read_sources(manifest)
    settings = [source.settings for source in sources]
    links, values = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    link_calls: list[tuple[Directory, StoredFile, str]] = []
    value_calls: list[tuple[Directory, StoredFile, str, list[str]]] = []
    for kind, files in manifest.kinds.items():
        part_kinds = [
            part for part in manifest.kinds if any(source.creates_links(kind, part) for source in settings)
        ]
        if len(part_kinds) == 1:
            links[kind, part_kinds[0]] = sum(file.rows for file in files.parts)
        else:
            link_calls += [(directory, file, kind) for file in files.parts]
        columns = {column for source in settings if source.kind == kind for column in source.keep}
        # In a kind without parts, a record with blank text is dropped, so every object has text.
        if part_kinds and any(source.fills_column(kind, "text") for source in settings):
            columns.add("text")
        if columns:
            value_calls += [(directory, file, kind, sorted(columns)) for file in files.objects]
    for counts in executor.run_tasks(_count_links, link_calls):
        links.update(counts)
    for counts in executor.run_tasks(_count_values, value_calls):
        values.update(counts)
    return PublishedCounts(manifest, sources, links, values)


def _count_links(directory: Directory, file: StoredFile, kind: str) -> dict[tuple[str, str], int]:
    try:
        counts = read_parquet(directory, file, ["kind"])["kind"].value_counts()
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"{directory.url}/{file.path} is damaged: {error}") from error
    return {(kind, row["values"]): row["counts"] for row in counts.to_pylist()}


def _count_values(
    directory: Directory, file: StoredFile, kind: str, columns: list[str]
) -> dict[tuple[str, str], int]:
    import pyarrow.parquet as pq  # slow to import, and a build of unchanged input does not need it

    try:
        parquet = pq.ParquetFile(pa.BufferReader(read_file(directory, file)))
        metadata, counts = parquet.metadata, {}
        row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        indices = {metadata.schema.column(index).path: index for index in range(metadata.num_columns)}
        for field in parquet.schema_arrow:
            if field.name not in columns:
                continue
            # The statistics' null count omits NaN. `text` and nested columns have no statistics.
            if field.name in indices and not pa.types.is_floating(field.type):
                statistics = [group.column(indices[field.name]).statistics for group in row_groups]
                if all(chunk is not None and chunk.has_null_count for chunk in statistics):
                    counts[kind, field.name] = metadata.num_rows - sum(
                        chunk.null_count for chunk in statistics
                    )
                    continue
            batches = parquet.iter_batches(columns=[field.name], use_threads=False)
            counts[kind, field.name] = sum(_count_non_blank(batch[field.name]) for batch in batches)
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"{directory.url}/{file.path} is damaged: {error}") from error
    return counts


def _count_non_blank(column: pa.Array) -> int:
    if column.type == pa.string():
        return pc.not_equal(column, "").true_count
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return pc.greater(pc.list_value_length(column), 0).true_count
    return pc.is_null(column, nan_is_null=True).false_count
