"""Every command, option and argument, and the structure of each command's JSON and CSV."""

import csv
import json
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from lsa_pipeline import __version__
from lsa_pipeline.cli.main import main
from tests.contract.support import describe_json, run_command, run_json

COMMANDS = {
    "": "init preview plan build update search similar serve export synthesize training grade evaluate "
    "report diff schedule status versions verify rollback tag gc erase",
    "words": "choose coherence compare nearest suited",
    "clusters": "list map tree",
    "people": "downsize find gaps match profile record replace staff",
    "courses": "gaps overlap repeats system why",
    "skills": "curriculum extract gap recommend train",
    "structure": "ask compare interview questionnaire reference report score show terms",
    "study": "duties exams people",
}
COMMAND_PATHS = [f"{group} {name}".strip() for group, names in COMMANDS.items() for name in names.split()]

COURSES = "skills/courses.csv --text description --id id --taxonomy skills/taxonomy.csv --encoder none"
RATINGS = "ratings.csv --scale 1 7 --expert-group expert"
SYSTEM = "--text 'A drone with a jet engine and a network firewall. Its crew repairs hydraulic leaks.'"
MEDICS = "--group occupation_id=medic"

# These also take --csv.
TABLE_COMMANDS = [
    "search space 'repair a leak xyzzy'",
    "search space 'repair a leak' --kind passage",
    "search space --queries roles.csv --text description",
    "similar space occupation medic --to task",
    "words nearest space engine",
    "words compare space 'Repair the engine.' 'Bandage the wound.'",
    "words compare space --pairs pairs.csv",
    "words choose space engine fuel wound",
    "words coherence space --file manual/first-aid.md",
    "words suited space 'Repair the engine.' --kind passage",
    "clusters list space occupation --label title --count 3",
    "people record space P001",
    "people match space person P001",
    "people match space occupation medic --brief",
    "people match space --file manual/first-aid.md",
    "people replace space P001",
    "people find space --text 'Repair hydraulic leaks.' --task T208 --rating test_score",
    f"people profile space {MEDICS}",
    f"people gaps space {MEDICS} --like occupation nurse",
    f"people downsize space {MEDICS} --transfer 2",
    "people staff space roles.csv",
    "courses overlap space occupation --label title",
    "courses overlap space chapter occupation --matrix",
    "courses why space chapter maintenance occupation jet-mechanic",
    "courses gaps space chapter occupation --id maintenance --id networks "
    "--to-id crew-chief --to-id nurse --all",
    "courses repeats space chapter --threshold 0.01",
    f"courses system space {SYSTEM}",
    f"training space P001 {SYSTEM} --document training.md",
    f"training space --novice {SYSTEM} --relevant-from 0.05 --document training.md",
    f"training space --where occupation_id=medic {SYSTEM} --folder training --format md",
    f"skills extract {COURSES}",
    f"skills curriculum {COURSES}",
    f"skills curriculum {COURSES} --by-course",
    f"skills gap {COURSES} --vacancies skills/vacancies.csv --all",
    f"skills gap {COURSES} --occupation requirements.csv analyst",
    f"skills recommend {COURSES} --vacancies skills/vacancies.csv",
    "skills train skills/phrases.csv phrases.npz --model light --encoder encoder",
    "grade space answers.csv",
    "grade space marked-and-new.csv",
    "structure terms space manual",
    "structure questionnaire terms.csv",
    "structure reference space terms.csv",
    f"structure score {RATINGS}",
    f"structure compare {RATINGS}",
    "evaluate space retrieval judged.csv --kind task",
    "evaluate space retrieval judged.csv --kind task --sweep",
    "evaluate space related related.csv --kind occupation",
    "evaluate space similarity pairs.csv",
    "evaluate space choices choices.csv",
    "evaluate space grading marked.csv",
    "study exams space test --folds 2",
    "study people space",
    "study duties space duty --name activity",
]
OTHER_COMMANDS = [
    "preview space.yaml",
    "plan space.yaml",
    "clusters map space occupation map.svg",
    "clusters tree space occupation tree.svg",
    "export space tasks.txt --format word2vec --kind task",
    f"structure show {RATINGS} --store space --person L1",
    f"structure report {RATINGS} --store space -o cohort.html",
    "report space -o report.html",
    "status space",
    "versions space",
    "verify space",
]


def get_command(command_path):
    command = main
    for name in command_path.split():
        command = command.get_command(click.Context(command), name)
    return command


def describe_parameters(command):
    """Facts that an existing command line relies on. Python names of parameters are not among them."""
    facts = set()
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            labels = [f"argument {arguments.index(parameter)}"]
        else:
            labels = parameter.opts + parameter.secondary_opts
        is_flag, default = getattr(parameter, "is_flag", False), parameter.to_info_dict()["default"]
        properties = ["flag" if is_flag else f"nargs={parameter.nargs}"]
        properties += [] if parameter.required else ["optional"]
        properties += ["repeatable"] if parameter.multiple else []
        properties += [f"choice={choice}" for choice in getattr(parameter.type, "choices", ())]
        if not is_flag and default not in (None, (), []):
            properties.append(f"default={json.dumps(default, default=str)}")
        facts |= {f"{label} {property_name}" for label in labels for property_name in properties}
    return facts


@pytest.mark.parametrize("command_path", COMMAND_PATHS)
def test_command_keeps_its_parameters(command_path, assert_released):
    facts = describe_parameters(get_command(command_path))
    if command_path == "erase":  # `erase TARGET KIND ID` is run below; it may also take other forms
        facts = {fact for fact in facts if not fact.startswith("argument")}
    assert_released(f"parameters of {command_path}", facts)


