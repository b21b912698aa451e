"""The commands of `lsa structure` that score, compare and report ratings."""

from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import click

from lsa_pipeline.apps import pictures, tabulation
from lsa_pipeline.apps.structure import Effect, RespondentScore, effects, score_cohort, term_map
from lsa_pipeline.cli.commands.structure.options import Cohort, add_cohort_options
from lsa_pipeline.cli.options import format_examples, passages_option, seed_option
from lsa_pipeline.cli.output import (
    Output,
    add_output_options,
    json_option,
    print_json,
    print_note,
    print_result,
    sanitize_line,
    write_file,
)

shuffles_option = click.option(
    "--shuffles",
    type=click.IntRange(0, 9999),
    default=199,
    show_default=True,
    help="For each person's test against chance; 0 for no test.",
)
error_count_option = click.option(
    "--top",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Triads and pairs to name for a person.",
)


@click.command(
    epilog=format_examples("lsa structure score examples/ratings.csv --scale 1 7 --expert-group expert")
)
@add_output_options
@add_cohort_options
@shuffles_option
@seed_option
@error_count_option
def score(cohort: Cohort, output: Output, **options: Any) -> None:
    """Score everyone's ratings.

    RATINGS is a file, a directory or a pattern.
    """

    scores = score_cohort(cohort.ratings, cohort.reference, **options)
    table = tabulation.tabulate_structure_scores(scores)
    if output.is_terminal:
        used_columns = [
            name
            for name in table.header
            if any(getattr(respondent_score, name) not in ("", None, []) for respondent_score in scores)
        ]
        table = table.select_columns(used_columns)
    output.write_table(*table, scores)


@click.command()
@add_output_options
@add_cohort_options
def compare(cohort: Cohort, output: Output) -> None:
    """Compare groups and occasions, with effect sizes."""

    scores = score_cohort(cohort.ratings, cohort.reference, shuffles=0, top=0)
    if constant_count := sum(respondent_score.alike for respondent_score in scores):
        print_note(f"Left out for rating everything alike: {constant_count:,}.")
    if not (effect_sizes := effects(scores)):
        raise click.ClickException(
            "Nothing to compare. The column `group` or `occasion` needs two values, with two people in each."
        )
    output.write_table([field.name for field in fields(Effect)], map(astuple, effect_sizes))


@click.command(epilog=format_examples("lsa structure show examples/ratings.csv --scale 1 7 --person L1"))
@add_cohort_options
@click.option("--person", help="Whom to show, if RATINGS has several people.")
@click.option("--occasion", help="Which of their occasions.")
@click.option("--network", metavar="FILE", help="Draw their network: .png, .svg or .pdf.")
@click.option("--map", "map_file", metavar="FILE", help="Draw their map.")
@passages_option
@shuffles_option
@seed_option
@error_count_option
@json_option
def show(
    cohort: Cohort,
    person: str | None,
    occasion: str | None,
    network: str | None,
    map_file: str | None,
    passage: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show one person's scores, mistakes and what to read."""

    respondent_ratings = cohort.ratings.select_respondent(person, occasion)
    [respondent_score], layout = (
        score_cohort(respondent_ratings, cohort.reference, **options),
        term_map(respondent_ratings),
    )
    passages = cohort.suggest_passages([respondent_score], passage)
    if network or map_file:
        from lsa_pipeline.apps.structure.drawing import draw_map, draw_network

        for file, draw in (network, draw_network), (map_file, draw_map):
            if file:
                pictures.save(draw(respondent_ratings), file)
    if as_json:
        suggestions = [
            {"first": pair[0], "second": pair[1], "passages": suggestion}
            for pair, suggestion in passages.items()
        ]
        print_json({"score": respondent_score, "map": layout, "readings": suggestions})
        return
    print_score(respondent_score)
    click.echo(f"The map has stress {layout.stress:.3f}. Inconsistent triads: {len(layout.triads):,}.")
    for gap in respondent_score.gaps:
        reason = f" Their reason: {gap.reason}" * bool(gap.reason)
        _print_line(
            f"{gap.first} and {gap.second}: rated {gap.rating:g}, the reference {gap.reference:.1f}.{reason}"
        )
        for suggestion in passages.get((gap.first, gap.second), ()):
            _print_line(f"Read {suggestion.source}: {suggestion.snippet}", "    ")


@click.command()
@add_cohort_options
@click.option("--output", "-o", "file", type=Path, default="structure.html", show_default=True)
@passages_option
@shuffles_option
@seed_option
@error_count_option
@json_option
def report(cohort: Cohort, file: Path, passage: str | None, as_json: bool, **options: Any) -> None:
    """Write the cohort's report as one HTML page."""
    from lsa_pipeline.apps.structure.report import cohort_report

    scores = score_cohort(cohort.ratings, cohort.reference, **options)
    write_file(
        file,
        cohort_report(
            cohort.ratings, scores, cohort.reference, cohort.suggest_passages(scores, passage)
        ).encode(),
    )
    print_result({"report": str(file), "respondents": len(scores)}, f"Wrote {file}.", as_json)


def print_score(respondent_score: RespondentScore) -> None:
    metrics = {
        name: getattr(respondent_score, name) for name in ("harmony", "chance", "correlation", "overlap")
    }
    parts = [f"{name} {value:.3f}" for name, value in metrics.items() if value is not None]
    _print_line(
        f"{respondent_score}: "
        f"{', '.join([*parts, f'{respondent_score.cycles} cycles', *respondent_score.flags])}."
    )
    for triad in respondent_score.triads:
        _print_line(f"Inconsistent: {triad}.")


def _print_line(text: str, indent: str = "") -> None:
    click.echo(indent + sanitize_line(text, 400))


COMMANDS = [score, compare, show, report]
