"""Each version lists the ids that were added, changed and removed, and no list has an erased id."""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsa_pipeline.api import erase_objects
from lsa_pipeline.errors import NotFoundError
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.stages import list_changes
from lsa_pipeline.store import Store, record_hashes
from lsa_pipeline.store.changes import KindChanges, read_changes
from lsa_pipeline.store.manifest import decode_manifest
from lsa_pipeline.store.record_hashes import hash_columns
from tests.support.nightly_corpus import generate_texts

TEXTS = generate_texts(0)
NO_CHANGES = KindChanges([], [], [])
STAFF = {
    "dimensions": 4,
    "sources": [
        {"kind": "doc", "path": "docs.csv", "id": "id", "text": "text"},
        {"kind": "person", "path": "staff.csv", "id": "id", "parts": "doc", "part_id": "doc"}
        | {"weight": "hours", "keep": "unit"},
    ],
}


def build_texts(project, texts, *removed_ids, **settings):
    project.write_documents({id: text for id, text in texts.items() if id not in removed_ids})
    return project.run_build(dimensions=4, **settings)


def list_stored_ids(project):
    paths = project.store.glob("builds/*/changes/**/*.parquet")
    return {id for path in paths for id in pq.read_table(path)["id"].to_pylist()}


def collect_old_versions(project, keep):
    Store(project.store).collect_garbage(keep=keep, grace=timedelta(), delete=True)


@pytest.mark.parametrize("partition_rows", [100, 10_000])
def test_lists_are_exact_after_reordering_and_outlast_the_earlier_version(
    project, monkeypatch, partition_rows
):
    monkeypatch.setattr(shuffle, "MAX_PARTITION_ROWS", partition_rows)
    build_texts(project, TEXTS, shard_size=5000)
    assert read_changes(project.store).kinds == {"doc": KindChanges(sorted(TEXTS), [], [])}
    texts = dict(reversed(TEXTS.items())) | {
        "d7": TEXTS["d8"],
        "d8": TEXTS["d7"],
        "new": "w1x1",
        "Zoë": "w2x2",
    }
    build_texts(project, texts, "d3", "d399", shard_size=7000)
    changes = read_changes(project.store)
    assert (changes.since, changes.version) == (1, 2)
    assert changes.kinds == {"doc": KindChanges(["Zoë", "new"], ["d7", "d8"], ["d3", "d399"])}
    collect_old_versions(project, keep=1)  # no id may outlive its object
    assert read_changes(project.store).kinds == {"doc": KindChanges(["Zoë", "new"], ["d7", "d8"], None)}
    assert changes.to_arrow().to_pylist()[-1] == {"kind": "doc", "id": "d399", "change": "removed"}


def test_identical_blocks_are_not_read(project, monkeypatch):
    build_texts(project, TEXTS, shard_size=5000)
    hash_records, blocks = list_changes.hash_records, []
    monkeypatch.setattr(
        list_changes, "hash_records", lambda *call: blocks.append(call) or hash_records(*call)
    )
    summary = build_texts(project, TEXTS | {"new": "w1x1"}, shard_size=5000)
    assert len(blocks) <= 3 < len(summary.manifest.kinds["doc"].objects)
    assert read_changes(project.store).kinds["doc"] == KindChanges(["new"], [], [])


@pytest.mark.parametrize("options", [None, {"update": True}])
def test_texts_are_only_decoded_without_the_cached_hashes(project, monkeypatch, options):
    def count_decoded_texts(edited_id):
        project.write_documents(TEXTS | {edited_id: "w1x1"})
        decoded_counts.clear()
        project.run_build(options, dimensions=4)
        return sum(decoded_counts), read_changes(project.store).kinds["doc"]

    build_texts(project, TEXTS)
    hash_texts, decoded_counts = record_hashes.hash_texts, []
    monkeypatch.setattr(
        record_hashes, "hash_texts", lambda texts: decoded_counts.append(len(texts)) or hash_texts(texts)
    )
    assert count_decoded_texts("d1") == (0, KindChanges([], ["d1"], []))
    for path in project.store.with_suffix(".work").glob("count-*/*"):
        path.write_bytes(path.read_bytes()[::-1])
    assert count_decoded_texts("d2") == (len(TEXTS), KindChanges([], ["d1", "d2"], []))


