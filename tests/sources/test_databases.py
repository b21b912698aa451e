import datetime
import pickle
import threading
import traceback

import pytest

from lsa_pipeline.config import parse_config
from lsa_pipeline.errors import ConfigError, InputError, MissingColumnError, StoreError
from lsa_pipeline.sources import Source, plan_sources, read_shard
from lsa_pipeline.sources.database_url import DatabaseUrl
from lsa_pipeline.sources.tabular import streams
from tests.support.lakehouse import run_sqlite
from tests.support.postgres import PASSWORD
from tests.support.servers import find_free_port
from tests.support.sources import plan_source, read_source

SETTINGS = {"id": "id", "text": "text"}
CREATE_TASKS = """
CREATE TABLE tasks AS
WITH RECURSIVE numbers(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM numbers WHERE id < 2000)
SELECT id, 'The text of task ' || id AS text FROM numbers;
"""


@pytest.fixture(params=["postgresql", "sqlite"])
def database(request, tmp_path):
    """The URL of a database with the table `tasks`, and a function that runs SQL on it."""
    if request.param == "sqlite":
        return run_sqlite(tmp_path / "h?r.db", CREATE_TASKS), lambda script: run_sqlite(
            tmp_path / "h?r.db", script
        )
    server, url = map(request.getfixturevalue, ("postgres_server", "postgres_url"))
    server.run_sql(url, CREATE_TASKS)
    return url, lambda script: server.run_sql(url, script)


def plan_query(url, query="SELECT * FROM tasks", shard_bytes=4000, **settings):
    return plan_source(None, shard_bytes, database=url, query=query, **settings or SETTINGS)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM tasks ORDER BY id DESC",
        "WITH t AS (SELECT * FROM tasks) SELECT *, '--;' FROM t ORDER BY id DESC; -- it's all;\n",
        'SELECT id AS "ID", text, 1 AS x, 2 AS x FROM tasks ORDER BY 1 DESC -- a comment',
    ],
)
def test_a_query_gives_its_rows_in_order(database, query):
    result = read_source(None, 4000, database=database[0], query=query, **SETTINGS)
    assert list(result.texts.items()) == [(str(id), f"The text of task {id}") for id in range(2000, 0, -1)]


def test_a_deleted_row_changes_few_shards(database):
    url, run_sql = database
    before = plan_query(url)
    run_sql("DELETE FROM tasks WHERE id = 20")
    after = plan_query(url)
    assert after.files[0].fingerprint != before.files[0].fingerprint
    changed = {shard.fingerprint for shard in after.shards} - {shard.fingerprint for shard in before.shards}
    assert 1 <= len(changed) <= 2 < 12 <= len(after.shards)


def test_the_row_order_counts_only_if_ids_are_row_numbers(database):
    def count_fingerprints(**settings):
        queries = (f"SELECT * FROM tasks ORDER BY id {order}" for order in ("ASC", "DESC"))
        return len({plan_query(database[0], query, **settings).files[0].fingerprint for query in queries})

    assert (count_fingerprints(**SETTINGS), count_fingerprints(text="text")) == (1, 2)


def test_a_reject_has_its_row_number(database):
    query = "SELECT nullif(id, 1500) AS id, text FROM tasks"
    result = read_source(None, 4000, database=database[0], query=query, **SETTINGS)
    assert result.rejects == ["<query>/thing, row 1500: the id (id) is empty"]
    assert (result.read_count, len(result.objects)) == (2000, 1999)


def test_an_empty_result_and_a_row_limit(database):
    assert read_source(None, database=database[0], query="SELECT * FROM tasks WHERE id < 0").objects == []
    source = Source(kind="task", database=database[0], query="SELECT * FROM tasks;")
    assert read_shard(plan_sources([source], shard_bytes=4000, row_limit=3).shards[0]).read_count == 3


def test_a_bad_query_is_an_input_error_and_changes_nothing(database):
    url = database[0]
    with pytest.raises(InputError, match="taks"):
        plan_query(url, "SELECT * FROM taks")
    with pytest.raises(MissingColumnError, match="<query>/thing: no column 'text'"):
        plan_query(url, "SELECT id FROM tasks")
    for query in "DELETE FROM tasks RETURNING *", "SELECT * FROM tasks; DELETE FROM tasks":
        with pytest.raises(InputError):
            plan_query(url, query)
    assert read_source(None, database=url, query="SELECT * FROM tasks").read_count == 2000


