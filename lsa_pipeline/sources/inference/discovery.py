"""Finding the documents, exam banks and tables at a path or in a database."""

import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.directories import open_directories
from lsa_pipeline.sources.exams.detection import detect_bank_formats
from lsa_pipeline.sources.formats import EXAM_BANK_FORMATS
from lsa_pipeline.sources.globbing import expand_path
from lsa_pipeline.sources.inference import naming
from lsa_pipeline.sources.inference.sampling import TableSample, sample_file, sample_query
from lsa_pipeline.sources.lakehouse import find_table_roots
from lsa_pipeline.sources.limits import UnreadableFileError
from lsa_pipeline.sources.listing import ListedFile, NoFilesError, find_files, to_absolute_path
from lsa_pipeline.sources.remote_files import is_remote, validate_url
from lsa_pipeline.sources.spec import Source
from lsa_pipeline.sources.stream_planning import begin_transaction
from lsa_pipeline.sources.tabular.column_mapping import OPTION_NAME
from lsa_pipeline.text.normalization import normalize_name

_ABOUT_FILE_NAME = re.compile(
    r"(?:.*[ ._-])?read[ _-]?me(?:[ ._-].*)?|(?:licen[cs]e|copying)(?:[._-].*)?"
    r"|(?:source|notice|changelog|citation|contributing|authors|datasheet|data_?card|codebook)(?:\.\w+)?",
    re.IGNORECASE,
)
_SQLITE_SUFFIXES = ".db", ".sqlite", ".sqlite3"


@dataclass
class Inventory:
    """What `add_path` found. Each list of paths is the `path` setting of one source."""

    exclude: Sequence[str]
    document_paths: list[str] = field(default_factory=list)
    bank_paths: list[str] = field(default_factory=list)
    tables: list[TableSample] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add_path(self, path: str) -> None:
        """Add a path, URL or database URL. Raises InputError if it has no file of a known format."""
        if path.lower().endswith(_SQLITE_SUFFIXES) and os.path.isfile(path):
            path = f"sqlite:///{os.path.abspath(path)}"
        try:
            database = DatabaseUrl.parse(path)
        except ValueError:
            path = to_absolute_path(path).rstrip("/")
            self._add_files(validate_url(path) if is_remote(path) else path)
        else:
            self._add_database(database)

    def _add_database(self, database: DatabaseUrl) -> None:
        # The shell has expanded the variable of `lsa init "$HR_DATABASE"`, which the configuration needs.
        variable = next((name for name, value in os.environ.items() if value == database.template), None)
        setting = f"${{{variable}}}" if variable else str(database.with_base_directory(os.getcwd()))
        if not variable and str(database) != database.template:
            self.notices.append(f"The password of {database} is omitted. Set it in the variable PGPASSWORD.")
        with begin_transaction(database.resolve()) as transaction:
            for name in transaction.list_tables():
                query = "SELECT * FROM " + ".".join('"{}"'.format(part.replace('"', '""')) for part in name)
                settings = {"database": setting, "query": query}
                self.tables.append(
                    sample_query(database, settings, name[-1], transaction.list_columns(query))
                )

    def _add_files(self, path: str) -> None:
        containers = self._find_containers(path)
        try:
            listing = find_files(Source(kind="document", path=(path,)), [*self.exclude, *containers])
        except NoFilesError:
            if not containers:
                raise
        else:
            self.notices += listing.notices
            if not listing.tables:
                self._add_listing(path, listing.files, containers)
            elif listing.files and (sample := sample_file(listing.files[0])):
                sample.settings["path"], sample.name = [path], listing.tables[0].path
                self.tables.append(sample)
        for container in containers:
            try:
                self.add_path(container)
            except InputError as error:
                self.notices.append(str(error))

    def _find_containers(self, path: str) -> list[str]:
        """Return the tables, archives and databases below `path`, which a source must name exactly."""
        if re.search(r"\.zip(/|$)", path, re.IGNORECASE) and not os.path.isdir(path):
            return []
        directories, excluded = (
            open_directories(path),
            tuple(f"{to_absolute_path(item)}/" for item in self.exclude),
        )
        files = [file for file in expand_path(directories, path, excluded).files if file.path != path]
        roots = find_table_roots(directories, [file.path for file in files if file.path.endswith(".parquet")])
        if path in roots:
            return []
        archives = [file for file in files if file.path.lower().endswith(".zip")]
        banks = detect_bank_formats(archives, Source(kind="item", path=(path,)))
        containers = [
            *roots,
            *(
                file.path
                for file in files
                if file.path.lower().endswith(_SQLITE_SUFFIXES) and not is_remote(path)
            ),
        ]
        loose_files = {(posixpath.basename(file.path), file.size) for file in files}
        for archive in archives:
            with suppress(InputError):  # the listing reports an archive that is skipped
                members = find_files(Source(kind="document", path=(archive.path,)), ()).files
                is_extracted = all(
                    (posixpath.basename(item.file.path), item.file.size) in loose_files for item in members
                )
                containers += [] if archive.path in banks or is_extracted else [archive.path]
        return sorted(containers)

    def _add_listing(self, path: str, files: list[ListedFile], containers: list[str]) -> None:
        about_paths = _find_about_files(files)
        if about_paths:
            names = ", ".join(sorted(item.removeprefix(f"{path}/") for item in about_paths))
            self.notices.append(f"{path}: Skipped the files that describe the data: {names}")
        document_paths, bank_paths = set[str](), set[str]()
        samples, paths_by_schema = (
            dict[tuple[str, ...], TableSample](),
            defaultdict[tuple[str, ...], set[str]](set),
        )
        for item in (item for item in files if item.file.path not in about_paths):
            try:
                if item.format in EXAM_BANK_FORMATS:
                    bank_paths.add(item.file.path)
                elif sample := sample_file(item):
                    schema = (item.format, _get_subject(sample), *map(normalize_name, sample.columns))
                    samples.setdefault(schema, sample)
                    paths_by_schema[schema].add(item.file.path)
                else:
                    document_paths.add(item.file.path)
            except UnreadableFileError as error:
                self.notices.append(f"{item.file.path}: {error.reason}")
        all_paths = {*(item.file.path for item in files), *containers}
        self.document_paths += _select_paths(path, document_paths, all_paths)
        self.bank_paths += _select_paths(path, bank_paths, all_paths)
        for schema, sample in samples.items():
            paths = paths_by_schema[schema]
            is_partitioned = "=" in posixpath.basename(posixpath.dirname(min(paths)))
            sample.settings["path"] = (
                _select_paths(path, paths, all_paths) if len(paths) > 1 or is_partitioned else list(paths)
            )
            if is_partitioned:
                sample.name = re.sub(r"/[^/]*=.*", "", min(paths))
            self.tables.append(sample)


