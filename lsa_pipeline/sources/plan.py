"""Planning: the files of each source are listed, validated, fingerprinted and partitioned into shards."""

import os
import posixpath
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import ValidationError
from xxhash import xxh3_128_hexdigest

from lsa_pipeline.errors import InputError, MissingColumnError
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.sources.documents.reader import get_citation_schema, split_document
from lsa_pipeline.sources.exams.detection import KnownFormats
from lsa_pipeline.sources.formats import DOCUMENT_READERS, STREAM_FORMAT, import_reader
from lsa_pipeline.sources.input_files import FileStatus, add_fingerprint, normalize_path
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.listing import Listing, disambiguate_listings, find_files
from lsa_pipeline.sources.memory_table import MemoryTable, TableInput, resolve_table
from lsa_pipeline.sources.shards import FileSplit, RecordSpan, Shard, batch_small_files, partition_by_size
from lsa_pipeline.sources.spec import Source

# Increment this when the same bytes and settings give different records or rejects, to invalidate the cache.
READER_VERSION = 4

_TASK_BYTES = 16_000_000
_FILE_OVERHEAD_BYTES = 4000  # opening a file takes about as long as hashing this many bytes
_CONCURRENT_DOWNLOADS = 8  # for each task
_MAX_ERRORS_SHOWN = 20
_STANDALONE_SHARD_BYTES = 500_000_000

type TaskRunner = Callable[[Callable[..., Any], list[tuple[Any, ...]]], list[Any]]
# A file, and the index and format of each source that reads it.
type _FileRequest = tuple[FileStatus, list[tuple[int, str]]]


class _Inspection(NamedTuple):
    file: FileStatus  # with its fingerprint
    spans: dict[int, list[RecordSpan]]  # by source index
    errors: dict[int, InputError]  # by source index, such as a missing column


@dataclass(frozen=True)
class SourcePlan:
    """The result of `plan_sources`.

    Attributes:
        shards: The shards, ordered by source and then by path.
        files: Each input file once, with its fingerprint; then each table's root and each query's result.
        notices: Messages about the files that were skipped.
    """

    shards: list[Shard]
    files: list[FileStatus]
    notices: list[str]


