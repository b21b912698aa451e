"""Finding a source's files, and giving them names that do not depend on the location of their directory."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.archives import ArchiveDirectories
from lsa_pipeline.sources.directories import Directories, open_directories
from lsa_pipeline.sources.exams.detection import KnownFormats, detect_bank_formats
from lsa_pipeline.sources.formats import DOCUMENT_READERS, get_format, split_suffix
from lsa_pipeline.sources.globbing import GlobMatches, expand_path
from lsa_pipeline.sources.input_files import FileStatus, normalize_path
from lsa_pipeline.sources.lakehouse import find_table_roots, list_table, reject_table_files
from lsa_pipeline.sources.remote_files import is_remote, unchain_url
from lsa_pipeline.sources.spec import Source

_MAX_NAMES_SHOWN = 10
_ARCHIVE_PATH = re.compile(r"(?P<archive>.*?\.zip)(?P<member>/.*)?", re.IGNORECASE | re.DOTALL)


class NoFilesError(InputError):
    """A path exists, but has no file that its source can read."""


@dataclass(slots=True)
class ListedFile:
    """A file as one source reads it."""

    file: FileStatus
    format: str
    name: str  # `$file`: the path relative to the source's directory, without its suffix
    directory_name: str  # `$folder`


@dataclass
class Listing:
    """The result of `find_files`."""

    files: list[ListedFile] = field(default_factory=list)  # sorted by path
    tables: list[FileStatus] = field(default_factory=list)  # the roots of Delta and Iceberg tables
    notices: list[str] = field(default_factory=list)  # about the files that were skipped


def create_listed_file(file: FileStatus, format_name: str, root: str) -> ListedFile:
    """Name `file` relative to `root`, which is one of its ancestors."""
    name = split_suffix(file.path[len(root) + 1 :])[0]
    directory_name = name.rpartition("/")[0] or posixpath.basename(root)
    return ListedFile(file, format_name, normalize_path(name), normalize_path(directory_name))


def find_files(source: Source, exclude: Sequence[str], known_formats: KnownFormats | None = None) -> Listing:
    """List the files that `source` reads.

    Raises InputError or StoreError if a directory that may contain one of them cannot be listed.
    """
    excluded_prefixes = tuple(to_absolute_path(path).rstrip("/") + "/" for path in exclude)
    listing, files_by_path = Listing(), dict[str, ListedFile]()
    # Sorted, so that the name of a file that two paths match does not depend on their order.
    for path in sorted(to_absolute_path(path).rstrip("/") for path in source.path):
        for listed_file in _list_path(source, path, excluded_prefixes, listing, known_formats):
            files_by_path.setdefault(listed_file.file.path, listed_file)
    listing.files = [files_by_path[path] for path in sorted(files_by_path)]
    return listing


def _list_path(
    source: Source,
    path: str,
    excluded_prefixes: tuple[str, ...],
    listing: Listing,
    known_formats: KnownFormats | None,
) -> list[ListedFile]:
    """Return the files at one path of `source`, and add its tables and notices to `listing`."""
    directories = open_directories(path)
    matches, is_archived = _expand_archives(directories, path, source, excluded_prefixes)
    is_file = [file.path for file in matches.files] == [path]
    if (
        (is_file or matches.root == path)
        and not is_archived
        and (table := list_table(directories, path, is_file))
    ):
        listing.tables.append(table.root)
        roots = (
            table.root.path if file.path.startswith(f"{table.root.path}/") else posixpath.dirname(file.path)
            for file in table.files
        )
        return [
            create_listed_file(file, "parquet", root) for file, root in zip(table.files, roots, strict=True)
        ]

    files, unknown_paths, archive_paths, document_paths = [], list[str](), list[str](), []
    bank_formats = detect_bank_formats(matches.files, source, known_formats)
    for file in matches.files:
        format_name = bank_formats.get(file.path) or get_format(file.path, source)
        if not format_name:
            (archive_paths if _is_archive(file) and not file.member else unknown_paths).append(file.path)
        elif format_name in DOCUMENT_READERS and source.reads_tables_only:
            document_paths.append(file.path)
        else:
            files.append(create_listed_file(file, format_name, matches.root))
    # A file that `path` names exactly is read even if it belongs to a lakehouse table.
    parquet_files = [item.file for item in files if item.format == "parquet" and item.file.path != path]
    reject_table_files(directories, [file.path for file in parquet_files if not file.member])
    skipped_groups = [
        (unknown_paths, "file", "of no known type (`format` in the source can name one)"),
        (archive_paths, "archive", "in a directory (list one in `path` to read it)"),
        (document_paths, "file", "without columns, in a source that names columns"),
        (matches.underscore_paths, "path", "with a leading `_` in the name (list one in `path` to read it)"),
    ]
    messages = [_describe_skipped(matches.root, *group) for group in skipped_groups if group[0]]
    if not files:
        raise NoFilesError(" ".join([f"No file to read for kind {source.kind!r} at {path}.", *messages]))
    listing.notices += [f"{normalize_path(path)}: {message}" for message in messages]
    return files


def _is_archive(file: FileStatus) -> bool:
    return file.path.lower().endswith(".zip")


def _expand_archives(
    directories: Directories, path: str, source: Source, excluded_prefixes: tuple[str, ...]
) -> tuple[GlobMatches, bool]:
    """Expand `path`, in which a segment that ends with `.zip` is entered as a directory; tell if one was.

    An archive that is merely in a matching directory stays closed: it is often a copy of the other files.
    """
    if not (segments := _ARCHIVE_PATH.fullmatch(path)) or source.format == "qti":
        return expand_path(directories, path, excluded_prefixes), False
    outer = expand_path(directories, segments["archive"], excluded_prefixes)
    banks = detect_bank_formats(filter(_is_archive, outer.files), source)
    archives = [file for file in outer.files if _is_archive(file) and file.path not in banks]
    if not archives or outer.root == segments["archive"]:
        return expand_path(directories, path, excluded_prefixes), False
    matches = GlobMatches(outer.root, [file for file in outer.files if file.path in banks])
    for archive in archives:
        members = ArchiveDirectories(archive)
        inner = expand_path(members, archive.path + (segments["member"] or ""), ())
        if roots := find_table_roots(members, [file.path for file in inner.files]):
            raise InputError(
                f"{min(roots)} is a lakehouse table, which cannot be read in an archive. Extract it."
            )
        matches.files += inner.files
        matches.underscore_paths += inner.underscore_paths
        if archive.path == segments["archive"]:
            matches.root = inner.root
    return matches, True


def disambiguate_listings(sources: Sequence[Source], listings: Sequence[Sequence[ListedFile]]) -> None:
    """Make the file names unique in `listings`, which has one entry for each of `sources`."""
    files_by_scope = defaultdict[str | int, list[ListedFile]](list)
    for index, (source, listing) in enumerate(zip(sources, listings, strict=True)):
        # Ids that are derived from file names must be unique across all sources of a kind.
        files_by_scope[index if source.id else source.kind] += listing
    for files in files_by_scope.values():
        _disambiguate_names(files)


def _disambiguate_names(files: Sequence[ListedFile]) -> None:
    """Extend the names that different files share: by the suffix within a directory, else by ancestors."""
    files_by_name = defaultdict(list)
    for listed_file in files:
        files_by_name[listed_file.name].append(listed_file)
    for name, group in files_by_name.items():
        if len(group) == 1:
            continue
        paths = {listed_file.file.path for listed_file in group}
        stems = {split_suffix(path)[0] for path in paths}
        depth = name.count("/") + 1
        while len({_get_last_segments(stem, depth) for stem in stems}) < len(stems):
            depth += 1
        for listed_file in group:
            path = (
                listed_file.file.path if len(stems) < len(paths) else split_suffix(listed_file.file.path)[0]
            )
            listed_file.name = normalize_path(_get_last_segments(path, depth))


def _get_last_segments(path: str, count: int) -> str:
    return "/".join(path.split("/")[-count:])


def to_absolute_path(path: str) -> str:
    """Return a URL unchanged, and make a local path or a file:// URL absolute."""
    path = unchain_url(path).removeprefix("file://")
    return path if is_remote(path) else os.path.abspath(path).replace(os.sep, "/")


def _describe_skipped(root: str, paths: list[str], noun: str, reason: str) -> str:
    names = [normalize_path(path[len(root) + 1 :]) for path in sorted(paths)[:_MAX_NAMES_SHOWN]]
    listing = ", ".join(names) + (", ..." if len(paths) > _MAX_NAMES_SHOWN else "")
    return f"Skipped {len(paths):,} {noun}{'' if len(paths) == 1 else 's'} {reason}: {listing}"
