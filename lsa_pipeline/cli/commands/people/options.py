"""The options that the commands of `lsa people` share."""

import os
import re
from functools import wraps
from typing import Any

import click

from lsa_pipeline import sources
from lsa_pipeline.apps.workforce import Group, Merit, Need, Workforce, read_test_scores
from lsa_pipeline.cli.options import Command
from lsa_pipeline.cli.output import add_output_options, version_option
from lsa_pipeline.space import open_space, parse_where

brief_option = click.option("--brief", is_flag=True, help="One line for each result, without its tasks.")
exclude_option = click.option("--exclude", metavar="ID", multiple=True, help="A person to leave out.")


def add_workforce_options(command: Command) -> Command:
    """Add STORE and the options of every command. The command receives `workforce` and `output`."""

    @click.argument("store")
    @click.option("--person-kind", metavar="KIND", help="The people's kind, if it is not called person.")
    @click.option("--task-kind", metavar="KIND", help="The tasks' kind, if records hold several kinds.")
    @click.option("--similar-at", type=float, help="The score from which tasks are similar; else measured.")
    @version_option
    @add_output_options
    @wraps(command)
    def with_workforce(
        store: str,
        person_kind: str,
        task_kind: str,
        similar_at: float | None,
        version: str | None,
        **arguments: Any,
    ) -> None:

        if "where" in arguments:
            arguments["where"] = parse_where(arguments["where"])
        command(
            Workforce(open_space(store, version), person_kind, task_kind, similar_at=similar_at), **arguments
        )

    return with_workforce


def add_need_options(command: Command) -> Command:
    """Add the options that describe work. The command receives `need`, or None."""

    @click.option("--text", help="The work, in your own words.")
    @click.option("--file", type=click.Path(), help="A document that describes the work.")
    @click.option("--task", "tasks", metavar="ID", multiple=True, help="A task's id. May be repeated.")
    @click.option(
        "--like", metavar="KIND ID", nargs=2, multiple=True, help="A duty, occupation or other object."
    )
    @wraps(command)
    def with_need(
        *positional: Any, text: str | None, file: str | None, tasks: Any, like: Any, **arguments: Any
    ) -> None:

        is_unset = text is None and not (file or tasks or like)
        command(
            *positional,
            need=None if is_unset else Need(read_description(text, file), tasks, like),
            **arguments,
        )

    return with_need


def add_group_options(command: Command) -> Command:
    """Add the options that select people. The command receives `group`."""

    @click.option("--member", "ids", metavar="ID", multiple=True, help="A member. May be repeated.")
    @click.option("--members", metavar="FILE", help="A table with the members in a column `id`.")
    @click.option(
        "--group", metavar="CONDITION", multiple=True, help="Everyone with COLUMN=VALUE, as in --where."
    )
    @wraps(command)
    def with_group(*positional: Any, ids: Any, members: str | None, group: Any, **arguments: Any) -> None:

        if members:
            ids += tuple(sources.read_columns(members, ["id"])["id"].to_pylist())
        command(*positional, group=Group(ids, parse_where(group)), **arguments)

    return with_group


def add_merit_options(command: Command) -> Command:
    """Add the options for ratings and test scores. The command receives `merit`."""

    @click.option("--rating", metavar="COLUMN", help="Weigh this kept column of performance ratings.")
    @click.option(
        "--test-scores", metavar="FILE", help="Weigh a table of person, test and score, by relevance."
    )
    @click.option("--test-kind", metavar="KIND", default="test", show_default=True)
    @click.option(
        "--merit-weight", default=0.2, show_default=True, help="The most that these change a score by."
    )
    @wraps(command)
    def with_merit(
        *positional: Any,
        rating: str | None,
        test_scores: str | None,
        test_kind: str,
        merit_weight: float,
        **arguments: Any,
    ) -> None:

        tests = read_test_scores(test_scores) if test_scores else {}
        command(
            *positional,
            merit=Merit(rating, tests, test_kind, merit_weight) if rating or tests else None,
            **arguments,
        )

    return with_merit


def read_description(text: str | None, file: str | None) -> str:
    if not file:
        return text or ""
    from lsa_pipeline.apps.tables import read_document_text

    return f"{text or ''}\n\n{read_document_text(file)}"


def read_text_or_document(argument: str) -> str:
    """Read the document `argument` if it exists or looks like a file name; else return it as the text."""
    is_path = os.path.exists(argument) or re.fullmatch(r"\S+\.[a-z]{2,4}", argument)
    return read_description(None, argument) if is_path else argument