def test_all_queries_of_a_database_see_one_snapshot(database, monkeypatch):
    url, run_sql = database
    if url.startswith("sqlite"):
        run_sql("PRAGMA journal_mode = WAL")
    write_chunk = streams._write_chunk

    def delete_and_write_chunk(*arguments):
        run_sql("DELETE FROM tasks")
        return write_chunk(*arguments)

    monkeypatch.setattr(streams, "_write_chunk", delete_and_write_chunk)
    sources = [Source(kind=kind, database=url, query="SELECT * FROM tasks") for kind in ("a", "b")]
    assert [read_shard(shard).read_count for shard in plan_sources(sources, shard_bytes=10**6).shards] == [
        2000,
        2000,
    ]


def test_postgresql_types_are_read_as_they_are_displayed(postgres_server, postgres_url):
    postgres_server.run_sql(postgres_url, "CREATE TYPE rank AS ENUM ('sergeant'); CREATE EXTENSION vector")
    id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    query = f"""SELECT '{id}'::uuid AS id, ARRAY['Soudé', 'Вести'] AS text, 'sergeant'::rank, 1.50 AS amount,
        '[1,2]'::vector, '{{"a": 1}}'::jsonb, DATE '2026-05-01', 7 AS level, true AS active,
        interval '2 days', 'infinity'::timestamp AS unused"""
    expected = {
        "rank": "sergeant",
        "amount": "1.50",
        "vector": "[1,2]",
        "jsonb": '{"a": 1}',
        "date": datetime.date(2026, 5, 1),
        "level": 7,
        "active": True,
        "interval": "2 days",
    }
    [row] = read_source(None, database=postgres_url, query=query, keep=list(expected), **SETTINGS).objects
    assert {name: row[name] for name in ("id", "text", *expected)} == {
        "id": id,
        "text": "Soudé\nВести",
    } | expected


def test_postgresql_values_whose_binary_form_differs(postgres_server, postgres_url):
    postgres_server.run_sql(postgres_url, "CREATE DOMAIN grade AS int; CREATE DOMAIN pay AS money")
    query = """SELECT 1 AS id, ARRAY['Weld', NULL, 'Clean'] AS text, 12.5::pay, 3::grade, 4000000000::oid,
        TIME '24:00', 'infinity'::date AS until, '-infinity'::timestamp AS since, NULL::date AS unknown,
        'infinity'::timestamptz AS expiry, TIMESTAMPTZ '2026-05-01 12:00+02' AS updated"""
    expected = {
        "pay": "12.50",
        "grade": 3,
        "oid": "4000000000",
        "time": "24:00:00",
        "until": datetime.date.max,
        "since": datetime.datetime.min,
        "unknown": None,
        "expiry": datetime.datetime.max.replace(tzinfo=datetime.UTC),
        "updated": datetime.datetime(2026, 5, 1, 10, tzinfo=datetime.UTC),
    }
    [row] = read_source(None, database=postgres_url, query=query, keep=list(expected), **SETTINGS).objects
    assert {name: row[name] for name in expected} == expected
    assert row["text"].split() == ["Weld", "Clean"]


def test_sqlite_numbers_and_blobs_keep_their_type(tmp_path):
    script = """CREATE TABLE t (id, text, score NUMERIC, code, photo);
        INSERT INTO t VALUES (9007199254740993, 'Weld', 2.0, 9007199254740993, x'ff'),
        (1, 'Cook', 2.5, 0.5, NULL)"""
    settings = {"database": run_sqlite(tmp_path / "hr.db", script), "query": "SELECT * FROM t"}
    result = read_source(None, keep=["score", "code", "photo"], **settings, **SETTINGS)
    assert [result.get_column(name) for name in ("id", "score", "code", "photo")] == [
        ["9007199254740993", "1"],
        [2, 2.5],
        ["9007199254740993", "0.5"],
        [b"\xff", None],
    ]
    with pytest.raises(InputError, match="column 'photo' contains text that is not UTF-8"):
        plan_source(None, text="photo", **settings)


@pytest.mark.parametrize("password", ["p@ss:w/rd", "123/ab?c", "a%41 #&b=c", "${HOME}@x/y"])
def test_a_variable_has_the_password_verbatim(postgres_server, postgres_url, monkeypatch, password):
    user = f"{postgres_url.rpartition('/')[2]}@corp"
    postgres_server.run_sql(postgres_url, f"CREATE ROLE \"{user}\" LOGIN PASSWORD '{password}'")
    monkeypatch.setenv("SECRET", password)
    location = postgres_url.partition("@")[2]
    for url in (
        f"postgresql://{user}:${{SECRET}}@{location}?application_name=a@b",
        f"postgresql://{user}@{location}?password=${{SECRET}}&application_name=a",
    ):
        result = read_source(None, database=url, query="SELECT 1 AS id, current_user AS text")
        assert result.texts == {"1": user}


