"""`lsa sync` on a real PostgreSQL server with pgvector."""

import json
import logging
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_postgresql.dbapi import connect

from lsa_pipeline import open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.apps.sync import sync_database, table_update
from lsa_pipeline.apps.sync.session import Session, quote_identifier
from lsa_pipeline.apps.sync.tables import format_name
from lsa_pipeline.errors import ConfigError, InputError, LsaError, NotFoundError, StoreError
from lsa_pipeline.store import Store
from tests.support.nightly_corpus import DIMENSIONS, generate_texts
from tests.support.postgres import PASSWORD
from tests.support.project import Project
from tests.support.servers import LOOPBACK, find_free_port, run_process, wait_until
from tests.support.topic_corpus import run_cli, run_cli_json

SETTINGS = {
    "dimensions": DIMENSIONS,
    "tables": [{"from": "doc", "to": "doc", "top": 5}],
    "shard_size": 10_000,
}


@contextmanager
def open_session(url):
    with connect(url, autocommit=True) as connection:
        yield Session(connection)


@pytest.fixture
def database(postgres_url):
    with open_session(postgres_url) as session:
        yield session


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    build_night(project, 0)
    return project


def build_night(project, night, options=None, **settings):
    """Each night also removes one object and adds one."""
    texts = generate_texts(night) | {f"new{night}": "w1x1 w1x2", "blank": "xyzzy"}
    project.write_documents(texts)
    return project.build_and_open(options, **SETTINGS | settings)


def assert_holds_version(database, space, tolerance=2e-6):
    assert database.fetch_rows("SELECT version, basis_id, frame_id FROM lsa.current_version") == [
        (space.version, space.basis_id, space.frame_id)
    ]
    rows = database.fetch_rows("SELECT id, text, vector::real[] FROM lsa.objects_doc")
    objects = space.objects("doc").to_pydict()
    assert {id: text for id, text, _ in rows} == dict(zip(objects["id"], objects["text"], strict=True))
    expected = space.vectors("doc", aligned=True)[space.rows("doc", [id for id, *_ in rows])]
    assert [vector is not None for *_, vector in rows] == expected.any(axis=1).tolist()
    vectors = np.array([vector or [0] * expected.shape[1] for *_, vector in rows])
    assert np.linalg.norm(vectors - expected, axis=1).max() <= tolerance
    neighbors = database.fetch_rows("SELECT source, target, score FROM lsa.neighbors_doc_to_doc")
    assert {(source, target): score for source, target, score in neighbors} == pytest.approx(
        {(row["source"], row["target"]): row["score"] for row in space.table("doc", "doc").to_pylist()},
        abs=tolerance,
    )


def list_vector_indexes(database):
    return database.fetch_rows(
        "SELECT indexrelid::bigint FROM pg_index WHERE indexrelid::regclass::text ~ 'hnsw'"
    )


def test_exact_top_10_equals_the_cosine_ranking_and_the_index_is_used(
    project, postgres_server, postgres_url, database
):
    sync_database(project.store, postgres_url)
    space = build_night(project, 1)
    sync_database(project.store, postgres_url)
    assert_holds_version(database, space)
    query = "SELECT id, 1 - (vector <=> '{0}') FROM lsa.objects_doc ORDER BY vector <=> '{0}' LIMIT 10"
    database.execute("SET enable_indexscan = off")
    for text in "w0x1 w3x2 w4x4", "w5x7 w6x1", "w1x1 w2x2 w7x3":
        statement = query.format(space.embed(text, aligned=True)[0].tolist())
        assert database.fetch_rows(statement) == [
            (hit.id, pytest.approx(hit.score, abs=1e-5)) for hit in space.search(text, ranking="cosine")
        ]
    plan = postgres_server.run_sql(postgres_url, f"SET enable_seqscan = off; EXPLAIN {statement}")
    assert "Index Scan using hnsw_objects_doc" in plan


def test_only_differing_rows_are_written(project, postgres_url, database, monkeypatch):
    def count_changes(*arguments):
        objects, neighbors = run_cli_json("sync", project.store, *arguments)["tables"]
        return objects["written"], objects["deleted"], neighbors["written"] + neighbors["deleted"]

    monkeypatch.setenv("LSA_SYNC_URL", postgres_url)
    assert count_changes() == (402, 0, 401 * 5)
    assert count_changes() == (0, 0, 0)
    updated = build_night(project, 1, {"update": True})
    written, deleted, neighbor_count = count_changes()
    assert (written, deleted) == (5, 1)
    assert 0 < neighbor_count < 200
    assert_holds_version(database, updated)
    rebuilt = build_night(project, 2)
    assert count_changes("--tolerance", 0.1)[0] < 40
    assert_holds_version(database, rebuilt, tolerance=0.1)
    assert count_changes()[0] > 350
    database.execute("DELETE FROM lsa.objects_doc WHERE id = 'd9'")
    database.execute("INSERT INTO lsa.objects_doc (id) VALUES ('stray')")
    assert count_changes() == (1, 1, 0)
    assert_holds_version(database, rebuilt)


