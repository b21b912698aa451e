"""Whole builds from databases, lakehouse tables and tables in memory."""

import json
import threading
import zipfile
from contextlib import closing

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from lsa_pipeline import build_space, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.cache.spool import Spool
from lsa_pipeline.errors import InputError
from lsa_pipeline.pipeline import runner
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor
from lsa_pipeline.sources import stream_planning
from tests.support.lakehouse import create_iceberg_table, run_sqlite
from tests.support.postgres import PASSWORD
from tests.support.project import Project
from tests.support.topic_corpus import generate_documents, run_cli, run_cli_json

ROWS = generate_documents()
TABLE = pa.table(list(zip(*ROWS, strict=True)), ["id", "text", "topic"])
CREATE_NOTES = "CREATE TABLE notes (id text, text text, topic text); INSERT INTO notes VALUES " + ", ".join(
    str(tuple(row)) for row in ROWS
)
SOURCE = {"kind": "note", "id": "id", "text": "text", "keep": "topic", "group_by": {"subject": "topic"}}
QUERY = {"database": "${NOTES_DATABASE}", "query": "SELECT * FROM notes"}


def create_settings(*sources):
    return {"sources": [SOURCE | source for source in sources], "dimensions": 6, "shard_size": 2000}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def run_postgres(postgres_server, postgres_url, monkeypatch):
    monkeypatch.setenv("NOTES_DATABASE", postgres_url)
    postgres_server.run_sql(postgres_url, CREATE_NOTES)
    return lambda script: postgres_server.run_sql(postgres_url, script)


@pytest.fixture(params=["postgresql", "sqlite", "delta", "iceberg"])
def table_source(request, tmp_path):
    """A source of ROWS, and a function that deletes the rows that match a SQL condition."""
    path = tmp_path / "notes"
    if request.param == "postgresql":
        run_sql = request.getfixturevalue("run_postgres")
        yield QUERY, lambda condition: run_sql(f"DELETE FROM notes WHERE {condition}")
    elif request.param == "sqlite":
        run_sqlite(path, CREATE_NOTES)
        yield (
            QUERY | {"database": "sqlite:///notes"},
            lambda condition: run_sqlite(path, f"DELETE FROM notes WHERE {condition}"),
        )
    elif request.param == "delta":
        write_deltalake(path, TABLE, partition_by=["topic"])
        yield {"path": "notes"}, DeltaTable(path).delete
    else:
        with create_iceberg_table(path, TABLE.schema) as table:
            table.append(TABLE)
            yield {"path": "notes"}, table.delete


def assert_same_as_csv(space, directory):
    reference = Project(directory / "reference")
    reference.write_csv("notes.csv", "id,text,topic", ROWS)
    expected = reference.build_and_open(**create_settings({"path": "notes.csv"}))
    np.testing.assert_allclose(space.singular_values, expected.singular_values, rtol=1e-4)
    for kind in "note", "subject":
        assert space.objects(kind).sort_by("id") == expected.objects(kind).sort_by("id")
        vectors = space.vectors(kind)[space.rows(kind, expected.ids(kind))]
        np.testing.assert_allclose(vectors, expected.vectors(kind), atol=1e-3)


def test_a_table_gives_the_space_of_a_csv_file_and_follows_deletes(project, table_source):
    source, delete_rows = table_source
    settings = create_settings(source)
    first = project.run_build(**settings)
    assert_same_as_csv(open_space(project.store), project.directory)
    assert first.manifest.inputs[-1].snapshot
    assert project.run_build(**settings).outcome == "unchanged"
    delete_rows("id = 'cars 3'")
    assert set(TABLE["id"].to_pylist()) - set(project.build_and_open(**settings).ids("note")) == {"cars 3"}
    assert PASSWORD.encode() not in project.read_stored_bytes()


@pytest.mark.parametrize("name", ["pandas", "polars", "arrow", "hive", "zip"])
def test_other_sources_give_the_space_of_a_csv_file(project, name):
    pq.write_to_dataset(TABLE, project.directory / "hive", partition_cols=["topic"])
    with zipfile.ZipFile(project.directory / "notes.zip", "w") as archive:
        archive.writestr("notes.csv", pl.DataFrame(TABLE).write_csv())
    source = {
        "pandas": {"data": TABLE.to_pandas()},
        "polars": {"data": pl.DataFrame(TABLE)},
        "arrow": {"data": TABLE},
        "hive": {"path": str(project.directory / "hive")},
        "zip": {"path": str(project.directory / "notes.zip")},
    }[name]
    settings = create_settings(source) | {"store": str(project.store)}
    build_space(settings)
    assert_same_as_csv(open_space(project.store), project.directory)
    assert build_space(settings).outcome == "unchanged"


def test_no_copy_of_an_erased_row_remains(project, table_source, monkeypatch):
    settings = create_settings(table_source[0])
    project.run_build(**settings)
    with monkeypatch.context() as patch:
        patch.delenv("NOTES_DATABASE", raising=False)
        erase_objects(project.make_config(**settings), "note", "medicine 7")
    assert b"medicine 7" not in project.read_stored_bytes()
    assert project.run_build(**settings).outcome == "unchanged"
    assert b"medicine 7" not in project.read_stored_bytes()
    assert "medicine 7" not in project.build_and_open({"force": True}, **settings).ids("note")
    assert b"medicine 7" not in project.read_stored_bytes()


