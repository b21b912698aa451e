"""The `lsa people` command group."""

from typing import Any, get_args

import click

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps import workforce as workforce_app
from lsa_pipeline.apps.workforce import Group, Need, Strength, Workforce
from lsa_pipeline.cli.commands.people import output as people_output
from lsa_pipeline.cli.commands.people.options import (
    add_group_options,
    add_merit_options,
    add_need_options,
    add_workforce_options,
    brief_option,
    exclude_option,
    read_description,
    read_text_or_document,
)
from lsa_pipeline.cli.options import (
    file_options,
    format_examples,
    pop_file_settings,
    top_option,
    where_option,
)
from lsa_pipeline.cli.output import Output, print_names, print_note, sanitize_line


@click.group()
def people() -> None:
    """Match people to work, staff a mission, or downsize.

    A score measures text similarity, to inform a person's decision.
    """


@people.command()
@add_workforce_options
@click.argument("id")
def record(workforce: Workforce, id: str, output: Output) -> None:
    """List a person's tasks, with their shares of time."""
    entries = workforce.record(id)
    output.write_table(
        ["share", "task_id", "task"], ([entry.share, entry.id, entry.text] for entry in entries), entries
    )


@people.command(
    epilog=format_examples(
        "lsa people match spaces/example person P001 --to occupation",
        'lsa people match spaces/example --text "I repair jet engines."',
    )
)
@add_workforce_options
@click.argument("subject", nargs=2, metavar="[KIND ID]", required=False)
@click.option("--text", help="An account of experience, in place of KIND ID.")
@click.option("--file", type=click.Path(), help="The same in a document, such as a resume.")
@click.option("--to", metavar="KIND", multiple=True, help="By default people, or for them each kind of work.")
@top_option
@click.option("--all", "list_all", is_flag=True, help="Every object, and not just the top ones.")
@where_option
@brief_option
def match(
    workforce: Workforce,
    subject: tuple[str, str] | None,
    text: str | None,
    file: str | None,
    to: tuple[str, ...],
    top: int,
    list_all: bool,
    where: Any,
    brief: bool,
    output: Output,
) -> None:
    """Match a person to work, or work to people.

    A resume can stand in for the person. Work is tasks, duties and occupations.
    """

    if bool(subject) == (text is not None or bool(file)):
        raise click.UsageError("Give either KIND ID, or --text or --file.")
    description, matches = read_description(text, file), list[workforce_app.Match]()
    for kind in to or (
        workforce.work_kinds if not subject or subject[0] == workforce.person else [workforce.person]
    ):
        if subject:
            matches += workforce_app.match(
                workforce, *subject, kind, top=None if list_all else top, where=where
            )
        else:
            matches += workforce_app.match_text(
                workforce, description, kind, top=None if list_all else top, where=where
            ).matches
    print_names("Unknown words", workforce.space.unknown_words(description))
    people_output.show_matches(output, matches, brief, matches)


@people.command()
@add_workforce_options
@click.argument("id")
@top_option
@where_option
@brief_option
def replace(workforce: Workforce, id: str, top: int, where: Any, brief: bool, output: Output) -> None:
    """List the people most like one person.

    Their records are shown side by side.
    """

    matches = workforce_app.replace(workforce, id, top=top, where=where)
    people_output.show_matches(output, matches, brief, matches)


@people.command(epilog=format_examples('lsa people find spaces/example --text "Repair engines." --task T208'))
@add_workforce_options
@add_need_options
@top_option
@where_option
@exclude_option
@add_merit_options
@brief_option
def find(workforce: Workforce, need: Need | None, brief: bool, output: Output, **options: Any) -> None:
    """Find people for a need, given as tasks or free text."""

    result = workforce_app.find(workforce, need or "", **options)
    print_names("Unknown words", result.unknown_words)
    people_output.show_matches(output, result.matches, brief, result)


@people.command(
    epilog=format_examples('lsa people retrain spaces/example --text "Inspect drones and solder wiring."')
)
@add_workforce_options
@click.argument("description", metavar="[NEED]", required=False)
@add_need_options
@top_option
@where_option
@exclude_option
@brief_option
def retrain(
    workforce: Workforce,
    description: str | None,
    need: Need | None,
    brief: bool,
    output: Output,
    **options: Any,
) -> None:
    """List who has least to learn for new work, and what.

    NEED is a document or a text that describes the work. The options can describe it too.
    """

    need = need or Need()
    if description:
        need = Need(f"{need.text}\n\n{read_text_or_document(description)}", need.tasks, need.like)
    people_output.show_retraining(output, workforce_app.retrain(workforce, need, **options), brief)


