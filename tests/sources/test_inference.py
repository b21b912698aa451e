import json
import sqlite3
import zipfile
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pptx import Presentation

from lsa_pipeline import build_space, load_config, open_space
from lsa_pipeline.sources import infer_sources
from lsa_pipeline.sources.inference.naming import iter_kind_names
from tests.support.lakehouse import create_iceberg_table, run_sqlite
from tests.support.postgres import PASSWORD
from tests.support.sources import write_file
from tests.support.topic_corpus import generate_documents, run_cli, run_cli_json, write_csv

ROWS = generate_documents()[:-1]
TASK_VALUES = ", ".join(str((index, topic, text)) for index, (_, text, topic) in enumerate(ROWS))
CREATE_TABLES = f"""
CREATE TABLE "Job Tasks" (task_id int, occupation_code text, statement text);
INSERT INTO "Job Tasks" VALUES {TASK_VALUES};
CREATE TABLE occupations (code text, title text);
INSERT INTO occupations VALUES ('medicine', 'Nurse'), ('cars', 'Mechanic'), ('cooking', 'Cook');
CREATE TABLE records (id int, person_id int, task_id int, hours int, updated_time text);
INSERT INTO records VALUES
    (1, 1, 5, 10, 'noon'), (2, 1, 6, 2, 'noon'), (3, 2, 30, 4, 'noon'), (4, 2, 5, 1, 'noon');
CREATE TABLE people (id int, name text);
INSERT INTO people VALUES (1, 'Made Up'), (2, 'Not Real');
CREATE TABLE empty (id int);
"""


def create_table(start):
    """Return ten of the rows."""
    return pa.table(list(zip(*ROWS[start : start + 10], strict=True)), ["id", "text", "topic"])


def infer_settings(*paths):
    sources, _ = infer_sources(list(map(str, paths)))
    return {source.settings["kind"]: source.settings for source in sources if source.is_usable}


def initialize_and_build(directory, *paths):
    config_path = directory / "project" / "lsa.yaml"
    config_path.parent.mkdir()
    result = run_cli("init", *paths, "-o", config_path, "--store", directory / "space")
    assert result.exit_code == 0, result.output
    assert PASSWORD not in result.output + config_path.read_text()
    build_space(load_config(config_path).model_copy(update={"dimensions": 4}))
    return open_space(directory / "space")


def test_every_kind_of_source_in_a_directory_is_recognized(tmp_path):
    root = tmp_path / "input"
    write_deltalake(root / "lake/duties", create_table(0))
    DeltaTable(root / "lake/duties").delete("id = 'medicine 0'")
    with create_iceberg_table(root / "lake/missions", create_table(10).schema) as table:
        table.append(create_table(10))
    pq.write_to_dataset(create_table(35), root / "lake/lessons", partition_cols=["topic"])
    with zipfile.ZipFile(root / "export.zip", "w") as archive:
        archive.writestr("reports.csv", create_table(20).to_pandas().to_csv())
        archive.writestr("README.txt", "These reports are made up.")
    write_file(root / "README.md", "This data is made up.")
    write_file(root / "exams/brakes.gift", "Which fluid stops a car? {=Brake fluid ~Fuel}\n")
    write_file(root / "exams/tools.txt", "Which tool turns a nut?\nA. Wrench\nB. Brush\nANSWER: A\n")
    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Checking the engine and the brakes"
    deck.save(root / "course.pptx")
    space = initialize_and_build(tmp_path, root)
    counts = {kind: files.count for kind, files in space.manifest.kinds.items()}
    assert counts == {
        "duty": 9,
        "mission": 10,
        "lesson": 10,
        "report": 10,
        "item": 2,
        "test": 2,
        "passage": 1,
        "manual": 1,
    }


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_the_tables_of_a_database_are_related(tmp_path, request, monkeypatch, engine):
    if engine == "sqlite":
        run_sqlite(write_file(tmp_path / "input/hr.db", b""), CREATE_TABLES)
        path = tmp_path / "input"
    else:
        path = request.getfixturevalue("postgres_url")
        request.getfixturevalue("postgres_server").run_sql(path, CREATE_TABLES)
        assert PASSWORD not in str(run_cli_json("init", path, "-o", "-"))
        monkeypatch.setenv("HR_DATABASE", path)
    space = initialize_and_build(tmp_path, path)
    assert space.record("occupation", "cars")["title"] == "Mechanic"
    assert space.parts("person", "2")["id"].to_pylist() == ["30", "5"]
    assert (len(space.ids("task")), "name" in space.columns("person")) == (len(ROWS), False)


