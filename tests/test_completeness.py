"""The plugin that makes CI fail on a skip or an uncollected test file."""

import pytest

from tests.conftest import ROOT

PASSING = "def test_passes(): pass"


@pytest.fixture(params=[(), ("-p", "xdist", "-n", "1")], ids=["serial", "xdist"])
def run_pytest(request, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeini("[pytest]\ntestpaths = suite")
    pytester.makepyfile(completeness=(ROOT / "tests" / "support" / "completeness.py").read_text())
    pytester.makepyfile(**{"suite/test_passing": PASSING})
    return lambda *arguments: pytester.runpytest_subprocess(*request.param, *arguments)


def test_deselected_and_xfailed_tests_are_allowed(pytester, run_pytest):
    xfailing = "import pytest\n@pytest.mark.xfail\ndef test_fails(): assert False"
    pytester.makepyfile(**{"suite/test_xfailing": xfailing, "suite/test_unselected": PASSING})
    result = run_pytest("-p", "completeness", "-k", "not unselected")
    result.assert_outcomes(passed=1, xfailed=1)
    assert result.ret == 0


def test_a_skip_at_run_time_fails(pytester, run_pytest):
    source = """
        import pytest
        @pytest.fixture
        def model(): pytest.skip("no model")
        def test_fixture(model): pass
        @pytest.mark.skipif(True, reason="no tool")
        def test_marker(): pass
        def test_call(): pytest.skip("no data")
    """
    pytester.makepyfile(**{"suite/test_skipping": source})
    result = run_pytest("-p", "completeness")
    result.assert_outcomes(passed=1, failed=1, errors=2)
    result.stdout.fnmatch_lines_random(["*no model*", "*no tool*", "*no data*"])
    assert result.ret != 0


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("suite/build/test_ignored", PASSING, "No test was collected from suite/build/test_ignored.py."),
        ("suite/test_empty", "def tset_typo(): pass", "No test was collected from suite/test_empty.py."),
        ("suite/test_import", "import pytest\npytest.importorskip('absent')", "Skips are not*absent*"),
    ],
    ids=["ignored directory", "no tests", "skipped module"],
)
def test_an_uncollected_file_fails(pytester, run_pytest, name, source, message):
    pytester.makepyfile(**{name: source})
    result = run_pytest("-p", "completeness")
    result.stdout.fnmatch_lines([message])
    assert result.ret != 0
