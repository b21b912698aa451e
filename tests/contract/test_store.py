"""The YAML keys, the environment variables, and the names in the files that a build writes today."""

import hashlib
import hmac
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
import xlsxwriter
from click.testing import CliRunner

from lsa_pipeline import LsaError, open_space
from lsa_pipeline.cli.main import main
from tests.contract.support import describe_json, run_command, run_json, write_files
from tests.support.synthetic_inputs import INPUT, SETTINGS, create_encoder_files

FILES = {
    "exam.txt": "Which pump can leak?;fuel;wound;A;yes\nWhat stops bleeding?;router;tourniquet;B;yes\n",
    "teams.csv": "team,T1,T5,note\nred,1,2,first\nblue,3,1,second\n",
    "judged.csv": "text,id\nfuel pump,T1\n",
    "soft.csv": "label\ntreat patients\n",
}
# Between them, these and SETTINGS use every key, with a value that is not its default where one can.
EXTRA_SOURCES = [
    {
        "kind": "item",
        "path": "exam.txt",
        "format": "csv",
        "encoding": "cp1252",
        "decimal": ",",
        "columns": ["question", "A", "B", "key", "used"],
        "text": "question",
        "where": {"used": "yes"},
        "answer": "key",
        "options": ["A", "B"],
        "answer_as": "letter",
        "max_rejects": 0.1,
    },
    {"kind": "team", "path": "teams.csv", "id": "team", "parts": "task", "wide": True, "ignore": ["note"]},
    {"kind": "page", "path": "manuals", "passage_chars": 500, "group_by": {"a": "$folder", "b": "$chapter"}},
]
EVALUATION = {"test": "retrieval", "path": "judged.csv", "kind": "task", "names": {"query": "text"}}
FULL_SETTINGS = SETTINGS | {
    "work": "cache",
    "sources": SETTINGS["sources"] + EXTRA_SOURCES,
    "tables": [{"from": "task", "to": "task", "top": 3, "approximate": True, "recall": 0.9}],
    "language": "english",
    "stop_words": ["the", "a"],
    "detect_phrases": {"min_count": 2, "min_score": 0.9},
    "min_documents": 1,
    "max_terms": 1000,
    "weighting": "tf-idf",
    "balance": False,
    "tolerance": 0.02,
    "seed": 3,
    "shard_size": 1_000_000,
    "driver_memory": 1_000_000_000,
    "skills": SETTINGS["skills"] | {"kinds": ["task"], "label": "label", "soft": "soft.csv"},
    "max_drift": {"folded_in": 0.9, "unknown_words": 0.8},
    "gates": {
        "max_shrink": 0.9,
        "min_neighbours_kept": 0.01,
        "encoder_language": False,
        "expect": [{"kind": "task", "id": "T1", "near": "mechanic", "to": "trade", "within": 2}],
        "evaluate": [EVALUATION | {"at_least": 0.01, "encoding": "utf-8"}],
    },
}


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, INPUT | create_encoder_files() | FILES)
    Path("space.yaml").write_text(json.dumps(SETTINGS))
    return tmp_path


def read_documents(pattern):
    return [json.loads(path.read_bytes()) for path in sorted(Path("space").glob(pattern))]


def describe_files(directory):
    """Each file's path without its numbers and tokens, and the columns and types of each table."""
    facts = set()
    for path in (path for path in directory.rglob("*") if path.is_file()):
        name = re.sub(r"[0-9a-f]{12,}", "TOKEN", path.relative_to(directory).as_posix())
        facts.add(name := re.sub(r"\d+", "N", name))
        if path.suffix in (".parquet", ".arrow"):
            schema = pq.read_schema(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).schema
            facts |= {f"{name.removeprefix('builds/N-TOKEN/')} {field.name} {field.type}" for field in schema}
    return facts


def build_and_read_lease():
    with ThreadPoolExecutor(1) as executor:
        leases = []
        build_finished = False

        def poll_leases():
            while not (leases or build_finished):
                with suppress(FileNotFoundError, json.JSONDecodeError):
                    leases.extend(read_documents("leases/*.json"))
                time.sleep(0.005)

        executor.submit(poll_leases)
        try:
            run_json("build space.yaml")
        finally:
            build_finished = True
    return leases[0]


