"""Duty lists and synthetic service records, generated from a copy of the O*NET database."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.output_files import translate_write_errors
from lsa_pipeline.sources import read_columns

MAX_PEOPLE = 2_000_000

_CODE_COLUMN = "O*NET-SOC Code"
_OPTIONAL_COLUMNS = {"Description"}
_MIN_TASKS_PER_DUTY = 3
_CROSS_TRAINED_FRACTION = 0.3  # of the people; they also perform some tasks of a related occupation
_UNIT_SIZE = 200
_ATTRIBUTION = """\
# The people are synthetic. The tasks and occupations are from the O*NET database of the U.S. Department of
# Labor, Employment and Training Administration, under CC BY 4.0; the duty lists are derived from it.
"""

Rows = list[dict[str, str]]


@dataclass(frozen=True)
class SyntheticDataset:
    """A summary of a generated dataset.

    Attributes:
        config: The path of its configuration file.
        tasks: The number of tasks.
        occupations: The number of occupations.
        duties: The number of duty lists.
        people: The number of people.
        records: The number of (person, task) rows in the service records.
    """

    config: str
    tasks: int
    occupations: int
    duties: int
    people: int
    records: int


def generate_dataset(
    onet_directory: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    *,
    person_count: int = 9000,
    seed: int = 0,
    manuals: str | os.PathLike[str] | None = None,
    background: str | os.PathLike[str] | None = None,
) -> SyntheticDataset:
    """Write five CSV files and `config.yaml`.

    Args:
        onet_directory: The directory with the Excel files of the O*NET database.
        output_directory: A new or empty directory.
        person_count: The number of people, from 1 to 2,000,000.
        seed: The random seed. The output is deterministic for a seed.
        manuals: A directory of documents. It is referenced in the configuration, and not read.
        background: Documents, or tables with a column `text`. They too are only referenced.

    Returns:
        The configuration's path and the row counts.

    Raises:
        InputError: If `person_count` is out of range, an O*NET file is missing or invalid, or
            `output_directory` is not empty or not writable.
    """
    onet_directory, output_directory = Path(onet_directory), Path(output_directory)
    if not 1 <= person_count <= MAX_PEOPLE:
        raise InputError(f"Expected from 1 to {MAX_PEOPLE:,} people, found {person_count:,}.")
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory} is not an empty directory. Specify a new or empty one.")
    tasks = _read_onet_table(
        onet_directory,
        "Task Statements",
        task_id="Task ID",
        occupation_id=_CODE_COLUMN,
        task="Task",
        type="Task Type",
    )
    codes = {task["occupation_id"] for task in tasks}
    occupations = _read_onet_table(
        onet_directory,
        "Occupation Data",
        occupation_id=_CODE_COLUMN,
        title="Title",
        description="Description",
    )
    related_codes = defaultdict(list)
    for row in _read_onet_table(
        onet_directory, "Related Occupations", code=_CODE_COLUMN, related_code=f"Related {_CODE_COLUMN}"
    ):
        if row["related_code"] in codes:
            related_codes[row["code"]].append(row["related_code"])
    duties = _derive_duties(onet_directory, tasks)
    roster, records = _generate_people(
        tasks, duties, related_codes, person_count, np.random.default_rng(seed)
    )
    tables = {
        "tasks": pa.Table.from_pylist(tasks),
        "occupations": pa.Table.from_pylist([row for row in occupations if row["occupation_id"] in codes]),
        "duties": pa.Table.from_pylist(duties),
        "people": roster,
        "service_records": records,
    }
    config_text = yaml.safe_dump(
        _create_settings(manuals, background), sort_keys=False, default_flow_style=None
    )
    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            pyarrow.csv.write_csv(table, output_directory / f"{name}.csv")
        (config_path := output_directory / "config.yaml").write_text(_ATTRIBUTION + config_text, "utf-8")
    duty_count = len({row["duty_id"] for row in duties})
    return SyntheticDataset(str(config_path), len(tasks), len(codes), duty_count, person_count, len(records))


def _read_onet_table(onet_directory: Path, table_name: str, **columns: str) -> Rows:
    """Read the O*NET `columns`, each renamed to its keyword."""
    if not (path := onet_directory / f"{table_name}.xlsx").is_file():
        raise InputError(
            f"{onet_directory} has no {path.name}. Specify the directory with O*NET's Excel files."
        )
    optional = [name for name in columns.values() if name in _OPTIONAL_COLUMNS]
    table = read_columns(path, [name for name in columns.values() if name not in optional], optional=optional)
    return [{key: row.get(name) or "" for key, name in columns.items()} for row in table.to_pylist()]


def _derive_duties(onet_directory: Path, tasks: Rows) -> Rows:
    """Group each occupation's tasks into duty lists, by general work activity."""
    reference = _read_onet_table(
        onet_directory, "DWA Reference", dwa="DWA ID", element="Element ID", name="Element Name"
    )
    elements = {row["dwa"]: row["element"] for row in reference}
    names = {row["element"]: row["name"] for row in reference}
    code_by_task = {task["task_id"]: task["occupation_id"] for task in tasks}
    tasks_by_duty: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in _read_onet_table(onet_directory, "Tasks to DWAs", task="Task ID", dwa="DWA ID"):
        if row["task"] in code_by_task and row["dwa"] in elements:
            tasks_by_duty[code_by_task[row["task"]], elements[row["dwa"]]].add(row["task"])
    return [
        {
            "duty_id": f"{code}:{element}",
            "occupation_id": code,
            "activity": names[element],
            "task_id": task_id,
        }
        for (code, element), task_ids in sorted(tasks_by_duty.items())
        if len(task_ids) >= _MIN_TASKS_PER_DUTY
        for task_id in sorted(task_ids)
    ]