def test_global_options_and_exit_codes(shared_workspace):
    assert __version__ in run_command("--version")
    assert run_command("-h") == run_command("--help")
    run_command("search", exit_code=2)
    run_command("similar space task no-such-id", exit_code=1)


@pytest.mark.parametrize("command_line", TABLE_COMMANDS + OTHER_COMMANDS)
def test_json_keeps_its_structure(command_line, shared_workspace, assert_released):
    assert_released(f"{command_line} --json", describe_json(run_json(command_line)))


@pytest.mark.parametrize("command_line", TABLE_COMMANDS)
def test_csv_keeps_its_columns(command_line, shared_workspace, assert_released):
    header = next(csv.reader(run_command(f"{command_line} --csv").lstrip("\ufeff").splitlines()))
    assert_released(f"{command_line} --csv", header)


@pytest.mark.parametrize(
    ("command_line", "stdin"),
    [
        ("structure interview --ideas 1", "engine\nwound\nsafe\nunsafe\nfuel\noil\n\n"),
        ("structure ask terms.csv -o asked.csv --reasons", "7\nfuel burns\n1\n\n7\n\n"),
        ("init tasks.csv manual -o drafted.yaml", None),
    ],
    ids=["interview", "ask", "init"],
)
def test_json_of_interactive_and_file_commands(command_line, stdin, private_workspace, assert_released):
    assert_released(f"{command_line} --json", describe_json(run_json(command_line, stdin=stdin)))


def test_json_of_commands_that_change_a_store(private_workspace, assert_released):
    def check_command(case, command_line, exit_code=0):
        result = run_json(command_line, exit_code)
        # The manifest is the same in every result, so only the first build's is compared.
        facts = {fact for fact in describe_json(result) if case == "build" or ".manifest." not in fact}
        assert_released(case, facts)
        return result

    assert check_command("build", "build space.yaml")["version"] == 1
    assert check_command("unchanged build", "build space.yaml")["version"] == 1
    with open("tasks.csv", "a") as file:
        file.write("T998,medic,Treat a patient.\n")
    assert check_command("update", "update space.yaml")["version"] == 2
    check_command("tag", "tag space audit 1")
    check_command("moved tag", "tag space audit 2 --move")
    check_command("deleted tag", "tag space audit --delete")
    check_command("erase", "erase space person P002")
    run_command("similar space person P002", exit_code=1)
    assert run_json("build space.yaml --force")["version"] == 4
    check_command("rollback", "rollback space 3")
    check_command("versions after a rollback", "versions space")
    check_command("gc", "gc space --keep 1 --grace 0s --delete")
    assert check_command("stale status", "status space --max-age 0.001s", exit_code=1)["state"] == "stale"
    Path("tasks.csv").write_text("wrong,columns\n1,2\n")
    run_command("build space.yaml", exit_code=1)
    assert check_command("failing status", "status space", exit_code=1)["state"] == "failing"
    next(Path("space/builds").glob("*/term-vectors.arrow")).write_bytes(b"corrupt")
    assert check_command("failed verify", "verify space", exit_code=1)["ok"] is False


def test_json_of_diff(shared_workspace, assert_released):
    result = run_json("diff space")
    assert result["kinds"]["task"]["added"] == ["T999"]
    # Which kinds have neighbours that moved depends on rounding, so the kinds are merged.
    assert_released("diff", describe_json(result | {"kinds": list(result["kinds"].values())}))


def test_build_without_a_configuration(private_workspace):
    run_json("build manual --store mine")
    assert list(run_json("versions mine")[0]["objects"]) == ["document"]


def test_json_of_synthesize(tmp_path, monkeypatch, assert_released):
    monkeypatch.chdir(tmp_path)
    code = "O*NET-SOC Code"
    tasks = [[str(index), "ab"[index % 2], f"Task {index}", "Core"] for index in range(12)]
    tables = {
        "Task Statements": [["Task ID", code, "Task", "Task Type"], *tasks],
        "Occupation Data": [[code, "Title"], ["a", "Mechanic"], ["b", "Medic"]],
        "Related Occupations": [[code, f"Related {code}"], ["a", "b"], ["b", "a"]],
        "DWA Reference": [["DWA ID", "Element ID", "Element Name"], ["d", "e", "Repairing"]],
        "Tasks to DWAs": [["Task ID", "DWA ID"], *([task[0], "d"] for task in tasks)],
    }
    for name, rows in tables.items():
        with xlsxwriter.Workbook(f"{name}.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    facts = describe_json(run_json("synthesize . output --people 5"))
    assert_released("synthesize", facts | {f"file {path.name}" for path in Path("output").iterdir()})


def test_exported_files_keep_their_names(shared_workspace, tmp_path):
    run_json(f"export space {tmp_path}/tasks.npz --format numpy --kind task")
    with np.load(tmp_path / "tasks.npz") as arrays:
        assert {"ids", "vectors"} <= set(arrays)
    run_json(f"export space {tmp_path}/tasks.parquet --format parquet --kind task")
    assert {"id", "text", "vector"} <= set(pq.read_schema(tmp_path / "tasks.parquet").names)
    run_json(f"export space {tmp_path}/words.parquet --format parquet")
    assert {"id", "term", "documents", "vector"} <= set(pq.read_schema(tmp_path / "words.parquet").names)
    run_json(f"export space {tmp_path}/projector --format projector --kind task")
    assert {"vectors.tsv", "metadata.tsv"} <= {path.name for path in (tmp_path / "projector").iterdir()}