def test_a_sqlite_column_may_mix_types(tmp_path):
    script = "ALTER TABLE tasks ADD code; ALTER TABLE tasks ADD level; UPDATE tasks SET code = id;"
    script += "INSERT INTO tasks VALUES (0, 'Last', '007', 5)"
    url = run_sqlite(tmp_path / "hr.db", CREATE_TASKS + script)
    result = read_source(
        None, 4000, database=url, query="SELECT * FROM tasks", keep=["code", "level"], **SETTINGS
    )
    assert (result.get_column("code")[-2:], result.get_column("level")[-2:]) == (["2000", "007"], [None, 5])


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    settings = {"kind": "task", "database": "sqlite:///hr.db", "query": "SELECT 1"}
    config = parse_config({"store": "space", "sources": [settings]}, tmp_path)
    with pytest.raises(InputError, match=f"{tmp_path}/hr.db does not exist"):
        plan_sources(config.sources, shard_bytes=4000)
    assert not list(tmp_path.iterdir())


def test_a_dropped_connection_is_an_error(postgres_server, postgres_url, monkeypatch):
    write_chunk, is_terminated = streams._write_chunk, threading.Event()

    def terminate_and_write_chunk(*arguments):
        if not is_terminated.is_set():
            condition = "datname = current_database() AND pid <> pg_backend_pid()"
            postgres_server.run_sql(
                postgres_url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {condition}"
            )
            is_terminated.set()
        return write_chunk(*arguments)

    monkeypatch.setattr(streams, "_write_chunk", terminate_and_write_chunk)
    query = "SELECT generate_series(1, 100000) AS id, repeat('word ', 200) AS text"
    with pytest.raises(StoreError, match="Cannot read postgresql://postgres@"):
        plan_query(postgres_url, query, 1_000_000)
    assert is_terminated.is_set()


def test_a_query_that_fails_after_some_rows_is_an_input_error(postgres_url):
    with pytest.raises(InputError, match="division by zero"):
        plan_query(
            postgres_url, "SELECT id, (1 / (9000 - id))::text AS text FROM generate_series(1, 9999) id"
        )


def test_no_error_shard_or_dump_has_the_password(postgres_server, postgres_url):
    source = Source(kind="task", database=postgres_url, query="SELECT 'Weld' AS text")
    plan = plan_sources([source], shard_bytes=4000)
    assert PASSWORD not in f"{source!r} {source.model_dump()} {pickle.dumps(plan)}"
    for url, error_type in [
        (postgres_url.replace(PASSWORD, f"p@ss/{PASSWORD}%#?"), InputError),
        (postgres_url.replace(f":{postgres_server.port}", f":{find_free_port()}"), StoreError),
        (postgres_url.replace("127.0.0.1", "[127.0.0.1"), InputError),
        (f"{postgres_url}?password={PASSWORD}%", InputError),
    ]:
        with pytest.raises(error_type) as error:
            plan_query(url)
        assert PASSWORD not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("postgresql://me:a@b/c?d@host/hr", "postgresql://me@host/hr"),
        (
            "postgresql://me@host:5432/hr?password=x&sslmode=require",
            "postgresql://me@host:5432/hr?sslmode=require",
        ),
        ("postgresql://host:5432/hr?user=me@example.org", "postgresql://host:5432/hr?user=me@example.org"),
        ("postgresql+psycopg://me:${PASSWORD}@host/hr", "postgresql+psycopg://me:${PASSWORD}@host/hr"),
        ("sqlite:////data/a:b@c.db", "sqlite:////data/a:b@c.db"),
        ("postgresql://me:123/ab?c@host/hr", "postgresql://me@host/hr"),
        ("postgresql://me:1234@host", "postgresql://me@host"),
        ("postgresql://me:secret@host/hr?options=a@b", "postgresql://me@host/hr?options=a@b"),
        ("postgresql://me@h1:5432,[::1]:5432/hr?password=se@cret", "postgresql://me@h1:5432,[::1]:5432/hr"),
        ("postgresql://me@host:5432?password=se@cret", "postgresql://me@host:5432"),
        ("postgresql://host/hr?password=se&cret&port=1", "postgresql://host/hr?port=1"),
    ],
)
def test_the_public_form_of_a_url(template, expected):
    assert str(DatabaseUrl(template)) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"database": "sqlite:///a.db"}, "`database` needs `query`"),
        ({"path": "a.csv", "query": "SELECT 1"}, "`query` needs `database`"),
        (
            {"path": "a.csv", "database": "sqlite:///a.db", "query": "SELECT 1"},
            "cannot be used in one source",
        ),
        ({"database": "mysql://me:hunter2@127.0.0.1/hr", "query": "SELECT 1"}, "expected postgresql://"),
        ({"data": "a.csv"}, "Expected a pandas, Polars or Arrow table"),
    ],
)
def test_invalid_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message) as error:
        parse_config({"store": "space", "sources": [{"kind": "task"} | settings]}, tmp_path)
    assert "hunter2" not in str(error.value)