def test_rollback_erasure_and_other_dimensions_reach_the_database(project, postgres_url, database):
    sync_database(project.store, postgres_url)
    for change in (
        lambda: build_night(project, 1, dimensions=5),
        lambda: Store(project.store).rollback(1),
        lambda: erase_objects(project.make_config(**SETTINGS), "doc", "d7"),
    ):
        change()
        sync_database(project.store, postgres_url)
        assert_holds_version(database, open_space(project.store))
        assert len(list_vector_indexes(database)) == 1
    assert "d7" not in open_space(project.store).ids("doc")


def test_planner_statistics_keep_no_erased_or_removed_object(project, postgres_url, database):
    def read_statistics():
        return str(database.fetch_rows("SELECT pg_stats::text FROM pg_stats WHERE schemaname = 'lsa'"))

    project.write_csv("notes.csv", "id,text", [(f"note{index}", f"w1x1 secret{index}") for index in range(4)])
    sources = [{"kind": kind, "path": f"{kind}s.csv", "id": "id", "text": "text"} for kind in ("doc", "note")]
    project.run_build(**SETTINGS, sources=sources)
    sync_database(project.store, postgres_url)
    database.execute("ANALYZE lsa.objects_note")  # as autovacuum does
    assert "note0" in read_statistics()
    erase_objects(project.make_config(**SETTINGS, sources=sources), "note", "note0")
    sync_database(project.store, postgres_url)
    assert not re.search("note0|secret0", read_statistics())
    project.run_build({"override_gates": True}, **SETTINGS)
    sync_database(project.store, postgres_url)
    assert not re.search(r"note\d|secret", read_statistics())


def test_tables_of_earlier_syncs_follow_the_version_until_they_are_dropped(project, postgres_url, database):
    def sync_kinds(*kinds):
        return {
            table.name: table.rows for table in sync_database(project.store, postgres_url, kinds=kinds).tables
        }

    project.write_csv("staff.csv", "id,doc", [("p1", "d1"), ("p2", "d2"), ("p3", "d3")])
    sources = [{"kind": "doc", "path": "docs.csv", "id": "id", "text": "text"}]
    sources.append({"kind": "person", "path": "staff.csv", "id": "id", "parts": "doc", "part_id": "doc"})
    project.run_build(**SETTINGS, sources=sources)
    assert sync_kinds("person") == {"objects_person": 3}
    erase_objects(project.make_config(**SETTINGS, sources=sources), "person", "p1")
    assert sync_kinds("doc")["objects_person"] == 2
    project.run_build({"override_gates": True}, **SETTINGS)
    assert sync_kinds()["objects_person"] == 0
    assert database.fetch_rows("SELECT id FROM lsa.objects_person") == []
    database.execute("DROP TABLE lsa.objects_person")
    assert list(sync_kinds()) == ["objects_doc", "neighbors_doc_to_doc"]
    with pytest.raises(NotFoundError, match="Did you mean 'doc'"):
        sync_kinds("docs")


def test_readers_see_one_whole_version_while_a_sync_runs_or_is_killed(
    project, postgres_url, database, tmp_path
):
    old = open_space(project.store)
    sync_database(project.store, postgres_url)
    new = build_night(project, 1)
    with open_session(postgres_url) as blocker, open_session(postgres_url) as long_reader:
        long_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        long_reader.fetch_rows("SELECT 1")
        # The sync stops at the neighbors, after it has written the state and the objects.
        blocker.execute("BEGIN")
        blocker.execute("LOCK lsa.neighbors_doc_to_doc IN SHARE MODE")
        command = [
            sys.executable,
            "-c",
            "from lsa_pipeline.cli.main import main; main()",
            "sync",
            project.store,
        ]
        with run_process(command, tmp_path / "sync.log", {"LSA_SYNC_URL": postgres_url}):
            wait_until(lambda: database.fetch_rows("SELECT 1 FROM pg_locks WHERE NOT granted"), "the sync")
            assert_holds_version(database, old)
        blocker.execute("COMMIT")
        assert_holds_version(database, old)
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda _: sync_database(project.store, postgres_url), range(2)))
        assert sorted(result.tables[0].written for result in results) == [0, 401]
        assert_holds_version(database, new)
        assert_holds_version(long_reader, old)


