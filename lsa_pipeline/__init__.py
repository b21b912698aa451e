"""Build, publish and query Latent Semantic Analysis spaces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsa_pipeline.errors import LsaError

if TYPE_CHECKING:
    from lsa_pipeline.api import build_space
    from lsa_pipeline.apps.grading import grade
    from lsa_pipeline.apps.structure import harmony
    from lsa_pipeline.config import load_config
    from lsa_pipeline.space import Space, open_space

__version__ = "0.1.0"
__all__ = ["LsaError", "Space", "__version__", "build_space", "grade", "harmony", "load_config", "open_space"]

# Each module is imported on first access, so that a command loads only the packages that it uses.
_MODULE_BY_EXPORT = {
    "Space": "space",
    "build_space": "api",
    "grade": "apps.grading",
    "harmony": "apps.structure",
    "load_config": "config",
    "open_space": "space",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)
