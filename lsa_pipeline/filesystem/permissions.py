"""The permission modes of local stores and cache directories. The umask applies to each mode."""

import logging
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger(__name__)

CACHE_SUFFIX = ".work"
# The names that builds write at the top level of a cache directory.
_CACHE_ENTRY_PATTERN = re.compile(r"[a-z]+-[0-9a-f]{32}|lsa-rejects\.csv")


class PermissionModes(NamedTuple):
    root: int  # used only if the root directory does not exist yet
    directory: int
    file: int


# The root alone controls access, so readers of an existing store can also read its new versions.
STORE_MODES = PermissionModes(root=0o770, directory=0o777, file=0o666)
# The group bits take effect only in a root that the operator created, for workers with another user id.
CACHE_MODES = PermissionModes(root=0o700, directory=0o770, file=0o660)


def restrict_cache_permissions(root: Path) -> None:
    """Clear the permission bits for other users, which earlier releases left set on cache entries."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            exposed_modes, status = _find_exposed_entries(root), root.lstat()
            # Those releases created STORE.work with the same owner and mode as its subdirectories.
            if (
                root.suffix == CACHE_SUFFIX
                and root.with_suffix("").is_dir()
                and status.st_uid == os.geteuid()
                and status.st_mode in exposed_modes.values()
            ):
                root.chmod(CACHE_MODES.root)
            for path, mode in exposed_modes.items():
                with suppress(FileNotFoundError):
                    path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)
    except OSError as error:
        logger.warning("Cannot restrict the permissions of the cache directory %s: %s", root, error)


def _find_exposed_entries(root: Path) -> dict[Path, int]:
    """Return the `st_mode` of each top-level cache entry that other users can access."""
    exposed_modes = {}
    for path in root.iterdir():
        with suppress(FileNotFoundError):  # pruned by a concurrent build
            mode = path.lstat().st_mode
            if _CACHE_ENTRY_PATTERN.fullmatch(path.name) and mode & stat.S_IRWXO and not stat.S_ISLNK(mode):
                exposed_modes[path] = mode
    return exposed_modes