def _generate_people(
    tasks: Rows,
    duties: Rows,
    related_codes: dict[str, list[str]],
    person_count: int,
    rng: np.random.Generator,
) -> tuple[pa.Table, pa.Table]:
    """Return the roster, and the service records sorted by person."""
    task_rows_by_code = defaultdict(list)
    for row, task in enumerate(tasks):
        task_rows_by_code[task["occupation_id"]].append(row)
    codes = sorted(task_rows_by_code)
    duty_by_task = {row["task_id"]: row["duty_id"] for row in duties}
    task_duties = np.array([duty_by_task.get(task["task_id"], task["task_id"]) for task in tasks])
    task_priors = np.array([0.5 if task["type"] == "Supplemental" else 1.0 for task in tasks])
    occupations = rng.permutation(np.resize(rng.permutation(len(codes)), person_count))
    grades = 1 + rng.binomial(8, 0.4, person_count)
    entries = []

    def assign_tasks(members: np.ndarray, code: str, task_fractions: np.ndarray, time_scale: float) -> None:
        """Draw preferences by duty and by task. Assign each member's top tasks, with proportional time."""
        rows = np.array(task_rows_by_code[code])
        duty_indices, shape = np.unique(task_duties[rows], return_inverse=True)[1], (len(members), len(rows))
        preferences = (
            rng.gamma(1.5, size=shape)[:, duty_indices] * rng.gamma(2, size=shape) * task_priors[rows]
        )
        ranks = (-preferences).argsort(axis=1).argsort(axis=1)
        member_indices, task_indices = np.nonzero(ranks < np.maximum(2, task_fractions * len(rows))[:, None])
        entries.append(
            (
                members[member_indices],
                rows[task_indices],
                time_scale * preferences[member_indices, task_indices],
            )
        )

    for index, code in enumerate(codes):
        members = np.flatnonzero(occupations == index)
        assign_tasks(members, code, rng.uniform(0.15, 0.45, len(members)) + 0.04 * grades[members], 1.0)
        if secondary_codes := related_codes[code][:5]:
            cross_trained = members[rng.random(len(members)) < _CROSS_TRAINED_FRACTION]
            choices = rng.integers(len(secondary_codes), size=len(cross_trained))
            for choice in np.unique(choices):
                trainees = cross_trained[choices == choice]
                assign_tasks(trainees, secondary_codes[choice], rng.uniform(0.05, 0.25, len(trainees)), 0.3)

    person_rows, task_rows, times = map(np.concatenate, zip(*entries, strict=True))
    percentages = np.maximum(0.1, np.round(100 * times / np.bincount(person_rows, times)[person_rows], 1))
    order, unit_count = np.lexsort((task_rows, person_rows)), -(-person_count // _UNIT_SIZE)
    ids = pa.array([f"P{number:0{len(str(person_count))}}" for number in range(1, person_count + 1)])
    roster = {
        "person_id": ids,
        "occupation_id": pa.array(codes).take(occupations),
        "unit": [f"U{unit + 1}" for unit in rng.integers(unit_count, size=person_count).tolist()],
        "grade": grades,
        "available": np.where(rng.random(person_count) < 0.8, "yes", "no"),
        "rating": 1 + rng.binomial(4, 0.6, person_count),
    }
    records = {
        "person_id": ids.take(person_rows[order]),
        "task_id": pa.array([task["task_id"] for task in tasks]).take(task_rows[order]),
        "time_spent": percentages[order],
    }
    return pa.table(roster), pa.table(records)


def _create_settings(
    manuals: str | os.PathLike[str] | None, background: str | os.PathLike[str] | None
) -> dict[str, Any]:
    def create_source(kind: str, file_stem: str, **settings: Any) -> dict[str, Any]:
        return {"kind": kind, "path": f"{file_stem}.csv", "id": f"{kind}_id", **settings}

    task_parts = {"parts": "task", "part_id": "task_id"}
    sources = [
        create_source("task", "tasks", text="task", keep=["occupation_id", "type"]),
        create_source("occupation", "tasks", **task_parts),
        create_source("occupation", "occupations", text=["title", "description"], keep=["title"]),
        create_source("duty", "duties", **task_parts, keep=["occupation_id", "activity"]),
        create_source("person", "service_records", **task_parts, weight="time_spent"),
        create_source("person", "people", keep=["occupation_id", "unit", "grade", "available", "rating"]),
    ]
    if manuals:
        sources.append({"kind": "passage", "path": os.path.abspath(manuals), "group_by": {"manual": "$file"}})
    if background:
        sources.append({"kind": "reading", "path": os.path.abspath(background), "background": True})
    return {"store": "space", "sources": sources}