def run_serially(function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
    """Call `function` with each argument tuple in `calls`, in the current thread."""
    return [function(*arguments) for arguments in calls]


def plan_sources(
    sources: Sequence[Source],
    *,
    shard_bytes: int,
    run: TaskRunner = run_serially,
    exclude: Sequence[str] = (),
    known_fingerprints: Mapping[tuple[str, int, str], str] | None = None,
    known_formats: KnownFormats | None = None,
    spool_directory: Directory | None = None,
    row_limit: int | None = None,
) -> SourcePlan:
    """List and fingerprint the files of `sources`, and partition them into shards.

    Args:
        sources: The sources to read.
        shard_bytes: The approximate maximum size of a shard's text.
        run: Executes the tasks that read the files. `run(function, calls)` returns the result of
            `function(*arguments)` for each argument tuple in `calls`, in order.
        exclude: Directories that are never listed.
        known_fingerprints: Fingerprints of remote files by (path, size, ETag). Any other remote file is
            downloaded for hashing.
        known_formats: The format of each remote exam bank by (path, size, ETag), and "" for the files that
            are no banks. Any other text or XML file is opened to recognize its format.
        spool_directory: Receives the rows of queries and of tables in memory. The caller deletes them once
            the shards are read. By default, the shards contain these rows.
        row_limit: The maximum number of rows to take from each query and table in memory.

    Returns:
        The shards, the files and the notices.

    Raises:
        MissingColumnError: A table lacks a column that its source names. All such files are listed at once.
        InputError: A path matches no file, a table does not fit its source's settings, or unreadable tables
            exceed `max_rejects` by size.
        StoreError: A request to remote storage or a database connection failed.
    """
    streams = {}
    if any(source.is_stream for source in sources):
        from lsa_pipeline.sources.stream_planning import spool_sources
        from lsa_pipeline.sources.tabular.streams import SpoolSettings

        streams = spool_sources(sources, SpoolSettings(shard_bytes, spool_directory, row_limit), run)
    sources = [source.remove_input() for source in sources]  # tasks and shards contain them
    listings = [
        Listing() if source.is_stream else find_files(source, exclude, known_formats) for source in sources
    ]
    disambiguate_listings(sources, [listing.files for listing in listings])
    requests_by_file: dict[Hashable, _FileRequest] = {}
    for source_index, listing in enumerate(listings):
        for listed_file in listing.files:
            file = _add_known_fingerprint(listed_file.file, known_fingerprints or {})
            requests_by_file.setdefault(_get_file_key(file), (file, []))[1].append(
                (source_index, listed_file.format)
            )

    requests = list(requests_by_file.values())
    costs = np.array([file.size + _FILE_OVERHEAD_BYTES for file, _ in requests])
    calls = [
        (sources, requests[start:stop], shard_bytes)
        for start, stop in partition_by_size(costs, _TASK_BYTES)
        if start < stop
    ]
    inspections = {
        _get_file_key(result.file): result for results in run(_inspect_files, calls) for result in results
    }
    _raise_inspection_errors(sources, inspections.values())

    shards = []
    for source_index, (source, listing) in enumerate(zip(sources, listings, strict=True)):
        splits_by_file = []
        if stream := streams.get(source_index):
            name = posixpath.basename(stream.file.path)
            splits_by_file.append(
                [FileSplit(stream.file, STREAM_FORMAT, name, name, span) for span in stream.spans]
            )
        for listed_file in listing.files:
            file, spans, _ = inspections[_get_file_key(listed_file.file)]
            names = listed_file.name, listed_file.directory_name
            splits_by_file.append(
                [FileSplit(file, listed_file.format, *names, span) for span in spans[source_index]]
            )
        shards += _create_shards(source, source_index, splits_by_file, shard_bytes)
    files = [result.file for result in inspections.values()]
    files += dict.fromkeys(root for listing in listings for root in listing.tables)
    files += [streams[index].file for index in sorted(streams)]
    return SourcePlan(
        shards, files, list(dict.fromkeys(notice for listing in listings for notice in listing.notices))
    )


def plan_path(path: TableInput, **settings: Any) -> list[Shard]:
    """Plan one path that is read outside a build.

    Args:
        path: A file, directory or glob, or a table in memory.
        **settings: The fields of `Source` other than `path`.

    Returns:
        The shards, each of up to 500 MB.

    Raises:
        InputError: `settings` are invalid, or `plan_sources` raised it.
    """
    path = resolve_table(path)
    settings |= {"data": path} if isinstance(path, MemoryTable) else {"path": os.fspath(path)}
    try:
        source = Source(**settings)
    except ValidationError as error:
        raise InputError(f"{path}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return plan_sources([source], shard_bytes=_STANDALONE_SHARD_BYTES).shards


def _get_file_key(file: FileStatus) -> Hashable:
    """Distinguish a table's data file from the same file when another source reads it by name."""
    return file.path, repr(file.table_file)


def _add_known_fingerprint(file: FileStatus, fingerprints: Mapping[tuple[str, int, str], str]) -> FileStatus:
    # A local file has no ETag, and its path and size do not identify its content.
    key = (file.path, file.size, file.etag)
    return file._replace(fingerprint=fingerprints.get(key, "")) if file.etag else file


def _inspect_files(
    sources: Sequence[Source], requests: list[_FileRequest], shard_bytes: int
) -> list[_Inspection]:
    """Fingerprint each file, and split it into spans for each source that reads it."""
    # Remote files are hashed concurrently, because request latency dominates the time for a small one.
    with ThreadPoolExecutor(_CONCURRENT_DOWNLOADS) as pool:
        remote_files = pool.map(add_fingerprint, [file for file, _ in requests if file.etag])
        fingerprints = {file.path: file.fingerprint for file in remote_files}
    results = []
    for file, formats in requests:
        file = add_fingerprint(file._replace(fingerprint=fingerprints.get(file.path, "")))
        results.append(result := _Inspection(file, {}, {}))
        for index, format_name in formats:
            try:
                if format_name in DOCUMENT_READERS:
                    result.spans[index] = split_document(file, format_name, sources[index], shard_bytes)
                else:
                    result.spans[index] = import_reader(format_name).split_file(
                        file, sources[index], shard_bytes
                    )
            except UnreadableFileError as error:
                result.spans[index] = [RecordSpan(file.fingerprint, 0, error=(error.reason, error.location))]
            except InputError as error:
                result.errors[index] = error.with_traceback(None)  # its frames reference the file's content
    return results


def _raise_inspection_errors(sources: Sequence[Source], inspections: Iterable[_Inspection]) -> None:
    errors = [
        (
            normalize_path(result.file.path)
            + (f" (kind {sources[index].kind!r})" if len(sources) > 1 else ""),
            error,
        )
        for result in inspections
        for index, error in result.errors.items()
    ]
    if errors:
        lines = [f"{location}: {error}" for location, error in errors[:_MAX_ERRORS_SHOWN]]
        lines += [f"... and {len(errors) - len(lines):,} more"] if len(errors) > len(lines) else []
        has_missing_column = any(isinstance(error, MissingColumnError) for _, error in errors)
        raise (MissingColumnError if has_missing_column else InputError)("\n".join(lines))


def _create_shards(
    source: Source, source_index: int, splits_by_file: list[list[FileSplit]], shard_bytes: int
) -> list[Shard]:
    first_splits = [splits[0] for splits in splits_by_file if splits]
    _check_unreadable_share(source, first_splits)
    kept_schema = _infer_kept_schema(source, first_splits)
    groups: list[Sequence[FileSplit]] = []
    for are_small, files in groupby(splits_by_file, lambda splits: len(splits) == 1):
        splits = [split for splits in files for split in splits]
        groups += batch_small_files(splits, shard_bytes) if are_small else [[split] for split in splits]
    settings = (
        f"{READER_VERSION} {source.model_dump_json(exclude={'path', 'query', 'max_rejects'})} {kept_schema}"
    )
    return [
        Shard(
            source,
            source_index,
            sum(split.span.text_bytes for split in group),
            _compute_fingerprint(settings, group),
            tuple(group),
            kept_schema,
        )
        for group in groups
    ]


def _compute_fingerprint(settings: str, splits: Sequence[FileSplit]) -> str:
    # The path is included because records contain it for messages. A span's offset in its file is not.
    inputs = [
        (
            file.path,
            format_name,
            name,
            directory_name,
            span.digest,
            span.first_row_number,
            span.first_record_number,
            span.layout,
        )
        for file, format_name, name, directory_name, span in splits
    ]
    return xxh3_128_hexdigest(f"{settings} {inputs}".encode())


def _infer_kept_schema(source: Source, splits: list[FileSplit]) -> pa.Schema:
    """Give a kept column its Parquet type if that is equal in every file, and the string type otherwise."""
    if any(split.is_document for split in splits):
        return get_citation_schema(source)
    string_types = (pa.string(),) * len(source.keep)
    file_types = {split.span.layout.kept_types or string_types for split in splits if split.span.layout}
    column_types = [
        types[0] if len(set(types)) == 1 else pa.string()
        for types in zip(*file_types or {string_types}, strict=True)
    ]
    return pa.schema(list(zip(source.keep, column_types, strict=True)))


def _check_unreadable_share(source: Source, splits: list[FileSplit]) -> None:
    """Apply `max_rejects` by size, since an unreadable table counts as one reject whatever its row count."""
    failures = [(split.file, split.span.error[0]) for split in splits if split.span.error]
    share = sum(file.size for file, _ in failures) / max(1, sum(split.file.size for split in splits))
    if 0 < source.max_rejects < share:
        summary = (
            f"Unreadable files are {share:.0%} of kind {source.kind!r} by size, "
            f"more than `max_rejects` ({source.max_rejects:g}):"
        )
        lines = [f"{normalize_path(file.path)}: {reason}" for file, reason in failures[:_MAX_ERRORS_SHOWN]]
        raise InputError("\n".join([summary, *lines]))
