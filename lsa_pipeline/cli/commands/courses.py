"""The `lsa courses` command group."""

from typing import Any

import click

from lsa_pipeline.apps import curriculum, pictures, tabulation
from lsa_pipeline.cli.options import add_description_options, format_examples, passages_option
from lsa_pipeline.cli.output import (
    Output,
    add_output_options,
    print_names,
    print_note,
    sanitize_line,
    version_option,
)
from lsa_pipeline.reporting import result_tables
from lsa_pipeline.sources import HEADING_SEPARATOR
from lsa_pipeline.space import open_space

_ids_option = click.option("--id", "ids", multiple=True, help="Only this object of KIND. May be repeated.")
_to_ids_option = click.option("--to-id", "to_ids", multiple=True, help="Only this object of the other kind.")


@click.group()
def courses() -> None:
    """Find overlap, gaps and repeats in courses."""


@courses.command(
    epilog=format_examples(
        "lsa courses overlap spaces/example occupation --label title",
        "lsa courses overlap spaces/example chapter occupation --matrix",
    )
)
@click.argument("store")
@click.argument("kind")
@click.argument("to", required=False)
@_ids_option
@_to_ids_option
@click.option("--top", default=20, show_default=True, help="How many pairs to list.")
@click.option("--label", metavar="COLUMN", help="A kept column to show objects by.")
@click.option("--matrix", is_flag=True, help="Give every cosine, and not the closest pairs.")
@click.option("--heat-map", metavar="FILE", help="Draw a heat map (.png, .svg or .pdf).")
@click.option("--tree", metavar="FILE", help="Draw a dendrogram.")
@version_option
@add_output_options
def overlap(
    store: str,
    kind: str,
    to: str | None,
    ids: tuple[str, ...],
    to_ids: tuple[str, ...],
    top: int,
    label: str | None,
    matrix: bool,
    heat_map: str | None,
    tree: str | None,
    version: str | None,
    output: Output,
) -> None:
    """List the most alike pairs, and candidates to merge.

    The pairs are within KIND, or between KIND and the kind TO.
    """
    requested_plots = [
        (path, draw) for path, draw in ((heat_map, curriculum.heat_map), (tree, curriculum.tree)) if path
    ]
    for path, _ in requested_plots:
        pictures.validate_image_path(path)
    space = open_space(store, version)
    result = curriculum.overlap(space, kind, to, ids, to_ids, top=top, label=label)
    for path, draw in requested_plots:
        pictures.save(draw(space, result), path)
        print_note(f"Wrote {path}.")
    if matrix:
        output.write_table(*tabulation.tabulate_overlap_matrix(result), result)
    else:
        output.write_table(*tabulation.tabulate_overlap(result), result.pairs)


@courses.command(
    epilog=format_examples("lsa courses why spaces/example chapter maintenance occupation jet-mechanic")
)
@click.argument("store")
@click.argument("kind")
@click.argument("id")
@click.argument("to")
@click.argument("to_id")
@click.option("--top", default=10, show_default=True, help="How many pairs to list.")
@version_option
@add_output_options
def why(
    store: str, kind: str, id: str, to: str, to_id: str, top: int, version: str | None, output: Output
) -> None:
    """Show the passages or tasks that make two objects alike."""

    pairs = curriculum.closest_parts(open_space(store, version), kind, id, to, to_id, top)
    _write_summary(output, tabulation.tabulate_closest_parts(pairs), pairs, ["score", "text", "other text"])


@courses.command(
    epilog=format_examples("lsa courses gaps spaces/example chapter occupation --to-id crew-chief")
)
@click.argument("store")
@click.argument("kind")
@click.argument("to")
@_ids_option
@_to_ids_option
@click.option("--all", "include_all", is_flag=True, help="Also list taught tasks, and all other passages.")
@click.option("--taught-from", type=float, help="A task's minimum score, in place of the calibrated one.")
@click.option("--needed-from", type=float, help="A passage's minimum score, in place of the calibrated one.")
@version_option
@add_output_options
def gaps(
    store: str,
    kind: str,
    to: str,
    ids: tuple[str, ...],
    to_ids: tuple[str, ...],
    include_all: bool,
    taught_from: float | None,
    needed_from: float | None,
    version: str | None,
    output: Output,
) -> None:
    """List untaught and uncertain tasks, and unneeded passages.

    KIND is the courses, and TO is the work or the exams that they should teach.
    """

    space = open_space(store, version)
    result = curriculum.coverage(
        space, kind, to, ids, to_ids, taught_from=taught_from, needed_from=needed_from
    )
    print_note(
        f"Tasks: {len(result.taught):,} taught, {len(result.uncertain):,} uncertain, "
        f"{len(result.untaught):,} untaught. Passages: {len(result.needed):,} needed, "
        f"{len(result.uncertain_passages):,} uncertain, {len(result.unneeded):,} unneeded."
    )
    _write_summary(
        output,
        tabulation.tabulate_coverage(result, include_all),
        result,
        ["finding", "score", "text", "matches", "nearest text"],
    )


