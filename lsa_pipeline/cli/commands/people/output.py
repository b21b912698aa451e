"""Terminal and table output of `lsa people`."""

from collections.abc import Sequence
from typing import Any

import click

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.workforce import Match, Retraining, Staffing, TaskMatch
from lsa_pipeline.cli.output import Output, print_names, print_note, sanitize_line
from lsa_pipeline.reporting.result_tables import ResultTable

_STRENGTH_LABELS = {"strong": "strong", "possible": "possible", "none": "no match"}
_MAX_REASON_LENGTH = 400


def print_task(task: TaskMatch) -> None:
    click.echo(f"    {task.status:8} {sanitize_line(task.text)}")
    # For free text, even a distant task shows why the person was found.
    if task.status == "similar" or (task.status == "missing" and task.id is None and task.score > 0):
        click.echo(f"      nearest, {task.score:.2f}: {sanitize_line(task.nearest_text)}")


def format_columns(columns: dict[str, Any]) -> str:
    return sanitize_line(
        ", ".join(f"{name} {value}" for name, value in columns.items() if value not in (None, ""))
    )


def print_matches(matches: Sequence[Match], brief: bool) -> None:
    for candidate in matches:
        counts = ", ".join(f"{len(candidate.having(status))} {status}" for status in tabulation.TASK_STATUSES)
        merit = f"; merit {candidate.merit:.2f}" * (candidate.merit != 1)
        strength = _STRENGTH_LABELS[candidate.strength] + "; " if candidate.strength else ""
        line = f"{candidate.score:.3f}  {sanitize_line(candidate.id)}  ({strength}{counts}{merit})"
        click.echo(f"{line}  {format_columns(candidate.columns)}".rstrip())
        if candidate.reason and not brief:
            click.echo(f"    {sanitize_line(candidate.reason, _MAX_REASON_LENGTH)}")
        for status in () if brief else tabulation.TASK_STATUSES:
            for task in candidate.having(status):
                print_task(task)


def show_matches(output: Output, matches: Sequence[Match], brief: bool, result: Any) -> None:
    if not matches:
        print_note("Nothing that passes the filter is at all alike.")
    elif all(match.strength == "none" and match.reason for match in matches):
        print_note("Nobody is a plausible match. These are the nearest people.")
    if output.is_terminal:
        print_matches(matches, brief)
    else:
        output.write_table(*tabulation.tabulate_matches(matches, brief), result)


def show_staffing(output: Output, staffing: Staffing, brief: bool) -> None:
    if output.is_terminal:
        for role in staffing.roles:
            click.echo(f"{sanitize_line(role.role)}: {len(role.people)} of {role.headcount} posts filled")
            print_matches(role.people, brief)
            if role.alternates:
                click.echo("Alternates:")
                print_matches(role.alternates, brief=True)
            if role.nearest:
                click.echo("Nearest, but not suitable:")
                print_matches(role.nearest, brief=True)
            click.echo()
    else:
        output.write_table(*tabulation.tabulate_staffing(staffing, brief), staffing)
    for role in staffing.roles:
        print_names(f"{role.role}: unknown words", role.unknown_words)
        if role.unfilled:
            print_note(f"{role.role}: {role.unfilled} of {role.headcount} posts unfilled. {role.reason}")


def show_retraining(output: Output, retraining: Retraining, brief: bool) -> None:
    print_names("Unknown words", retraining.unknown_words)
    if not retraining.people:
        print_note("Nobody who passes the filter has related experience.")
    if not output.is_terminal:
        return output.write_table(*_tabulate_retraining(retraining, brief), retraining)
    for person in retraining.people:
        counts = f"{len(person.to_learn)} of {len(person.to_learn) + len(person.known)} tasks to learn"
        line = f"{person.remaining:.3f}  {sanitize_line(person.id)}  ({counts})"
        click.echo(f"{line}  {format_columns(person.columns)}".rstrip())
        for task in () if brief else person.to_learn:
            print_task(task)


def _tabulate_retraining(retraining: Retraining, brief: bool) -> ResultTable:
    """Return one row for each task that each person has to learn, or for each person if `brief`."""
    task_columns = [] if brief else ["task_id", "task", "likeness", "nearest_task_id", "nearest_task"]
    rows: list[list[object]] = []
    for person in retraining.people:
        tasks = [] if brief else person.to_learn
        task_rows = [[task.id, task.text, task.score, task.nearest_id, task.nearest_text] for task in tasks]
        cells = [person.id, person.remaining, len(person.to_learn)]
        rows += [[*cells, *task_cells] for task_cells in task_rows or [[None] * len(task_columns)]]
    return ResultTable(["id", "remaining", "to_learn", *task_columns], rows)
