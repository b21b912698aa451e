"""Reading documents as records: one for each passage, with the columns that cite it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from lsa_pipeline.sources.documents import omissions
from lsa_pipeline.sources.documents.chunking import HEADING_SEPARATOR, Passage, split_into_passages
from lsa_pipeline.sources.documents.omissions import OmissionCounts
from lsa_pipeline.sources.formats import get_compression, import_reader
from lsa_pipeline.sources.input_files import FileStatus, normalize_path, read_file
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.parse_cache import parse_file_cached
from lsa_pipeline.sources.records import Reject, ShardRecords
from lsa_pipeline.sources.shards import FileSplit, RecordSpan, RowBatch, TableLayout, partition_by_size
from lsa_pipeline.sources.spec import CHAPTER_PLACEHOLDER, DIRECTORY_PLACEHOLDER, FILE_PLACEHOLDER, Source
from lsa_pipeline.sources.tabular.record_conversion import convert_rows
from lsa_pipeline.utils.arrow import numpy_to_arrow, to_string_array

_CITATION_SCHEMA = pa.schema(
    {"document": pa.string(), "heading": pa.string(), "page": pa.int32(), "order": pa.int32()}
)


class _ParsedDocument(NamedTuple):
    passages: list[Passage]
    id_suffixes: list[str]  # what follows the file's name in the id of each passage
    title_depth: int  # the number of headings that all passages share
    nbytes: int
    omitted: OmissionCounts


def _is_single_object(source: Source) -> bool:
    """Whether each document is one object, as with `id: $file`."""
    return FILE_PLACEHOLDER in source.id or DIRECTORY_PLACEHOLDER in source.id


def get_citation_schema(source: Source) -> pa.Schema:
    return pa.schema([]) if _is_single_object(source) else _CITATION_SCHEMA


def _parse_passages(data: bytes, format_name: str, source: Source) -> _ParsedDocument:
    omitted = Counter[str]()
    blocks = import_reader(format_name).parse_document(data, source.encoding, omitted)
    if _is_single_object(source):
        passages = [Passage("\n".join(block.text for block in blocks), (), None)] if blocks else []
    elif format_name == "pptx":  # no text continues from one slide to the next
        slides = groupby(blocks, lambda block: block.page)
        passages = [
            passage for _, slide in slides for passage in split_into_passages(slide, source.passage_chars)
        ]
    else:
        passages = split_into_passages(blocks, source.passage_chars)
    if len(passages) <= 1:
        return _ParsedDocument(passages, [""], 0, len(data), omitted)
    id_suffixes, digest_counts = [], Counter[str]()
    for passage in passages:
        digest = xxh3_64_hexdigest(passage.text.encode())[:10]
        digest_counts[digest] += 1
        id_suffixes.append(
            f"#{digest}" if digest_counts[digest] == 1 else f"#{digest}-{digest_counts[digest]}"
        )
    titles = {passage.headings[0] for passage in passages if passage.headings}
    char_count = sum(len(passage.text) for passage in passages)
    return _ParsedDocument(passages, id_suffixes, int(len(titles) == 1), char_count, omitted)


def _read_cached_document(file: FileStatus, format_name: str, source: Source) -> _ParsedDocument:
    settings = (format_name, source.encoding, source.passage_chars)
    return parse_file_cached(file, settings, lambda data: _parse_passages(data, format_name, source))


def split_document(file: FileStatus, format_name: str, source: Source, shard_bytes: int) -> list[RecordSpan]:
    """Split a long text into spans. A PDF or Office file is one span, since its size is mostly images."""
    size = file.size * 4 if get_compression(file.path) else file.size
    if size <= shard_bytes or format_name in ("pdf", "docx", "pptx") or _is_single_object(source):
        return [RecordSpan(file.fingerprint, size)]
    passages = _read_cached_document(file, format_name, source).passages
    sizes = np.array([len(passage.text) for passage in passages], int)
    return [
        RecordSpan(f"{file.fingerprint} {stop}", int(sizes[start:stop].sum()), start, stop, start + 1)
        for start, stop in partition_by_size(sizes, shard_bytes)
    ]


def read_document_splits(splits: Sequence[FileSplit], source: Source, kept_schema: pa.Schema) -> ShardRecords:
    passages: list[Passage] = []
    ids: list[str] = []
    chapters: list[str] = []
    passage_numbers: list[int] = []
    passage_counts, rejects, dropped = np.zeros(len(splits), int), [], Counter[str]()
    omitted = Counter[str]()
    uses_chapters = CHAPTER_PLACEHOLDER in (*source.group_by.values(), *source.where)
    for index, (file, format_name, name, _, span) in enumerate(splits):
        try:
            if span.stop is None:
                document = _parse_passages(read_file(file), format_name, source)
            else:
                document = _read_cached_document(file, format_name, source)
        except UnreadableFileError as error:
            rejects.append(Reject(normalize_path(file.path), error.location, error.reason))
            continue
        span_passages = document.passages[span.start : span.stop]
        passages += span_passages
        passage_counts[index] = count = len(span_passages)
        # The drop reasons are stored in manifests, so their wording is fixed.
        dropped["empty text"] += not span_passages
        if not span.start:  # the other spans of the file have the same counts
            omitted += document.omitted
        ids += [name + suffix for suffix in document.id_suffixes[span.start : span.start + count]]
        passage_numbers += range(span.first_row_number, span.first_row_number + count)
        if uses_chapters:
            depth = document.title_depth
            chapters += [
                HEADING_SEPARATOR.join([name, *passage.headings[depth : depth + 1]])
                for passage in span_passages
            ]

    dropped[omissions.IMAGE_PAGE] += omitted.pop(omissions.IMAGE_PAGE, 0)
    split_indices = numpy_to_arrow(np.repeat(np.arange(len(splits), dtype=np.int32), passage_counts))
    pages = np.array([passage.page or 0 for passage in passages], np.int32)
    row_numbers = np.array(passage_numbers, np.int64)
    names = to_string_array([split.name for split in splits]).take(split_indices)
    columns = {
        "id": to_string_array(ids),
        "text": to_string_array([passage.text for passage in passages]),
        "document": names,
        "heading": to_string_array([HEADING_SEPARATOR.join(passage.headings) for passage in passages]),
        "page": pc.if_else(numpy_to_arrow(pages > 0), numpy_to_arrow(pages), pa.nulls(1, pa.int32())[0]),
        "order": numpy_to_arrow(row_numbers.astype(np.int32)),
        FILE_PLACEHOLDER: names,
        DIRECTORY_PLACEHOLDER: to_string_array([split.directory_name for split in splits]).take(
            split_indices
        ),
        CHAPTER_PLACEHOLDER: to_string_array(chapters),
    }
    paths = to_string_array([normalize_path(split.file.path) for split in splits])
    records = convert_rows(
        RowBatch(columns, row_numbers, row_numbers, rejects, omitted=dict(omitted)),
        pa.DictionaryArray.from_arrays(split_indices, paths),
        source,
        TableLayout(id_columns=source.id if _is_single_object(source) else ("id",)),
        kept_schema,
    )
    return replace(
        records, read_count=records.read_count + dropped.total(), dropped=dict(+dropped) | records.dropped
    )