@courses.command(epilog=format_examples("lsa courses repeats spaces/example chapter"))
@click.argument("store")
@click.argument("kind")
@_ids_option
@click.option(
    "--threshold", type=float, help="The minimum score of a repeat, in place of the calibrated one."
)
@version_option
@add_output_options
def repeats(
    store: str, kind: str, ids: tuple[str, ...], threshold: float | None, version: str | None, output: Output
) -> None:
    """List content that courses share, and duplicates within one.

    KIND is the courses or exams. JSON, CSV and files give the full texts.
    """

    result = curriculum.repeats(open_space(store, version), kind, ids, threshold=threshold)
    if len(set(ids)) != 1:
        print_note(
            f"Pairs of texts that score {result.threshold:.3f} or more, each in another {kind}: "
            f"{len(result.passages):,}."
        )
    print_note(f"Groups of duplicates within one {kind}: {len(result.duplicates):,}.")
    if output.is_terminal:
        rows = [
            [pair.course, pair.other_course, pair.score, *map(_describe_text, (pair.passage, pair.other))]
            for pair in result.list_pairs()
        ]
        if result.courses:
            shares = ([item.course, item.other_course, item.passages, item.share] for item in result.courses)
            output.write_table([kind, "repeated in", "passages", "share"], shares)
        output.write_table([kind, "repeated in", "score", "text", "other text"], rows)
        return
    output.write_table(*tabulation.tabulate_repeats(result, kind), result)


@courses.command(
    epilog=format_examples('lsa courses system spaces/example --text "A drone with a jet engine."')
)
@click.argument("store")
@add_description_options
@click.option("--top", default=10, show_default=True, help="How many jobs, tasks and passages to list.")
@click.option(
    "--size", type=int, help="The maximum number of tasks to propose; by default an occupation's usual."
)
@click.option(
    "--occupation-kind", "occupation", metavar="KIND", help="The occupations' kind, if it is ambiguous."
)
@passages_option
@version_option
@add_output_options
def system(store: str, description: str, version: str | None, output: Output, **settings: Any) -> None:
    """Find the work and the passages nearest to a new system.

    It also proposes an occupation for it.
    """

    result = curriculum.new_system(open_space(store, version), description, **settings)
    print_names("Unknown words", result.unknown_words)
    rows: list[list[object]] = [
        [f"nearest {item.kind}", item.score, item.id, item.snippet, item.matched]
        for item in (*result.occupations, *result.tasks, *result.passages)
    ]
    rows += [
        ["proposed", item.score, item.task.id, item.task.text, item.statement]
        for item in result.proposal.tasks
    ]
    rows += [["new work", None, "", statement, ""] for statement in result.proposal.new_work]
    header = ["finding", "score", "id", "text", "because"]
    _write_summary(output, result_tables.ResultTable(header, rows), result, header)


def _describe_text(unit: curriculum.TextUnit) -> str:
    """Return the innermost heading of a passage, or else the id and the start of the text."""
    return sanitize_line(unit.heading.split(HEADING_SEPARATOR)[-1] or f"{unit.id}: {unit.text}", 50)


def _write_summary(
    output: Output, table: result_tables.ResultTable, result: object, terminal_columns: list[str]
) -> None:
    """Write `table`. Text output has only `terminal_columns`, with truncated cells."""
    if output.is_terminal:
        rows = table.select_columns(terminal_columns).rows
        output.write_table(
            terminal_columns,
            ([sanitize_line(cell, 60) if isinstance(cell, str) else cell for cell in row] for row in rows),
        )
    else:
        output.write_table(*table, result)
