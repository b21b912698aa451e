"""A listing is complete or it fails, and it contains no uncommitted or deleted rows."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from werkzeug import Response

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.filesystem.s3_client import get_s3_filesystem
from lsa_pipeline.utils.arrow import serialize_parquet
from tests.support.servers import Moto
from tests.support.sources import plan_source, write_file

PARQUET = bytes(serialize_parquet(pa.table({"text": ["Some words"]})))
DOCUMENTS = ["top.md", "a/one.md", "a/deep/two.md", "b/three.md", "b/deep/four.md"]
TABLE_METADATA = [
    ("Delta Lake", "_delta_log/00000000000000000000.json"),
    ("Iceberg", "metadata/00001-9c12d441-03fe-4693-9a96-a0705ddf69c1.metadata.json"),
    ("Iceberg", "metadata/v2.gz.metadata.json"),
    ("Hudi", ".hoodie/hoodie.properties"),
]


def write_files(root, names):
    for name in names:
        content = PARQUET if name.endswith(".parquet") else b"Some words."
        if str(root).startswith("s3://"):
            get_s3_filesystem().pipe_file(f"{root}/{name}", content)
        else:
            write_file(Path(root, name), content)


def list_files(root, pattern, **settings):
    return [file.path.removeprefix(f"{root}/") for file in plan_source(f"{root}/{pattern}", **settings).files]


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("s3_bucket") + "/input"


def test_patterns_match_the_same_files_on_disk_and_on_s3(root):
    write_files(root, [*DOCUMENTS, "old [1]/five.md", "a/other.txt"])
    expected = {
        "*.md": ["top.md"],
        "?/*.md": ["a/one.md", "b/three.md"],
        "*/deep": ["a/deep/two.md", "b/deep/four.md"],
        "*/deep/t*": ["a/deep/two.md"],
        "*/one.md": ["a/one.md"],
        "**/**/t*.md": ["a/deep/two.md", "b/three.md", "top.md"],
        "[b]/**": ["b/deep/four.md", "b/three.md"],
        "a/": ["a/deep/two.md", "a/one.md", "a/other.txt"],
        "old [1]/*.md": ["old [1]/five.md"],
    }
    assert {pattern: list_files(root, pattern) for pattern in expected} == expected
    assert list_files(root, "**/f*.md", exclude=[f"{root}/b"]) == ["old [1]/five.md"]


@pytest.mark.parametrize(("table_format", "metadata"), TABLE_METADATA)
def test_the_parquet_files_of_a_table_are_refused_however_they_are_reached(root, table_format, metadata):
    data_file = "lake/jobs/data/year=2026/part-0.parquet"
    write_files(root, [f"lake/jobs/{metadata}", data_file, "lake/jobs/about.md", "lake/plain/p.parquet"])
    patterns = ["", "lake", "lake/jobs/data/year=2026", "**/*.parquet", "lake/j*/data/*/part-*"]
    for pattern in [*patterns, "lake/jobs/data/year=2026/*.parquet"]:
        with pytest.raises(InputError, match=f"{root}/lake/jobs is an? {table_format} table.*deleted"):
            plan_source(f"{root}/{pattern}")
    assert list_files(root, data_file) == [data_file]
    assert list_files(root, "lake/plain") == ["lake/plain/p.parquet"]
    assert list_files(root, "**/*.md") == ["lake/jobs/about.md"]


def test_a_symbolic_link_into_a_table_is_refused(tmp_path):
    write_files(tmp_path, ["jobs/_delta_log/0.json", "jobs/year=2026/part-0.parquet"])
    (tmp_path / "latest").symlink_to(tmp_path / "jobs" / "year=2026")
    with pytest.raises(InputError, match="jobs is a Delta Lake table"):
        plan_source(tmp_path / "latest")


def test_a_directory_named_metadata_is_not_an_iceberg_table(root):
    write_files(root, ["metadata/report.metadata.json", "data/p.parquet"])
    assert list_files(root, "data") == ["data/p.parquet"]


def test_spark_output_gives_the_files_of_an_arrow_dataset(root, tmp_path):
    names = ["part-0.parquet", "year=1/part-1.parquet", "_SUCCESS", "_metadata", ".part-0.parquet.crc"]
    names += ["_temporary/0/part-2.parquet", "year=1/_temporary/part-3.parquet", ".staging/part-4.parquet"]
    write_files(f"{root}/output", names)
    write_files(tmp_path / "copy", names)
    expected = [path.replace(f"{tmp_path}/copy", "output") for path in ds.dataset(tmp_path / "copy").files]
    for pattern in "output", "output/*", "output/**/*.parquet":
        assert list_files(root, pattern) == sorted(expected)
        [notice] = plan_source(f"{root}/{pattern}").notices
        assert notice.endswith(": _temporary, year=1/_temporary")


def test_names_with_an_underscore_are_reported_and_can_be_requested(root):
    write_files(root, ["a.md", "_intro.md", "_notes.txt", "site/_posts/b.md", "_temporary/c.md", ".d.md"])
    assert list_files(root, "*.md") == ["a.md"]
    [notice] = plan_source(f"{root}/*.md").notices
    assert notice.endswith("(list one in `path` to read it): _intro.md")
    assert list_files(root, "_*") == ["_intro.md", "_notes.txt"]
    assert list_files(root, "*/_posts/*.md") == list_files(root, "site/_posts") == ["site/_posts/b.md"]
    for name in "_intro.md", ".d.md", "_temporary/c.md":
        assert list_files(root, name) == [name]
    with pytest.raises(InputError, match=r"No file to read.*_posts"):
        plan_source(f"{root}/site")


@pytest.fixture
def server(tmp_path):
    with Moto(tmp_path) as server:
        yield server


@pytest.fixture
def bucket(server, monkeypatch):
    url = server.create_bucket(monkeypatch)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    write_files(f"{url}/input", DOCUMENTS)
    return url


def fail_listings(server, status, should_fail):
    """Serve one key per page. `should_fail` receives the query parameters of each listing."""
    code = {403: "AccessDenied", 500: "InternalError"}[status]

    def intercept(request, serve):
        if "list-type" not in request.args:
            return serve()
        if should_fail(request.args):
            return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)
        request.environ["QUERY_STRING"] += "&max-keys=1"
        return serve()

    server.intercept = intercept


@pytest.mark.parametrize(("status", "error_type"), [(403, InputError), (500, StoreError)])
@pytest.mark.parametrize("pattern", ["*/*.md", "*/deep/*.md", "*/three.md", "*", "?/**/*.md", "b"])
def test_a_prefix_that_cannot_be_listed_is_an_error(server, bucket, pattern, status, error_type):
    fail_listings(server, status, lambda query: query["prefix"].startswith("input/b/"))
    with pytest.raises(error_type, match=f"{bucket}/input/b"):
        plan_source(f"{bucket}/input/{pattern}")


@pytest.mark.parametrize("pattern", ["", "**/*.md", "*.md"])
def test_a_later_page_that_cannot_be_listed_is_an_error(server, bucket, pattern):
    write_files(f"{bucket}/input", ["second.md"])
    fail_listings(server, 500, lambda query: "continuation-token" in query)
    with pytest.raises(StoreError, match=f"{bucket}/input/"):
        plan_source(f"{bucket}/input/{pattern}")


def test_prefixes_that_are_not_needed_may_be_denied(server, bucket):
    write_files(f"{bucket}/input", ["_temporary/x.md", "a/deep/p.parquet"])
    fail_listings(server, 403, lambda query: query["prefix"].startswith(("input/b/", "input/_temporary/")))
    assert list_files(f"{bucket}/input", "[!b]*/*.md") == ["a/one.md"]
    fail_listings(server, 403, lambda query: not query["prefix"].startswith("input/a/"))
    assert list_files(f"{bucket}/input", "a") == ["a/deep/p.parquet", "a/deep/two.md", "a/one.md"]


def test_a_server_error_in_the_search_for_table_metadata_is_an_error(server, bucket):
    write_files(bucket, ["jobs/data/p.parquet"])
    fail_listings(server, 500, lambda query: "_delta_log" in query["prefix"])
    with pytest.raises(StoreError, match="jobs/_delta_log"):
        plan_source(f"{bucket}/jobs/data")


def test_directory_placeholders_are_not_listed_and_hide_no_files(bucket):
    for key in "input/", "input/a/", "input/empty/", "input/top.md/nested.md":
        get_s3_filesystem().call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key=key, Body=b"Text.")
    for pattern in "", "*", "**/*.md":
        assert list_files(f"{bucket}/input", pattern) == sorted([*DOCUMENTS, "top.md/nested.md"])


def test_a_tree_is_listed_without_a_request_for_each_directory(server, bucket):
    write_files(bucket, [f"output/day={day}/p.parquet" for day in range(20)])
    listings = []
    server.intercept = lambda request, serve: (listings.append("list-type" in request.args), serve())[1]
    assert len(plan_source(f"{bucket}/output").files) == 20
    assert sum(listings) <= 5


@pytest.mark.parametrize("pattern", ["", "*/*.md", "**/*.md", "mount/*.md", "mount", "m*"])
def test_a_broken_symbolic_link_that_may_match_is_an_error(tmp_path, pattern):
    write_files(tmp_path, DOCUMENTS)
    (tmp_path / "mount").symlink_to(tmp_path / "missing")
    with pytest.raises(InputError, match=f"{tmp_path}/mount is a broken symbolic link"):
        plan_source(tmp_path / pattern)


def test_cycles_and_broken_links_that_cannot_match_are_skipped(tmp_path):
    write_files(tmp_path, DOCUMENTS)
    (tmp_path / "a" / "parent").symlink_to(tmp_path)
    for name in ".#lock.md", "_mount":
        (tmp_path / name).symlink_to(tmp_path / "missing")
    assert list_files(tmp_path, "**/*.md") == sorted(DOCUMENTS)
    (tmp_path / "mount").symlink_to(tmp_path / "missing")
    assert list_files(tmp_path, "*.md") == ["top.md"]


# Root ignores permissions. It imports first, since the other user may be unable to read the installation.
LIST_UNPRIVILEGED = """
import json, os, sys
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources.listing import find_files
from lsa_pipeline.sources.spec import Source