@pytest.mark.parametrize("name", ["tasks.parquet", "tasks.db"])
def test_embeddings_json_and_binary_columns_are_not_text(tmp_path, name):
    frame = create_table(0).rename_columns({"text": "statement"}).to_pandas()
    frame["embedding"] = [[index + 1e-7 * offset for offset in range(200)] for index in range(10)]
    frame["audit"] = [json.dumps({"note": f"edit {index} " * 100}) for index in range(10)]
    frame["photo"] = [b"\xff a b " * (100 + index) for index in range(10)]
    if name.endswith(".parquet"):
        frame.to_parquet(tmp_path / name)
    else:
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            frame.assign(embedding=frame["embedding"].map(str)).to_sql("tasks", connection, index=False)
    assert infer_settings(tmp_path / name)["task"]["text"] == "statement"


def test_a_title_that_repeats_with_the_occupation_is_the_occupation_s(tmp_path):
    rows = [[topic, topic.title(), index, text] for index, (_, text, topic) in enumerate(ROWS)]
    write_csv(tmp_path / "Statements 2026.csv", "SOC_Code Title taskId Statement", rows)
    write_csv(tmp_path / "ratings.csv", "taskId Statement rating", [[*row[2:], 3] for row in rows * 2])
    space = initialize_and_build(tmp_path, tmp_path)
    assert set(space.manifest.kinds) == {"task", "occupation"}
    assert space.objects("occupation")["Title"].to_pylist() == [id.title() for id in space.ids("occupation")]
    assert "Title" not in space.columns("task")


def test_service_records_may_repeat_the_tasks_texts(tmp_path):
    tasks = [[index, text] for index, (_, text, _) in enumerate(ROWS)]
    write_csv(tmp_path / "tasks.csv", "task_id task", tasks)
    write_csv(tmp_path / "log.csv", "person_id task_id task", [[id, *row] for id in "ab" for row in tasks])
    assert infer_settings(tmp_path)["person"]["part_id"] == "task_id"


def test_names_and_contact_details_are_not_published(tmp_path):
    rows = [
        [f"555-01{index:02}", f"Made Up Name {index}", f"{index} Not A Real Street", index]
        for index in range(20)
    ]
    write_csv(
        tmp_path / "sailors.csv",
        "phone_number name address id notes",
        [[*row, ROWS[row[3]][1]] for row in rows],
    )
    write_csv(tmp_path / "contacts.csv", "phone_number name address id", rows)
    path = [str(tmp_path / "sailors.csv")]
    assert infer_settings(tmp_path) == {
        "sailor": {"kind": "sailor", "path": path, "id": "id", "text": "notes"}
    }


def test_only_the_readme_of_the_data_set_is_skipped(tmp_path):
    for name in "README.md", "LICENSE.txt", "intro.md", "water/README.md", "water/finding.md":
        write_file(tmp_path / name, "Some words.")
    assert infer_settings(tmp_path)["passage"]["path"] == [f"{tmp_path}/intro.md", f"{tmp_path}/water"]
    assert infer_settings(tmp_path / "README.md")["passage"]["path"] == [f"{tmp_path}/README.md"]


def test_an_archive_beside_its_extracted_files_is_not_read_twice(tmp_path):
    write_file(tmp_path / "manual/care.md", "Clean the wound.")
    with zipfile.ZipFile(tmp_path / "manual.zip", "w") as archive:
        archive.write(tmp_path / "manual/care.md", "care.md")
    assert infer_settings(tmp_path)["passage"]["path"] == [str(tmp_path)]


@pytest.mark.parametrize(
    ("id_column", "table_name", "expected"),
    [
        ("Task ID", "Task Statements", "task"),
        ("O*NET-SOC Code", "data", "occupation"),
        ("id", "acme_vacancies_2019", "vacancy"),
        ("jd_id", "exports/OpenJobs", "job"),
        (None, "classes/train", "class"),
        ("id", "people", "person"),
        (None, "2026", "record"),
    ],
)
def test_kind_names(id_column, table_name, expected):
    assert next(iter_kind_names(id_column, table_name)) == expected
