"""Approximate neighbor tables, against a brute-force search."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, WorkerPlugin

from lsa_pipeline import open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.linalg import kmeans
from lsa_pipeline.linalg.top_k import cluster_join
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.stages.neighbors import stage, vector_partitions
from lsa_pipeline.pipeline.stages.neighbors.approximate import (
    assignment,
    blocks,
    broadcast_join,
    output,
    recall,
    shuffle_join,
)
from lsa_pipeline.store import Store
from tests.support.project import Project
from tests.support.synthetic_corpus import compute_brute_force_table, generate_topical_texts, read_table_rows

SOURCES = [{"kind": "doc", "path": "docs.csv"}, {"kind": "note", "path": "notes.csv"}]
UPDATE = {"update": True, "never_rebuild": True, "override_gates": True}


def create_settings(*pairs, top=10, recall=0.9, **settings):
    tables = [{"from": a, "to": b, "top": top, "approximate": True, "recall": recall} for a, b in pairs]
    sources = SOURCES[: 1 + any("note" in pair for pair in pairs)]
    return {"dimensions": 40, "sources": sources, "tables": tables, **settings}


def check_table(space, source, target, top=10):
    """Assert that the scores are exact and ordered, with ties by id. Return the recall, counting ties."""
    rows, expected = (
        read_table_rows(space, source, target),
        compute_brute_force_table(space, source, target, top),
    )
    vectors = {
        kind: dict(zip(space.ids(kind), space.vectors(kind).astype(float), strict=True))
        for kind in (source, target)
    }
    positions = {id: position for position, id in enumerate(space.ids(source))}
    assert rows == sorted(rows, key=lambda row: (positions[row[0]], -row[3], row[1]))
    assert [row[::2] for row in rows] == [row[::2] for row in expected]
    assert len({row[:2] for row in rows}) == len(rows)
    assert source != target or all(row[0] != row[1] for row in rows)
    cosines = [np.float32(min(1, vectors[source][row[0]] @ vectors[target][row[1]])) for row in rows]
    assert [row[3] for row in rows] == cosines
    kth_scores = {row[0]: row[3] for row in expected}
    return np.mean([row[3] >= kth_scores[row[0]] for row in rows])


@pytest.fixture
def small_limits(monkeypatch):
    """Give a few thousand rows many blocks, groups, waves, batches and cells."""
    for module, name, value in [
        (recall, "CLUSTER_SIZE", 30),
        (blocks, "MAX_BLOCK_ROWS", 400),
        (shuffle_join, "MAX_GROUP_ROWS", 400),
        (shuffle_join, "MIN_WAVE_ROWS", 1),
        (shuffle_join, "MAX_ROWS_WITHOUT_VECTORS", 1000),
        (shuffle, "MAX_BATCH_BYTES", 20_000),
        (broadcast_join, "MAX_BROADCAST_ROWS", 700),
        (kmeans, "MAX_FLAT_CENTROID_COUNT", 60),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def pair_counts(monkeypatch):
    """Record the number of pairs in each call of the kernel, including pairs with centroids."""
    counts, join_tiles = [], cluster_join.join_tiles

    def record(left, rows, right, columns, tiles, **options):
        counts.append(int((tiles[:, 1] - tiles[:, 0]) @ (tiles[:, 3] - tiles[:, 2])))
        join_tiles(left, rows, right, columns, tiles, **options)

    monkeypatch.setattr(cluster_join, "join_tiles", record)
    return counts


@pytest.mark.parametrize("target_recall", [pytest.param(0.8, marks=pytest.mark.kernels), 0.98])
def test_tables_between_any_kinds_reach_and_record_their_recall(project, small_limits, target_recall):
    texts = generate_topical_texts(2400, topics=1)
    copies = {f"{'zaé'[n % 3]}{n}": text for n, text in enumerate(list(texts.values())[:4] * 40)}
    project.write_documents({"unknown": "unheard"} | texts | copies)
    project.write_documents(generate_topical_texts(600, seed=1, topics=1) | {"d0-0": "unheard2"}, "notes.csv")
    pairs = [(source, target) for source in ("doc", "note") for target in ("doc", "note")]
    space = project.build_and_open(**create_settings(*pairs, recall=target_recall))
    for table in space.manifest.tables:
        actual_recall = check_table(space, table.source, table.target)
        assert target_recall <= actual_recall < target_recall + 0.12
        assert table.recall == pytest.approx(actual_recall, abs=0.025)
    assert not list(project.directory.glob("space.work/temporary-*"))


@pytest.mark.kernels
@pytest.mark.parametrize(("count", "top", "target_recall"), [(3, 20, 0.9), (900, 500, 0.9), (1500, 10, 1)])
def test_few_rows_many_neighbors_and_full_recall(project, count, top, target_recall):
    project.write_documents(generate_topical_texts(count, topics=1))
    project.write_documents({"unknown": "unheard"}, "notes.csv")
    pairs = ("doc", "doc"), ("doc", "note"), ("note", "doc"), ("note", "note")
    space = project.build_and_open(**create_settings(*pairs, top=top, recall=target_recall))
    assert check_table(space, "doc", "doc", top) >= target_recall
    assert [len(space.table(*pair)) for pair in pairs[1:]] == [0, 0, 0]


def test_clusters_grow_when_no_depth_reaches_the_recall(project, small_limits, monkeypatch):
    monkeypatch.setattr(recall, "_PROBE_DEPTHS", (2,))
    project.write_documents(generate_topical_texts(1500))
    space = project.build_and_open(**create_settings(("doc", "doc"), recall=0.99))
    assert check_table(space, "doc", "doc") >= 0.99


@pytest.mark.parametrize("are_equal", [True, False])
def test_duplicates_do_not_make_the_join_quadratic(project, monkeypatch, pair_counts, are_equal):
    """Two thirds of the rows are in one cluster. Unequal hashes stand for differences in the last bits."""
    monkeypatch.setattr(recall, "CLUSTER_SIZE", 30)
    if not are_equal:
        random = np.random.default_rng(0)
        monkeypatch.setattr(
            blocks, "hash_vectors", lambda rows: random.integers(2**63, size=len(rows), dtype="u8")
        )
    texts = generate_topical_texts(3000)
    project.write_documents(texts | {f"copy{n}": texts["d0-0"] for n in range(6000)})
    space = project.build_and_open(**create_settings(("doc", "doc")))
    assert sum(pair_counts) < 9000 * assignment.MAX_RELATIVE_CLUSTER_SIZE * 30 * 3 < 6000**2 / 2
    table = space.table("doc", "doc")
    assert len(table) == 9000 * 10
    assert table["score"].to_numpy()[-60_000:].min() > 0.999999
    assert space.manifest.tables[0].recall > 0.9


def test_no_task_loads_a_whole_kind(project, small_limits, monkeypatch):
    row_counts, load_vectors = [], vector_partitions.VectorFiles.load_vectors
    monkeypatch.setattr(
        vector_partitions.VectorFiles,
        "load_vectors",
        lambda files, rows: row_counts.append(len(set(rows))) or load_vectors(files, rows),
    )
    monkeypatch.delattr(vector_partitions, "load_id_index")
    project.write_documents(generate_topical_texts(3000))
    project.run_build(**create_settings(("doc", "doc")))
    assert 0 < max(row_counts) <= 400


def test_updates_patch_tables(project, small_limits, pair_counts, monkeypatch):
    texts, notes = generate_topical_texts(3000), generate_topical_texts(900, seed=1)
    texts |= {f"copy{n}": texts["d0-0"] for n in range(40)}
    pairs = ("doc", "doc"), ("note", "doc")
    project.write_documents(texts)
    project.write_documents(notes, "notes.csv")
    project.run_build(**create_settings(*pairs))
    build_pair_count, full_builds, compute_table = sum(pair_counts), [], stage.compute_approximate_table
    monkeypatch.setattr(
        stage,
        "compute_approximate_table",
        lambda *arguments: full_builds.append(1) or compute_table(*arguments),
    )
    for seed in range(2, 5):
        removed = {*list(texts)[seed::97], *(f"copy{n}" for n in range(8 * seed))}
        edits = dict(
            zip(list(texts)[seed + 5 :: 301], generate_topical_texts(20, seed=seed).values(), strict=False)
        )
        added = generate_topical_texts(15, seed=seed + 10)
        texts = added | {id: text for id, text in texts.items() if id not in removed} | edits
        notes = dict(reversed(list(notes.items())[5:])) | added
        project.write_documents(texts)
        project.write_documents(notes, "notes.csv")
        pair_counts.clear()
        space = project.build_and_open(UPDATE, **create_settings(*pairs))
        assert sum(pair_counts) < build_pair_count / 8
        for table in space.manifest.tables:
            actual_recall = check_table(space, table.source, table.target)
            assert actual_recall >= 0.9
            assert table.recall == pytest.approx(actual_recall, abs=0.025)
        actual = {row[:2] for row in read_table_rows(space, "doc", "doc")}
        expected = [row[:2] for row in compute_brute_force_table(space, "doc", "doc", 10) if row[1] in added]
        assert np.mean([pair in actual for pair in expected]) > 0.8
    assert not full_builds

    project.write_documents(texts | generate_topical_texts(1500, seed=9))
    assert check_table(project.build_and_open(UPDATE, **create_settings(*pairs)), "doc", "doc") >= 0.9
    assert len(full_builds) == 2


def test_rows_whose_clusters_an_update_empties_get_all_their_neighbors(project, small_limits, monkeypatch):
    texts, settings = generate_topical_texts(2000), create_settings(("doc", "doc"), recall=0.2)
    project.write_documents(texts)
    space = project.build_and_open(**settings)
    ids, vectors = list(space.ids("doc")), space.vectors("doc")
    removed = {ids[row] for row in np.argsort(-vectors @ vectors[0])[1:300]}
    project.write_documents({id: text for id, text in texts.items() if id not in removed})
    row_counts = []
    monkeypatch.delattr(stage, "compute_approximate_table")
    monkeypatch.setattr(
        output,
        "search_exactly",
        lambda join, rows, count: row_counts.append(len(rows)) or recall.search_exactly(join, rows, count),
    )
    assert check_table(project.build_and_open(UPDATE, **settings), "doc", "doc") >= 0.2
    assert 0 < sum(row_counts) < 100


def test_updates_after_a_rollback_and_an_erasure_keep_no_erased_id(project, small_limits):
    texts, settings = generate_topical_texts(600), create_settings(("doc", "doc"))
    texts["zzsecret"] = texts["d0-0"]

    def update_and_check(seed):
        project.write_documents(texts | generate_topical_texts(5, seed=seed))
        assert check_table(project.build_and_open(UPDATE, **settings), "doc", "doc") >= 0.89

    project.write_documents(texts)
    project.run_build(**settings)
    update_and_check(1)
    Store(project.store).rollback(1)
    update_and_check(2)
    assert b"zzsecret" in project.read_stored_bytes("space.work/table-*/*")
    erase_objects(project.make_config(**settings), "doc", "zzsecret")
    assert b"zzsecret" not in project.read_stored_bytes()
    update_and_check(3)
    assert b"zzsecret" not in project.read_stored_bytes()


def test_a_table_of_a_composed_kind_is_built_and_updated_on_s3(project, s3_bucket):
    source = SOURCES[0] | {"id": "id", "text": "text", "group_by": {"team": "team"}}
    settings = create_settings(("team", "doc"), sources=[source], store=f"{s3_bucket}/space")
    rows = [(*item, index // 3) for index, item in enumerate(generate_topical_texts(900).items())]
    for first_row, options in (3, {}), (0, UPDATE):
        project.write_csv("docs.csv", "id,text,team", rows[first_row:])
        project.run_build(options, **settings)
        assert check_table(open_space(settings["store"]), "team", "doc") >= 0.89


def test_the_result_on_a_cluster_with_killed_workers_equals_that_on_threads(tmp_path, dask_cluster):
    """The basis is built once, because its last bits depend on the executor."""
    kill_points = ["label_sample", "assign_block", "join_group", "write_block", "carry_block", "join_blocks"]
    for name in kill_points:
        (tmp_path / name).touch()

    class KillAtFirstCall(WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                description = f"{key} {self.worker.state.tasks[key].run_spec.args}"
                for name in kill_points:
                    if name in description:
                        try:
                            (tmp_path / name).unlink()
                        except FileNotFoundError:
                            return
                        os.kill(os.getpid(), signal.SIGKILL)

    with Client(dask_cluster, set_as_default=False) as client:
        client.register_plugin(KillAtFirstCall())
    tables, texts = [], generate_topical_texts(4000)
    for name, options in ("threads", {}), ("cluster", {"scheduler": dask_cluster}):
        project = Project(tmp_path / name)
        project.write_documents(texts)
        project.run_build(**create_settings())
        for added_count in 5, 20:
            project.write_documents(texts | generate_topical_texts(added_count, seed=1))
            space = project.build_and_open(UPDATE | options, **create_settings(("doc", "doc")))
            tables.append(read_table_rows(space, "doc", "doc"))
    assert not [name for name in kill_points if (tmp_path / name).exists()]
    assert tables[:2] == tables[2:]