@people.command(epilog=format_examples("lsa people profile spaces/example --group occupation_id=medic"))
@add_workforce_options
@add_group_options
@top_option
def profile(workforce: Workforce, group: Group, top: int, output: Output) -> None:
    """Show what a group does, and the work most like it."""

    result = workforce_app.profile(workforce, group, top=top)
    print_names("Members without a record", result.without_record)
    tasks = result.tasks
    if output.is_terminal:
        click.echo(f"{len(result.members):,} members; cohesion {result.cohesion:.3f}; {len(tasks):,} tasks.")
        for kind, matches in result.nearest.items():
            click.echo(f"\nNearest of the kind {kind}:")
            people_output.print_matches(matches, brief=True)
        click.echo("\nThe tasks that take most time:")
        tasks = tasks[:top]
    output.write_table(*tabulation.tabulate_group_tasks(tasks), result)


@people.command(
    epilog=format_examples("lsa people gaps spaces/example --member P001 --like occupation crew-chief")
)
@add_workforce_options
@add_group_options
@add_need_options
@top_option
@where_option
@brief_option
def gaps(
    workforce: Workforce, group: Group, need: Need | None, top: int, where: Any, brief: bool, output: Output
) -> None:
    """Show what a group lacks, and who best fills the gaps."""

    result = workforce_app.gaps(workforce, group, need or "", top=top, where=where)
    print_names("Members without a record", result.without_record)
    print_names("Unknown words", result.unknown_words)
    if not output.is_terminal:
        return output.write_table(*tabulation.tabulate_group_gaps(result), result)
    click.echo(f"The group's similarity to the target is {result.score:.3f}.")
    output.write_table(
        ["people", "status", "task"],
        ([item.people, item.task.status, item.task.text] for item in result.tasks),
    )
    if any(not cover.people for cover in result.tasks):
        click.echo(
            "\nWho best fills the gaps:" if result.fillers else "\nNobody else has done such work either."
        )
        people_output.print_matches(result.fillers, brief)


@people.command(epilog=format_examples('lsa people downsize spaces/example --group "years>=5" --transfer 3'))
@add_workforce_options
@add_group_options
@click.option("--transfer", "count", type=int, required=True, help="How many must leave.")
@click.option("--keep", metavar="ID", multiple=True, help="A member who must stay. May be repeated.")
@add_need_options
@brief_option
def downsize(
    workforce: Workforce, group: Group, count: int, keep: Any, need: Need | None, brief: bool, output: Output
) -> None:
    """Choose whom to transfer out of a group.

    Those who stay are then most like the group as it was, or like the work given.
    """

    result = workforce_app.downsize(workforce, group, count, keep=keep, target=need)
    print_names("Members without a record, who stay", result.without_record)
    print_names("Unknown words", result.unknown_words)
    if output.is_terminal:
        click.echo(
            f"Similarity to the target: {result.before:.4f} before, {result.after:.4f} after. Transfer:"
        )
        for transfer in result.transfers:
            click.echo(
                f"{sanitize_line(transfer.id)}  ({len(transfer.uncovered)} uncovered)  "
                f"{people_output.format_columns(transfer.columns)}"
            )
            for task in () if brief else transfer.uncovered:
                people_output.print_task(task)
    else:
        output.write_table(*tabulation.tabulate_downsizing(result, brief), result)
    if result.uncovered:
        missing = sum(task.status == "missing" for task in result.uncovered)
        print_note(
            f"Warning: tasks that nobody who stays has done: {len(result.uncovered):,}, of which {missing:,} "
            "have nothing similar either."
        )


@people.command(epilog=format_examples("lsa people staff spaces/example examples/roles.csv --brief"))
@add_workforce_options
@click.argument("roles")
@where_option
@exclude_option
@add_merit_options
@click.option("--alternates", type=click.IntRange(0), default=3, show_default=True, help="For each role.")
@click.option(
    "--min-strength",
    type=click.Choice(get_args(Strength)),
    default="possible",
    show_default=True,
    help="The weakest match that fills a post.",
)
@click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1),
    default=0.0,
    show_default=True,
    help="The share of a role's tasks that a suitable person has done, or done the like of.",
)
@click.option(
    "--min-likeness",
    type=click.FloatRange(0, 1),
    default=0.33,
    show_default=True,
    help="The share of anybody's best score for a role that a suitable person has.",
)
@file_options
@brief_option
def staff(workforce: Workforce, roles: str, brief: bool, output: Output, **options: Any) -> None:
    """Assign people to the roles of a mission.

    ROLES is a table with the columns role, description and headcount.
    """

    requested_roles = workforce_app.read_roles(roles, **pop_file_settings(options))
    people_output.show_staffing(output, workforce_app.staff(workforce, requested_roles, **options), brief)