def test_index_is_rebuilt_after_a_bulk_change_unless_it_is_kept_or_in_use(
    project, postgres_url, database, monkeypatch
):
    def is_index_replaced(night, **options):
        before, space = list_vector_indexes(database), build_night(project, night)
        sync_database(project.store, postgres_url, **options)
        assert_holds_version(database, space)
        (after,) = list_vector_indexes(database)
        return [after] != before

    monkeypatch.setattr(table_update, "_MIN_REINDEX_ROWS", 0)
    sync_database(project.store, postgres_url)
    assert is_index_replaced(1)
    assert not is_index_replaced(2, keep_index=True)
    database.execute("BEGIN")
    database.fetch_rows("SELECT count(*) FROM lsa.objects_doc")
    assert not is_index_replaced(3)


def test_names_and_text_stay_data(tmp_path, postgres_url, database):
    project, kind, schema = Project(tmp_path), "Ünï -- " + "я" * 40, 'a"; DROP SCHEMA public; -- $1 {x} %s'
    ids = ["'); DROP TABLE t; --", "\\N", 'tab\t"quote"', "007", "7"]
    notes = ["nul\0byte", "\\u0000", "{}", None, "😀"]
    table = {"id": ids, "text": [f"fuel pump {id} oil{index % 2}" for index, id in enumerate(ids)]}
    table |= {'"; --': notes, "rate": [0.5, float("nan"), 1, 2, 3]}
    pq.write_table(pa.table(table), tmp_path / "in.parquet")
    source = {"kind": kind, "path": "in.parquet", "id": "id", "text": "text", "keep": ['"; --', "rate"]}
    space = project.build_and_open(sources=[source], tables=[{"from": kind, "to": kind}], dimensions=2)
    for written_count in 5, 0:
        objects = sync_database(project.store, postgres_url, schema=schema).tables[0]
        assert objects.written == written_count
    rows = database.fetch_rows(
        f"SELECT id, text, columns::text FROM {quote_identifier(schema, objects.name)}"
    )
    expected = space.objects(kind).to_pylist()
    expected[0]['"; --'], expected[1]["rate"] = "nul\ufffdbyte", None
    assert [{"id": id, "text": text} | json.loads(columns) for id, text, columns in rows] == expected
    assert format_name("neighbors", "a_to_b", "to", "c") != format_name("neighbors", "a", "to", "b_to_c")


def test_foreign_tables_and_another_stores_schema_are_refused(project, postgres_url, database, tmp_path):
    database.execute("CREATE TABLE public.objects_doc AS SELECT 'mine' AS id")
    with pytest.raises(InputError, match="exists and no sync created it"):
        sync_database(project.store, postgres_url, schema="public")
    assert database.fetch_rows("SELECT id FROM public.objects_doc") == [("mine",)]
    sync_database(project.store, postgres_url)
    build_night(other := Project(tmp_path / "other"), 1)
    with pytest.raises(InputError, match="is another store"):
        sync_database(other.store, postgres_url)
    moved_store = project.store.rename(tmp_path / "moved")
    assert sync_database(moved_store, postgres_url).tables[0].written == 0


def test_password_is_in_no_error_or_log(project, postgres_url, postgres_server, caplog):
    caplog.set_level(logging.DEBUG)
    secret = "hunter2"
    for arguments, error_type in (
        ((project.store, postgres_url.replace(PASSWORD, secret)), InputError),
        ((project.store, postgres_url.replace(PASSWORD, f"a@{secret}/%zz{secret}")), InputError),
        ((project.store, f"postgresql://me:{secret}@{LOOPBACK}:{find_free_port()}/db"), StoreError),
        ((project.store, f"{postgres_url}?password={secret}&unknown=1"), LsaError),
        ((project.store, f"host={LOOPBACK} password={secret}"), ConfigError),
        ((postgres_url.replace(PASSWORD, secret), postgres_url), ConfigError),
    ):
        with pytest.raises(error_type) as caught:
            sync_database(*arguments)
        assert (
            secret
            not in "".join(traceback.format_exception(caught.value)) + run_cli("sync", *arguments).output
        )
    output = run_cli("sync", project.store, postgres_url).output
    assert "holds version 1" in output
    logs = output + caplog.text + postgres_server.log_path.read_text()
    assert PASSWORD not in logs
    assert secret not in logs
