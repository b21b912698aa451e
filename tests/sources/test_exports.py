import subprocess
import sys

from lsa_pipeline import sources


def test_every_exported_name_resolves():
    assert all(hasattr(sources, name) for name in sources.__all__)
    assert not hasattr(sources, "missing")


def test_importing_the_package_loads_no_library():
    code = "import sys, lsa_pipeline.sources; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pyarrow", "pydantic"}.isdisjoint(modules)