root, *patterns = sys.argv[1:]
sources = {pattern: Source(kind="thing", path=f"{root}/{pattern}") for pattern in patterns}
if os.getuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
results = {}
for pattern, source in sources.items():
    try:
        results[pattern] = len(find_files(source, [f"{root}/a/work"]).files)
    except InputError as error:
        results[pattern] = str(error)
print(json.dumps(results))
"""


@pytest.mark.parametrize("mode", [0o000, 0o444], ids=["no permission", "no search permission"])
def test_an_unreadable_directory_is_an_error_only_if_it_may_match(mode):
    failing = ["", "*", "*/*.md", "**/*.md", "*/deep/*.md", "*/three.md", "b/deep/*.md", "b/deep/four.md"]
    file_counts = {"*.md": 1, "[a]/*.md": 1, "a/**/*.md": 2, "a": 2, "a/*/*.md": 1}
    skipped = ["a/_temporary", "a/.git", "a/lost+found", "a/work"]
    with tempfile.TemporaryDirectory() as root:  # only its owner can enter the parents of `tmp_path`
        write_files(root, [*DOCUMENTS, *(f"{name}/x.md" for name in skipped)])
        for path in [Path(root), *Path(root).rglob("*")]:
            path.chmod(0o755)
        for name in "b", *skipped:
            os.chmod(f"{root}/{name}", mode)
        command = [sys.executable, "-c", LIST_UNPRIVILEGED, root, *failing, *file_counts]
        results = json.loads(subprocess.check_output(command))
    for pattern in failing:
        assert results[pattern].startswith(f"{root}/b"), pattern
        assert results[pattern].endswith("cannot be read: Permission denied."), pattern
    assert {pattern: results[pattern] for pattern in file_counts} == file_counts