def test_the_rows_of_a_failed_or_killed_build_are_deleted(project):
    with pytest.raises(InputError, match="duplicate note id"):
        project.run_build(**create_settings({"data": pa.concat_tables([TABLE, TABLE])}))
    assert not project.read_stored_bytes("space*/spool-*/**/*")
    settings = create_settings({"data": TABLE})
    project.run_build(**settings)
    config = project.make_config(**settings)
    for clean_up in lambda: build_space(config), lambda: erase_objects(config, "note", "cars 1"):
        Spool(config.get_cache_url()).directory.write("chunk", b"left by a killed build")
        clean_up()
        assert b"left by a killed build" not in project.read_stored_bytes()


def test_no_rows_remain_of_a_query_that_outlasts_a_failed_one(project, monkeypatch):
    monkeypatch.setattr(runner, "open_executor", lambda options: closing(executor))
    executor, is_closing, is_started = ThreadExecutor(2), threading.Event(), threading.Event()
    close, spool_queries = executor.close, stream_planning._spool_queries
    monkeypatch.setattr(executor, "close", lambda: (is_closing.set(), close()))

    def spool_in_order(database, *arguments):
        if database.sqlite_path.endswith("notes"):
            is_started.set()
            assert is_closing.wait(60)
        assert is_started.wait(60)
        return spool_queries(database, *arguments)

    monkeypatch.setattr(stream_planning, "_spool_queries", spool_in_order)
    run_sqlite(project.directory / "notes", CREATE_NOTES)
    sources = (QUERY | {"database": f"sqlite:///{name}"} for name in ("notes", "missing"))
    with pytest.raises(InputError, match="missing does not exist"):
        project.run_build(**create_settings(*sources))
    assert b"medicine 7" not in project.read_stored_bytes()


def test_several_tables_of_a_kind_have_different_default_ids(project):
    url = run_sqlite(project.directory / "notes", CREATE_NOTES)
    inputs = [{"data": TABLE[:20]}, {"data": TABLE[20:]}, QUERY | {"database": url}]
    config = project.make_config(
        sources=[{"kind": "note", "text": "text"} | item for item in inputs], dimensions=6
    )
    build_space(config)
    assert {"note:1", "note (2):1", "note (3):1"} <= set(open_space(project.store).ids("note"))
    with pytest.raises(InputError, match="are row numbers"):
        erase_objects(config, "note", "note (3):3")


def test_a_rollback_holds_until_the_table_changes_and_an_update_follows_deletes(project, table_source):
    source, delete_rows = table_source
    settings = create_settings(source)
    project.run_build(**settings)
    delete_rows("id = 'cars 3'")
    assert project.run_build({"update": True}, **settings).manifest.kinds["note"].count == len(ROWS) - 1
    assert run_cli("rollback", project.store, 1).exit_code == 0
    assert project.run_build(**settings).outcome == "unchanged"
    assert "cars 3" in open_space(project.store).ids("note")
    delete_rows("id = 'cars 4'")
    assert {"cars 3", "cars 4"}.isdisjoint(project.build_and_open(**settings).ids("note"))


def test_an_erasure_takes_a_background_table_from_the_configuration(project):
    background = {"kind": "text", "data": TABLE.select(["text"]), "background": True}
    settings = create_settings({"data": TABLE})
    config = project.make_config(**settings | {"sources": [*settings["sources"], background]})
    build_space(config)
    result = run_cli("erase", project.store, "note", "cars 1")
    assert "Pass the configuration that has `data`" in result.output
    assert erase_objects(config, "note", "cars 1").erased == {"note": 1}


def test_row_numbers_of_a_table_are_not_erased(project):
    config = project.make_config(sources=[{"kind": "note", "data": TABLE, "text": "text"}], dimensions=6)
    build_space(config)
    with pytest.raises(InputError, match="are row numbers"):
        erase_objects(config, "note", "note:3")


def test_commands_and_worker_processes_read_a_query(project, run_postgres):
    path = project.directory / "lsa.yaml"
    path.write_text(json.dumps(create_settings(QUERY) | {"store": "space"}))
    assert run_cli_json("preview", path)[0]["objects"][0]["id"] == "medicine 0"
    assert run_cli_json("plan", path)["objects"]["note"] > 0
    assert not project.read_stored_bytes("space*/spool-*/**/*")
    assert build_space(path, workers=1).manifest.kinds["note"].count == len(ROWS)


def test_a_document_in_an_archive_is_erased(project):
    with zipfile.ZipFile(project.directory / "manuals.zip", "w") as archive:
        for id, text, topic in ROWS:
            archive.writestr(f"{topic}/{id}.md", text)
    config = project.make_config(sources=[{"kind": "passage", "path": "manuals.zip"}], dimensions=6)
    build_space(config)
    assert erase_objects(config, "passage", "cars/cars 1").erased == {"passage": 1}
    assert build_space(config, force=True).manifest.kinds["passage"].count == len(ROWS) - 1


def test_a_worker_s_failure_does_not_log_the_password(project, postgres_url, monkeypatch, capfd):
    monkeypatch.setenv("NOTES_DATABASE", postgres_url)
    with pytest.raises(InputError, match='"notes" does not exist') as error:
        project.run_build({"workers": 1}, **create_settings(QUERY))
    assert PASSWORD not in f"{error.value} {capfd.readouterr()} {project.read_stored_bytes()}"
