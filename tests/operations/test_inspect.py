"""The commands that inspect a store: status, diff and report."""

import json
from html.parser import HTMLParser

import pytest

from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.diff import compare_versions
from lsa_pipeline.config import parse_config
from lsa_pipeline.store import Store, lease
from tests.support.small_corpus import SOURCE, build_reference_space, write_project
from tests.support.store_commands import run_lsa, run_lsa_json


def get_state(store, *options):
    result = run_lsa("status", store, "--json", *options)
    state = json.loads(result.stdout)["state"]
    assert result.exit_code == (state != "ok")
    return state


def test_status_distinguishes_unchanged_stale_and_failing(tmp_path):
    config, store = write_project(tmp_path), tmp_path / "space"
    assert run_lsa("status", store).exit_code == 1
    for _ in range(2):
        build_space(config)
    assert [run["outcome"] for run in run_lsa_json("status", store)["runs"]] == ["unchanged", "published"]
    assert get_state(store, "--max-age", "1h") == "ok"
    assert get_state(store, "--max-age", "1ms") == "stale"
    (tmp_path / "docs.csv").unlink()
    assert run_lsa("build", config).exit_code == 1
    assert get_state(store, "--max-age", "1h") == "failing"
    assert "failed: InputError" in run_lsa("status", store).stdout


def test_status_distinguishes_a_running_build_from_a_killed_one(tmp_path, monkeypatch):
    store = Store(tmp_path)
    with store.record_run(), store.begin_transaction():
        assert get_state(tmp_path) == "ok"
        monkeypatch.setattr(lease, "LEASE_SECONDS", -1)
        assert get_state(tmp_path) == "failing"
        assert "was killed" in run_lsa("status", tmp_path).stderr


@pytest.fixture(scope="module")
def two_version_store(tmp_path_factory):
    """d0 is removed, d1 is rewritten as d2 but stays in its topic, and two documents add a new term."""
    directory = tmp_path_factory.mktemp("versions")
    build_reference_space(directory)
    header, _, _, d2_line, *other_lines = (directory / "docs.csv").read_text().splitlines()
    added = [f"new{index},topic3,zeppelins t3w1 t3w2" for index in range(2)]
    rewritten = d2_line.replace("d2,topic2", "d1,topic1")
    (directory / "docs.csv").write_text("\n".join([header, rewritten, d2_line, *other_lines, *added]))
    build_space(directory / "space.yaml")
    return directory / "space"


def test_diff_finds_exactly_the_changes_made(two_version_store):
    diff = run_lsa_json("diff", two_version_store)
    docs, topics = diff["kinds"]["doc"], diff["kinds"]["topic"]
    assert (diff["old"], diff["new"], diff["same_basis"], diff["settings"]) == (1, 2, False, [])
    assert (docs["added"], docs["removed"], docs["changed"]) == (["new0", "new1"], ["d0"], ["d1"])
    assert topics["changed"] == ["topic0", "topic3"]
    assert (diff["terms_added"], diff["terms_removed"]) == (["zeppelins"], [])
    top_mover = docs["moved"][0]
    assert (top_mover["id"], top_mover["kept"], top_mover["gained"][0]) == ("d1", 0, "d2")
    assert "1 terms added: zeppelins" in run_lsa("diff", two_version_store, 1, 2).stdout


def test_a_version_does_not_differ_from_itself(two_version_store):
    diff = compare_versions(open_space(two_version_store), open_space(two_version_store), sample=50)
    docs = diff.kinds["doc"]
    assert (diff.same_basis, docs.compared, docs.neighbours_kept) == (True, 50, 1)
    assert docs.changed == docs.moved == diff.kinds["topic"].changed == []


def test_diff_reports_column_changes_separately_and_reports_a_removed_kind(tmp_path):
    source = {"kind": "doc", "path": "docs.csv", "id": "id", "text": "text", "keep": "topic"}
    old = build_reference_space(tmp_path, sources=[SOURCE | source])
    config = write_project(tmp_path, sources=[source])
    (tmp_path / "docs.csv").write_text((tmp_path / "docs.csv").read_text().replace("d5,topic5", "d5,other"))
    assert run_lsa("build", config, "--override-gates").exit_code == 0
    diff = compare_versions(old, open_space(tmp_path / "space"))
    assert (diff.kinds["doc"].changed, diff.kinds["doc"].columns_changed) == ([], {"topic": ["d5"]})
    assert (len(diff.kinds["topic"].removed), diff.kinds["topic"].neighbours_kept) == (8, None)
    assert diff.settings == ["sources"]


def test_diff_from_onet_29_0_to_30_2(shared_data, tmp_path):
    def build_release(path):
        tasks = {"kind": "task", "path": path, "id": "Task ID", "text": "Task"}
        occupations = {"kind": "occupation", "path": path, "id": "O*NET-SOC Code"}
        sources = [tasks, occupations | {"parts": "task", "part_id": "Task ID"}]
        summary = build_space(
            parse_config({"store": str(tmp_path / "onet"), "sources": sources}, shared_data)
        )
        return open_space(summary.store)

    old = build_release("onet/db_29_0_excel/Task Statements.xlsx")
    new_path = shared_data / "onet/db_30_2_text/Task Statements.txt"
    diff = compare_versions(old, build_release(str(new_path)))

    old_texts = dict(zip(old.ids("task"), old.objects("task")["text"].to_pylist(), strict=True))
    new_texts = dict(line.split("\t")[1:3] for line in new_path.read_text("utf-8").splitlines()[1:])
    tasks = diff.kinds["task"]
    assert (set(tasks.added), set(tasks.removed)) == (
        new_texts.keys() - old_texts.keys(),
        old_texts.keys() - new_texts.keys(),
    )
    assert (
        set(tasks.changed)
        == {id for id in old_texts.keys() & new_texts.keys() if old_texts[id] != new_texts[id]}
        != set()
    )
    assert 0.9 < diff.kinds["occupation"].neighbours_kept < 1


def test_the_report_is_self_contained_and_escapes_user_text(tmp_path):
    markup = "<script>alert(1)</script>"
    config = write_project(tmp_path, gates={"expect": [{"kind": "doc", "id": "d0", "near": markup}]})
    assert run_lsa("build", config, "--override-gates").exit_code == 0
    page = tmp_path / "report.html"
    assert run_lsa_json("report", tmp_path / "space", "-o", page) == {"version": 1, "report": str(page)}

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(page.read_text("utf-8"))
    links = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert [link.partition(",")[0] for link in links] == ["data:image/png;base64"] * 2
    assert "script" not in dict(tags)
    assert {f"doc {markup} is near doc d0", "overridden", "svd", "dropped", "400"} <= set(texts)
