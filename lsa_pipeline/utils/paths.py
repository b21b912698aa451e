"""Per-user paths."""

import os
from pathlib import Path


def get_user_cache_directory() -> Path:
    """Return this package's directory under $LSA_CACHE_DIR, $XDG_CACHE_HOME or ~/.cache."""
    parent = Path(os.environ.get("LSA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.path.expanduser(parent / "lsa-pipeline")).absolute()
