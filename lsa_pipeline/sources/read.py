"""Reading the records of one shard."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from lsa_pipeline.sources.documents.reader import read_document_splits
from lsa_pipeline.sources.formats import import_reader
from lsa_pipeline.sources.input_files import add_fingerprint, normalize_path
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.records import Reject, ShardRecords
from lsa_pipeline.sources.remote_files import create_changed_error, is_remote
from lsa_pipeline.sources.shards import FileSplit, RowBatch, Shard, TableLayout
from lsa_pipeline.sources.spec import CHAPTER_PLACEHOLDER, DIRECTORY_PLACEHOLDER, FILE_PLACEHOLDER
from lsa_pipeline.sources.tabular.column_mapping import list_required_columns
from lsa_pipeline.sources.tabular.record_conversion import convert_rows
from lsa_pipeline.utils.arrow import to_string_scalar


def read_shard(shard: Shard) -> ShardRecords:
    """Read the records of a shard.

    Args:
        shard: One of the shards that `plan_sources` returned.

    Returns:
        The objects and links. Malformed rows and unreadable files are returned as rejects.

    Raises:
        InputError: A file was changed or deleted after planning.
        StoreError: A request to remote storage failed.
    """
    results = []
    for are_documents, splits in groupby(shard.splits, lambda split: split.is_document):
        if are_documents:
            results.append(read_document_splits(list(splits), shard.source, shard.kept_schema))
        else:
            results += [_read_table_split(split, shard) for split in splits]
    return _merge_records(results)


def _read_table_split(split: FileSplit, shard: Shard) -> ShardRecords:
    source, layout = shard.source, split.span.layout
    path = normalize_path(split.file.path) + (split.span.chunk.label if split.span.chunk else "")
    try:
        if layout is None:
            raise UnreadableFileError(*split.span.error or ("cannot be read",))
        batch = import_reader(split.format).read_span(split.file, source, split.span, layout)
    except UnreadableFileError as error:
        # A concurrent write may have caused the error, which must then not be cached under this fingerprint.
        if not is_remote(path) and add_fingerprint(split.file._replace(fingerprint="")) != split.file:
            raise create_changed_error(path) from error
        layout = TableLayout(id_columns=source.id, option_columns=source.options or ("text",))
        columns = dict.fromkeys([*list_required_columns(source), "text"], pa.nulls(0, pa.string()))
        columns |= {field.name: pa.nulls(0, field.type) for field in shard.kept_schema}
        no_numbers = np.zeros(0, np.int64)
        batch = RowBatch(columns, no_numbers, no_numbers, [Reject(path, error.location, error.reason)])
    row_count = len(batch.row_numbers)
    placeholders = {
        FILE_PLACEHOLDER: split.name,
        DIRECTORY_PLACEHOLDER: split.directory_name,
        CHAPTER_PLACEHOLDER: split.name,
    }
    batch.columns.update(
        {name: pa.repeat(to_string_scalar(value), row_count) for name, value in placeholders.items()}
    )
    batch.rejects[:] = [replace(reject, file=path) for reject in batch.rejects]
    paths = pa.repeat(to_string_scalar(path), row_count).dictionary_encode()
    records = convert_rows(batch, paths, source, layout, shard.kept_schema)
    records.rejects.sort(key=lambda reject: (len(reject.location), reject.location))  # by row number
    return records


def _merge_records(results: list[ShardRecords]) -> ShardRecords:
    tables = [records.objects for records in results if records.objects is not None]
    return ShardRecords(
        objects=pa.concat_tables(tables).combine_chunks() if tables else None,
        links=[
            replace(group[0], table=pa.concat_tables([links.table for links in group]).combine_chunks())
            for group in zip(*(records.links for records in results), strict=True)
        ],
        read_count=sum(records.read_count for records in results),
        dropped=dict(sum((Counter(records.dropped) for records in results), Counter())),
        rejects=[reject for records in results for reject in records.rejects],
        omitted=dict(sum((Counter(records.omitted) for records in results), Counter())),
    )
