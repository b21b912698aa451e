"""A record of every run, which distinguishes a run with unchanged input from a stopped schedule."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import Directory, FileInfo
from lsa_pipeline.store.events import generate_token, get_utc_now
from lsa_pipeline.store.lease import is_in_future

RUN_DIRECTORY = "runs"
_RUN_NAME_PATTERN = re.compile(r"\d{8}T\d{12}-[0-9a-f]{12}\.json")
_TIMESTAMP_FORMAT = "%Y%m%dT%H%M%S%f"

logger = logging.getLogger(__name__)


class RunRecord(msgspec.Struct):
    """One run of a build. The field names are stored JSON keys, and keys of `lsa status --json`."""

    started: datetime
    finished: datetime | None = None
    # "published", "unchanged", "superseded" or "failed"; "unfinished" while it runs, or if it was killed
    outcome: str = "unfinished"
    version: int | None = None
    error: str | None = None  # only the exception's class, since its message can quote an id or a text

    def finish(self, outcome: str, version: int | None = None) -> None:
        self.outcome, self.version = outcome, version


@contextmanager
def record_run(root: Directory) -> Iterator[RunRecord]:
    """Write a run's record on entry, and rewrite it with the outcome on exit."""
    run = RunRecord(get_utc_now())
    name = f"{RUN_DIRECTORY}/{_get_next_timestamp(root, run.started)}-{generate_token()}.json"
    root.write(name, msgspec.json.encode(run))
    try:
        yield run
    except BaseException as error:
        run.outcome, run.error = "failed", type(error).__name__
        raise
    finally:
        run.finished = get_utc_now()
        try:
            root.write(name, msgspec.json.encode(run))
        except StoreError as error:  # must neither mask the run's own error nor fail a run that published
            logger.warning("The run's outcome was not recorded. %s", error)


def iter_recent_runs(root: Directory) -> Iterator[RunRecord]:
    """Yield the records from the newest to the oldest, reading each on demand."""
    directory = root.get_subdirectory(RUN_DIRECTORY)
    names = sorted(filter(_RUN_NAME_PATTERN.fullmatch, directory.list_names()), reverse=True)
    return directory.iter_json_records(names, RunRecord)


def list_run_files(root: Directory) -> list[FileInfo]:
    """List the files of the records, from the oldest to the newest."""
    return [
        file
        for file in root.list_files(RUN_DIRECTORY)
        if _RUN_NAME_PATTERN.fullmatch(file.name.removeprefix(f"{RUN_DIRECTORY}/"))
    ]


def find_misordered_run(root: Directory) -> RunRecord | None:
    """Return the record that was written last, if one with a future timestamp in its name sorts after it.

    Earlier releases named records by the wall clock alone, so only the modification time orders those.
    """
    files = list_run_files(root)
    if not files or files[-1].name <= f"{RUN_DIRECTORY}/{get_utc_now():{_TIMESTAMP_FORMAT}}":
        return None
    candidates = [(file.modified_time, file.name) for file in files if not is_in_future(file.modified_time)]
    _, name = max(candidates, default=(0, files[-1].name))
    return None if name == files[-1].name else next(root.iter_json_records([name], RunRecord), None)


def _get_next_timestamp(root: Directory, start_time: datetime) -> str:
    """Advance a hybrid logical clock: use `start_time`, unless an existing name sorts after it."""
    timestamp = start_time.strftime(_TIMESTAMP_FORMAT)
    later_names = root.get_subdirectory(RUN_DIRECTORY).list_names(start_after=timestamp)
    if last_name := max(filter(_RUN_NAME_PATTERN.fullmatch, later_names), default=None):
        digits = f"{int(last_name.partition('-')[0].replace('T', '')) + 1:020d}"
        return f"{digits[:8]}T{digits[8:]}"
    return timestamp
