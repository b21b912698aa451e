"""The `lsa grade` command."""

from typing import Any

import click

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.grading.questions import grade_table
from lsa_pipeline.cli.options import file_options, format_examples
from lsa_pipeline.cli.output import Output, add_output_options, print_note, sanitize_line, version_option
from lsa_pipeline.encoders.inference import INFERENCE_MODEL
from lsa_pipeline.space import open_space


@click.command(epilog=format_examples("lsa grade spaces/example examples/answers.csv"))
@click.argument("store")
@click.argument("file")
@click.option(
    "--reference", "references", metavar="TEXT", multiple=True, help="A good answer. May be repeated."
)
@click.option("--answer", metavar="COLUMN", default="answer", show_default=True)
@click.option("--mark", metavar="COLUMN", help="Rows with a mark are examples to learn from.")
@click.option("--reference-column", "reference", metavar="COLUMN", help="Each question's good answers.")
@click.option("--question", metavar="COLUMN", help="Which question each row answers.")
@click.option("--id", metavar="COLUMN", help="Names the answers; by default their row numbers do.")
@click.option(
    "--inference-model",
    metavar="MODEL",
    help=f"A model that finds more conflicts with the references, such as {INFERENCE_MODEL}.",
)
@file_options
@version_option
@add_output_options
def grade(store: str, file: str, version: str | None, output: Output, **settings: Any) -> None:
    """Grade answers or essays, by references or marked examples.

    Columns called mark, reference, question and id are used without being named.
    """

    graded = grade_table(open_space(store, version), file, **settings)
    table = tabulation.tabulate_grades(graded)
    answers = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    if output.is_terminal:
        table = table.select_columns(["id", "score", "scale", "flags", "copy_of", "conflicts", "missed"])
    output.write_table(*table, {"answers": answers, "agreement": graded.agreement})
    for question, agreement in graded.agreement.items():
        correlation = "undefined" if agreement.r is None else f"{agreement.r:.2f}"
        print_note(
            f"{sanitize_line(question, 40)}{': ' * bool(question)}{agreement.examples:,} examples, "
            f"each left out: r {correlation}, mean error {agreement.mean_error:.2f} "
            f"(guessing the mean: {agreement.mean_error_of_guessing:.2f})."
        )
