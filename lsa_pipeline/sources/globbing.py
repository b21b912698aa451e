"""Expanding a source's path into files. Only directories that the pattern can match are listed."""

import glob
import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from lsa_pipeline.sources.directories import Directories
from lsa_pipeline.sources.input_files import FileStatus

# Hidden files, Office lock files, and the metadata of operating systems and of Spark: skipped without notice.
_METADATA_NAME = re.compile(
    r"\.|~\$|_(?:started|committed)_(?:vacuum)?\d+\Z"
    r"|(?:Thumbs\.db|desktop\.ini|__MACOSX|lost\+found|_SUCCESS|_metadata|_common_metadata)\Z"
)


@dataclass
class GlobMatches:
    root: str  # the directory that the files' names are relative to
    files: list[FileStatus] = field(default_factory=list)
    underscore_paths: list[str] = field(default_factory=list)  # skipped, as Arrow's datasets skip them


def expand_path(directories: Directories, path: str, excluded_prefixes: tuple[str, ...]) -> GlobMatches:
    """List the files at `path`, a file, directory or glob. A matching directory is listed recursively.

    The part of `path` that exists is literal, so a directory named `exports [old]` is not a pattern.
    `excluded_prefixes` contains directories that are never listed, each with a trailing slash.
    """
    root, file = directories.find_root(path)
    if file:
        return GlobMatches(posixpath.dirname(root).rstrip("/"), [file])
    traversal = _Traversal(
        directories, [*path[len(root) :].split("/")[1:], "**"], excluded_prefixes, GlobMatches(root)
    )
    traversal.visit_directory(root, traversal.get_reachable_indices(0), ())
    return traversal.matches


@dataclass
class _Traversal:
    """Its state in a directory is the set of indices of the `segments` that an entry may match."""

    directories: Directories
    segments: list[str]  # the last is `**`, and a file matches if it reaches that index
    excluded_prefixes: tuple[str, ...]
    matches: GlobMatches

    def get_reachable_indices(self, index: int) -> set[int]:
        """Return `index` and the indices after any `**` there, which also matches zero directories."""
        is_optional = self.segments[index] == "**" and index + 1 < len(self.segments)
        return {index} | (self.get_reachable_indices(index + 1) if is_optional else set())

    def visit_directory(self, directory: str, indices: set[int], ancestors: tuple[str, ...]) -> None:
        real_path = self.directories.resolve_links(directory)
        if real_path in ancestors or self._is_excluded(real_path) or self._is_excluded(directory):
            return
        for name in sorted(self._list_candidates(directory, indices)):
            path = f"{directory}/{name}"
            next_indices = self._match_name(name, path, indices)
            if not next_indices or self._is_excluded(path):
                continue
            file = self.directories.get_file(path)
            if file and len(self.segments) - 1 in next_indices:
                self.matches.files.append(file)
            if file is None or (file.etag and self.directories.is_directory(path)):  # on S3 it can be both
                self.visit_directory(path, next_indices, (*ancestors, real_path))

    def _is_excluded(self, path: str) -> bool:
        return f"{path}/".startswith(self.excluded_prefixes)

    def _list_candidates(self, directory: str, indices: set[int]) -> list[str]:
        if any(self.segments[index] == "**" for index in indices):
            return self.directories.list_names(directory, recursive=True)
        [index] = indices
        segment = self.segments[index]
        if not glob.has_magic(segment):
            return [segment] if self.directories.exists(f"{directory}/{segment}") else []
        # Below the root a complete listing is requested, which the search for table metadata can reuse.
        prefix = re.split(r"[*?\[]", segment)[0] if index == 0 else ""
        return self.directories.list_names(directory, prefix)

    def _match_name(self, name: str, path: str, indices: set[int]) -> set[int]:
        """Return the state after `name`; empty if it does not match or is skipped."""
        next_indices, skipped_indices = set[int](), set[int]()
        for index in indices:
            segment = self.segments[index]
            if not fnmatchcase(name, segment) or (name != segment and _METADATA_NAME.match(name)):
                continue
            # `_*.md` requests such names, but Spark's uncommitted output must be named exactly.
            is_requested = name == segment or (segment.startswith("_") and name != "_temporary")
            target = skipped_indices if name.startswith("_") and not is_requested else next_indices
            target |= self.get_reachable_indices(index if segment == "**" else index + 1)
        if skipped_indices and not next_indices and self._can_contain_input(path, skipped_indices):
            self.matches.underscore_paths.append(path)
        return next_indices

    def _can_contain_input(self, path: str, indices: set[int]) -> bool:
        is_match = len(self.segments) - 1 in indices
        return not self._is_excluded(path) and (is_match or self.directories.is_directory(path))