def _get_subject(sample: TableSample) -> str:
    """Separate `courses` from `vacancies` if their columns are equal, and do not say what the rows are."""
    has_subject = any(
        OPTION_NAME.fullmatch(normalize_name(name))
        or (naming.is_id_column(name) and naming.derive_entity(name))
        for name in sample.columns
    )
    return "" if has_subject else naming.find_plural_noun(posixpath.basename(sample.name)) or ""


def _find_about_files(files: list[ListedFile]) -> set[str]:
    """Return the data set's own README, license and the like. In a manual's subdirectory, it is text."""
    paths = {item.file.path for item in files}
    candidates = {
        item
        for item in paths
        if _ABOUT_FILE_NAME.fullmatch(posixpath.basename(item))
        and item.lower().endswith((".md", ".txt", ".html", ".pdf", ".docx"))
    }
    chapter_directories = {
        posixpath.dirname(item) for item in paths - candidates if item.lower().endswith(".md")
    }
    root = posixpath.commonpath(list(map(posixpath.dirname, paths))).replace(":/", "://")
    about_paths = {item for item in candidates if posixpath.dirname(item) not in chapter_directories - {root}}
    return set() if about_paths == paths else about_paths


def _select_paths(root: str, selected: set[str], all_paths: set[str]) -> list[str]:
    """Return few directories, patterns and files that match `selected`, and no other of `all_paths`."""
    if selected == all_paths:
        return [root]
    # The directories that also contain a path that is not selected.
    mixed_directories, mixed_patterns = set[str](), set(map(_get_suffix_pattern, all_paths - selected))
    for path in all_paths - selected:
        while (path := path.rpartition("/")[0]) and path not in mixed_directories:
            mixed_directories.add(path)
    paths_by_selector = defaultdict[str, list[str]](list)
    for path in selected:
        selector = path
        while (parent := selector.rpartition("/")[0]) not in mixed_directories and parent.startswith(
            f"{root}/"
        ):
            selector = parent
        pattern = _get_suffix_pattern(path)
        is_pattern_safe = selector == path and pattern not in mixed_patterns and not glob.has_magic(root)
        paths_by_selector[pattern if is_pattern_safe else selector].append(path)
    return sorted(
        paths[0] if len(paths) == 1 and selector == _get_suffix_pattern(paths[0]) else selector
        for selector, paths in paths_by_selector.items()
    )


def _get_suffix_pattern(path: str) -> str:
    return f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}"
