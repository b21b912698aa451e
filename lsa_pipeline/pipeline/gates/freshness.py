"""The gate of a source's `max_age`. It runs before the build, since stale input is usually unchanged."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from lsa_pipeline.config import Config
from lsa_pipeline.errors import ConfigError, GateError
from lsa_pipeline.pipeline.progress import logger
from lsa_pipeline.sources import FileStatus, Shard, Source
from lsa_pipeline.sources.remote_files import is_remote, open_filesystem


def check_freshness(config: Config, shards: Sequence[object], *, override: bool) -> None:
    """Raise GateError if a source's newest file is older than its `max_age`. With `override`, only log it."""
    failures = list(_describe_stale_sources(config.sources, shards))
    message = "\n  ".join(["These sources are stale:", *failures])
    if failures and override:
        logger.warning("%s", message)
    elif failures:
        remedy = "Nothing was published. Check the export, or run again with --override-gates."
        raise GateError(f"{message}\n{remedy}", failures)


def _describe_stale_sources(sources: Sequence[Source], shards: Sequence[object]) -> Iterator[str]:
    for index, source in enumerate(sources):
        if not source.max_age:
            continue
        source_shards = [
            shard for shard in shards if isinstance(shard, Shard) and shard.source_index == index
        ]
        paths = dict.fromkeys(
            _get_stored_path(split.file) for shard in source_shards for split in shard.splits
        )
        ages = []
        # Each remote file costs a request, and the newest of several dated exports sorts last.
        for path in reversed(paths):
            ages.append(timedelta(seconds=round(time.time() - _read_modified_time(path))))
            if ages[-1] <= source.max_age:
                break
        else:
            actual = f"its newest file is {min(ages)} old" if ages else "it has no records"
            yield f"freshness of sources[{index}] ({source.kind}): {actual}, and max_age is {source.max_age}"


def _get_stored_path(file: FileStatus) -> str:
    return file.member.archive.path if file.member else file.path


def _read_modified_time(path: str) -> float:
    if not is_remote(path):
        return os.stat(path).st_mtime
    with open_filesystem(path) as filesystem, suppress(NotImplementedError):
        return filesystem.modified(path).timestamp()
    raise ConfigError(f"`max_age` needs a modification time, and {path.partition(':')[0]}:// reports none.")