def test_parts_weights_and_kept_columns_are_changes_but_their_order_is_not(project):
    def build_staff(rows):
        project.write_csv("staff.csv", "id,doc,hours,unit", rows)
        project.run_build(**STAFF)

    project.write_documents(TEXTS)
    rows = {(f"p{index}", doc): [hours, "A"] for index in range(6) for doc, hours in (("d1", 1), ("d2", 2))}
    build_staff([*key, *values] for key, values in rows.items())
    rows["p0", "d1"], rows["p0", "d2"] = rows["p0", "d2"], rows["p0", "d1"]
    rows["p1", "d3"] = rows.pop(("p1", "d2"))
    rows["p2", "d1"][1] = rows["p2", "d2"][1] = "B"
    build_staff([*key, *values] for key, values in reversed(rows.items()))
    assert read_changes(project.store).kinds == {
        "doc": NO_CHANGES,
        "person": KindChanges([], ["p0", "p1", "p2"], []),
    }
    project.run_build({"override_gates": True}, dimensions=4)
    assert read_changes(project.store).kinds["person"].removed == [f"p{index}" for index in range(6)]


def test_every_type_of_kept_column_is_hashed():
    values = [1, 2], [0.5, float("nan")], [True, False], [date(2020, 1, 1), date(2021, 1, 1)], ["", "a"]
    values += [["a"], ["a", "b"]], [{"a": 1}, {"a": 2}], [b"\xff", b"\xfe"], [timedelta(1), timedelta(2)]
    for first, second in values:
        hashes = hash_columns(pa.table({"value": [first, second, first, None]}), ["value"])
        assert hashes[0] == hashes[2]
        assert len(set(hashes)) == 3


def test_rollback_lists_its_own_changes(project):
    build_texts(project, TEXTS, "d1")
    build_texts(project, TEXTS, "d2")
    build_texts(project, TEXTS | {"d5": "w1x1"}, "d3")
    Store(project.store).rollback(2)
    assert read_changes(project.store).kinds["doc"] == KindChanges(["d3"], ["d5"], ["d2"])
    assert read_changes(project.store, since=1).kinds["doc"] == KindChanges(["d1"], [], ["d2"])
    collect_old_versions(project, keep=1)
    with pytest.raises(NotFoundError, match=r"Version 3 .* was collected"):
        read_changes(project.store)


def test_erasure_reaches_the_list_of_a_retained_version(project):
    build_texts(project, TEXTS)
    build_texts(project, TEXTS, "d1")
    Store(project.store).tag("audit")
    build_texts(project, TEXTS, "d1", "d2")
    collect_old_versions(project, keep=3)
    assert list_stored_ids(project) == {"d1", "d2"}
    erase_objects(project.make_config(dimensions=4), "doc", "d1")
    assert list_stored_ids(project) == {"d2"}
    assert read_changes(project.store, "audit").kinds["doc"].removed is None
    assert read_changes(project.store, 3).kinds["doc"].removed == ["d2"]
    assert [version.verify_files() for version in Store(project.store).list_versions()] == [[]] * 3


def test_erasure_withholds_its_removals_also_if_a_build_completes_it(project):
    build_texts(project, TEXTS)
    erase_objects(project.make_config(dimensions=4), "doc", "d1")
    assert read_changes(project.store).kinds["doc"] == KindChanges([], [], None)
    build_texts(project, TEXTS, "d2")
    assert read_changes(project.store).kinds["doc"] == KindChanges([], [], ["d2"])
    store = Store(project.store)
    store.add_tombstones(store.compute_tombstone("doc", "d3"))
    build_texts(project, TEXTS, "d2")
    assert read_changes(project.store).kinds["doc"] == KindChanges([], [], None)
    assert list_stored_ids(project) == {"d2"}


def test_collection_deletes_the_lists_that_an_earlier_release_left(project, monkeypatch):
    for removed_id in "d1", "d2", "d3":
        build_texts(project, TEXTS, removed_id)
    with monkeypatch.context() as patch:
        patch.setattr(
            "lsa_pipeline.store.garbage_collection.decode_manifest",
            lambda data, location: decode_manifest(data.replace(b'"changes":{', b'"unknown":{'), location),
        )
        collect_old_versions(project, keep=1)
    assert list_stored_ids(project) == {"d1", "d2"}
    collect_old_versions(project, keep=1)
    assert list_stored_ids(project) == {"d2"}