def test_stored_names(source_directory, assert_released):
    Path("space.yaml").write_text(json.dumps(FULL_SETTINGS))
    lease = build_and_read_lease()
    assert_released("lease", describe_json(lease))
    run_json("erase space.yaml person Erased")
    run_json("tag space audit")
    with open("tasks.csv", "a") as tasks:
        tasks.write("T99,medic,Treat a wound.\n")
    run_json("update space.yaml")
    # While another build holds a lease, a build that has nothing to publish writes a `confirm` entry.
    lease_path = Path("space/leases") / f"{lease['build']}.json"
    lease_path.write_text(json.dumps({key: lease[key] for key in ("build", "ticket", "base")}))
    run_json("update space.yaml")
    lease_path.unlink()
    run_json("rollback space audit")
    Path("tasks.csv").unlink()
    run_command("build space.yaml", exit_code=1)

    entries = read_documents("log/*.json")
    assert_released("log", {fact for entry in entries for fact in describe_json(entry, entry["action"])})
    runs = read_documents("runs/*.json")
    assert_released("runs", {fact for run in runs for fact in describe_json(run, run["outcome"])})
    assert_released("tickets", describe_json(read_documents("tickets/*.json")))
    assert_released("manifest", describe_json(read_documents("builds/*/manifest.json")))
    assert_released("files", describe_files(Path("space")))
    assert Path("cache").is_dir()
    [digest] = (path.name for path in Path("space/erased").iterdir() if len(path.name) == 64)
    key = Path("space/salt").read_bytes()
    assert digest == hmac.new(key, b'["person","Erased"]', hashlib.sha256).hexdigest()


def test_keys_that_the_full_configuration_leaves_out(source_directory):
    """The manifest must record each value, so that a key is not merely accepted."""
    tables = {
        "book": [["id", "text"], ["B1", "fuel pump"], ["B2", "oil pump"]],
        "skills": [["label"], ["firewall"]],
        "related": [["T1", "mechanic"]],
    }
    with xlsxwriter.Workbook("tables.xlsx") as workbook:
        for name, rows in tables.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    Path("queries.csv").write_text("id,text\nq1,fuel pump\n")
    Path("relevant.csv").write_text("query,id\nq1,T1\n")
    related = {"test": "related", "path": "tables.xlsx", "sheet": "related", "columns": ["id", "related"]}
    retrieval = {"test": "retrieval", "path": "relevant.csv", "queries": "queries.csv"}
    settings = SETTINGS | {
        "sources": [SETTINGS["sources"][0], {"kind": "book", "path": "tables.xlsx", "sheet": "book"}],
        "tables": [],
        "skills": {"taxonomy": "tables.xlsx", "sheet": "skills", "encoding": "utf-8", "encoder": "none"},
        "gates": {
            "evaluate": [
                gate | {"kind": "task", "at_least": 0} for gate in (related | {"to": "trade"}, retrieval)
            ]
        },
    }
    Path("space.yaml").write_text(json.dumps(settings))
    run_json("build space.yaml")
    config = read_documents("builds/*/manifest.json")[0]["config"]
    assert (config["sources"][1]["sheet"], config["skills"]["sheet"]) == ("book", "skills")
    assert config["gates"]["evaluate"][0]["to"] == "trade"
    assert config["gates"]["evaluate"][1]["queries"].endswith("queries.csv")


@pytest.mark.parametrize("key", ["classifier", "translations"])
def test_skills_key_names_a_file(key, source_directory):
    Path("space.yaml").write_text(json.dumps(SETTINGS | {"skills": SETTINGS["skills"] | {key: "absent.csv"}}))
    result = CliRunner().invoke(main, ["build", "space.yaml"])
    assert (result.exit_code, "absent.csv" in result.stderr) == (1, True)


def test_variables_in_paths_and_lsa_encoder(source_directory, monkeypatch):
    monkeypatch.setenv("STORE_NAME", "named")
    Path("space.yaml").write_text(json.dumps(SETTINGS | {"store": "${STORE_NAME}"}))
    run_json("build space.yaml")
    assert Path("named.work").is_dir()
    shutil.move("encoder", "moved")
    with pytest.raises(LsaError):
        open_space("named").search("fuel")
    monkeypatch.setenv("LSA_ENCODER", "none")
    assert open_space("named").search("fuel")
    monkeypatch.setenv("LSA_ENCODER", str(source_directory / "moved"))
    assert open_space("named").encode(["fuel"]).shape == (1, 12)


@pytest.mark.parametrize("variable", ["LSA_CACHE_DIR", "XDG_CACHE_HOME"])
def test_cache_variable(variable, contract_directory, s3_bucket, tmp_path, monkeypatch):
    s3fs.S3FileSystem().put(str(contract_directory / "space"), f"{s3_bucket}/space", recursive=True)
    monkeypatch.delenv("LSA_CACHE_DIR", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    assert open_space(f"{s3_bucket}/space").search("engine", "task")
    assert any(path.is_file() for path in (tmp_path / "lsa-pipeline").rglob("*"))
