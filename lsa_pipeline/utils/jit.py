"""The decorator of every Numba kernel, in place of `numba.njit(nogil=True, cache=True)`.

Numba's own cache raises at import if no directory is writable, and unpickles files from any directory
that is. This one uses only a directory that no other user can write, and is optional: without such a
directory, each process compiles the kernels that it calls.
"""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, config
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs


def compile_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile on the first call, and release the GIL. `options` are those of `numba.njit`."""

    def decorate(function: F) -> F:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        if find_cache_directory():
            with suppress(RuntimeError):  # no locator: the source is not a file, or the disk is full
                dispatcher._cache = _PrivateCache(function)  # as `Dispatcher.enable_caching` does
        return cast(F, dispatcher)

    return decorate


def compile_inline[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a helper that only kernels call, and that LLVM inlines. `options` are those of `numba.njit`."""
    inline_options: dict[str, Any] = {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return numba.njit(**inline_options, **options)


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of a kernel's argument.

    Arrays received over the network are read-only, and Numba compiles a separate specialization for each
    combination of read-only and writable arguments.
    """
    view = array.view()
    view.flags.writeable = False
    return view


@cache
def find_cache_directory() -> Path | None:
    """Return the first candidate directory that is private and writable, creating it if necessary."""
    name = f"lsa-kernels-{os.geteuid()}" if os.name == "posix" else "lsa-kernels"
    for parent in _list_cache_parents():
        with suppress(OSError):
            parent.mkdir(0o755, parents=True, exist_ok=True)
            directory = parent.resolve() / name
            directory.mkdir(0o700, exist_ok=True)
            if _is_private(directory):
                tempfile.TemporaryFile(dir=directory).close()
                return directory
    return None


def _list_cache_parents() -> Iterator[Path]:
    """Yield Numba's cache locations in Numba's order, then the temporary directory."""
    if configured := getattr(config, "CACHE_DIR", ""):
        yield Path(configured)
    yield Path(__file__).parent / "__pycache__"
    user_cache = Path(AppDirs(appname="numba", appauthor=False).user_cache_dir)
    if user_cache.is_absolute():  # "~" stays unexpanded for a user without a home directory
        yield user_cache
    with suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir())


def _is_private(directory: Path) -> bool:
    """Check that only this user and root can write in `directory`, or rename it or an ancestor."""
    if os.name != "posix":  # mode bits do not describe Windows ACLs
        return True
    status, user_id = directory.lstat(), os.geteuid()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != user_id or status.st_mode & 0o077:
        return False
    return all(
        ancestor.st_uid in (0, user_id) and (not ancestor.st_mode & 0o022 or ancestor.st_mode & stat.S_ISVTX)
        for ancestor in map(os.lstat, directory.parents)
    )


class _PrivateLocator(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        return os.path.join(str(find_cache_directory()), self.get_suitable_cache_subpath(self._py_file))


class _PrivateCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_PrivateLocator]  # noqa: RUF012


class _PrivateCache(caching.FunctionCache):
    """Checks the directory at each use: a temporary one can be deleted and recreated while a server runs."""

    _impl_class = _PrivateCacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            if _is_private(Path(self.cache_path).parent):
                # The base class first imports all of Numba's implementations, which only compiling needs.
                rtsys.initialize(target_context)
                return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            if _is_private(Path(self.cache_path).parent):
                super().save_overload(sig, data)
