"""The `lsa evaluate` command."""

from typing import Any

import click

from lsa_pipeline.apps import evaluation, pictures
from lsa_pipeline.cli.options import file_options, format_examples
from lsa_pipeline.cli.output import Output, add_output_options, print_note, version_option
from lsa_pipeline.space import open_space


def _parse_column_names(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in item for item in pairs):
        raise click.BadParameter("expected USUAL=YOURS, as in rating=Score")
    return dict(item.split("=", 1) for item in pairs)


@click.command(
    epilog=format_examples("lsa evaluate spaces/example retrieval examples/judged.csv --kind task")
)
@click.argument("store")
@click.argument("test", type=click.Choice(["retrieval", "related", "similarity", "choices", "grading"]))
@click.argument("path", metavar="FILE")
@click.option("--queries", metavar="FILE", help="For retrieval: the id and text of each query.")
@click.option("--kind", help="The kind that the ids are of.")
@click.option("--to", metavar="KIND", help="For related: the relatives' kind, if it is another.")
@click.option(
    "--name",
    "names",
    metavar="USUAL=YOURS",
    multiple=True,
    callback=_parse_column_names,
    help="Your name for a column.",
)
@file_options
@click.option("--sweep", "run_sweep", is_flag=True, help="Try fewer dimensions, and recommend a number.")
@click.option("--dimensions", type=int, multiple=True, help="A number for the sweep to try. May be repeated.")
@click.option("--picture", metavar="FILE", help="Plot the sweep: .png, .svg or .pdf.")
@version_option
@add_output_options
def evaluate(
    store: str,
    run_sweep: bool,
    dimensions: tuple[int, ...],
    picture: str | None,
    version: str | None,
    output: Output,
    **settings: Any,
) -> None:
    """Measure a space against people's judgements.

    Keyword baselines are measured beside it.

    \b
    The columns of FILE, by test:
      retrieval   query, id, and optionally relevance
      related     id, related
      similarity  first, second, rating
      choices     question, one for each option, answer
      grading     answer, mark, and optionally question and reference
    """

    space, test = open_space(store, version), evaluation.Evaluation(**settings)
    if run_sweep or dimensions or picture:
        sweep_result = evaluation.sweep(space, test, dimensions)
        if picture:
            pictures.save(sweep_result.plot(), picture)
        report, notes = sweep_result.report, [sweep_result.advice]
        baseline_scores = [value[report.measure] for value in report.baselines.values()]
        sweep_rows = (
            [count, score, *baseline_scores]
            for count, score in zip(sweep_result.dimensions, sweep_result.scores, strict=True)
        )
        output.write_table(
            ["dimensions", f"{report.measure} of {sweep_result.method}", *report.baselines],
            sweep_rows,
            sweep_result,
        )
    else:
        report, notes = evaluation.evaluate(space, test), []
        methods = report.methods | report.baselines
        rows = ([name, *measures.values()] for name, measures in methods.items())
        output.write_table(["method", *next(iter(methods.values()))], rows, report)
    for line in f"{report.cases:,} cases.", *(f"{notice}." for notice in report.notices), *notes:
        print_note(line)
