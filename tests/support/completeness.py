"""A pytest plugin that fails a run if a test skips or a test file is not collected.

Both are reported as ordinary failures, which pytest-xdist forwards from its workers.
LSA_CI_WITHOUT_DATA allows the tests on real data sets to skip, since a hosted runner does not have them.
"""

import os

import pytest

MISSING_DATA_REASON = "the real data sets are not in ../shared/data"


def fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if os.environ.get("LSA_CI_WITHOUT_DATA") and reason.endswith(MISSING_DATA_REASON):
            return report
        report.outcome, report.longrepr = "failed", f"Skips are not allowed in this run. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Runs before `-m` and `-k` deselect items."""
    expected = {
        path.resolve()
        for argument in config.args
        for pattern in config.getini("python_files")
        for path in (config.invocation_params.dir / argument).rglob(pattern)
    }
    for path in sorted(expected - {item.path.resolve() for item in items}):
        name = path.relative_to(config.rootpath.resolve()).as_posix()
        report = pytest.CollectReport(name, "failed", f"No test was collected from {name}.", [])
        config.hook.pytest_collectreport(report=report)
    return (yield)
