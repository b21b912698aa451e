"""The `lsa structure` command group, with the commands that select terms and collect ratings."""

from pathlib import Path
from typing import Any

import click

from lsa_pipeline.apps.structure import (
    Rating,
    Respondent,
    Scale,
    collect,
    interview,
    propose_terms,
    questionnaire,
    read_terms,
    score_cohort,
    space_ratings,
)
from lsa_pipeline.cli.commands.structure import scoring
from lsa_pipeline.cli.commands.structure.options import distance_option, scale_option
from lsa_pipeline.cli.options import combine_options, file_options, format_examples, seed_option
from lsa_pipeline.cli.output import (
    Output,
    add_output_options,
    json_option,
    print_json,
    print_note,
    sanitize_line,
    version_option,
    write_file,
)
from lsa_pipeline.space import open_space
from lsa_pipeline.utils.spreadsheets import serialize_spreadsheet

_FORM_COLUMNS = ("first", "second", "rating", "reason", "scale")

terms_argument = click.argument("terms", nargs=-1, required=True)
_LABELS = ("person", "group", "occasion")
label_options = combine_options(
    *(click.option(f"--{label}", help=f"Add a column `{label}` that holds this.") for label in _LABELS)
)


def _read_terms(arguments: tuple[str, ...], settings: dict[str, Any]) -> list[str]:

    return read_terms(arguments[0], **settings) if len(arguments) == 1 else list(arguments)


def _pop_labels(options: dict[str, Any]) -> dict[str, str]:
    """Remove the label options from `options`, and return those that are set."""
    return {label: name for label in _LABELS if (name := options.pop(label))}


@click.group(commands=scoring.COMMANDS)
def structure() -> None:
    """Measure what learners know from how they relate terms."""


@structure.command(
    "terms", epilog=format_examples("lsa structure terms spaces/example examples/manual -o terms.xlsx")
)
@click.argument("store")
@click.argument("document")
@click.option("--count", type=int, default=12, show_default=True)
@version_option
@add_output_options
def propose_key_terms(store: str, document: str, count: int, version: str | None, output: Output) -> None:
    """Propose key terms from a document or a directory.

    Save the list with -o, and edit it.
    """
    from lsa_pipeline.apps.tables import read_document_text

    proposed_terms = propose_terms(open_space(store, version), read_document_text(document), count)
    output.write_table(
        ["term", "count", "why"],
        ([proposal.term, proposal.count, proposal.why] for proposal in proposed_terms),
    )


@structure.command("interview")
@click.option("--ideas", type=click.IntRange(1), default=3, show_default=True, help="Main ideas to ask for.")
@add_output_options
def interview_trainer(ideas: int, output: Output) -> None:
    """Ask a trainer for the terms. An empty answer skips a question."""

    output.write_table(["term", "why"], interview(_prompt_text, ideas).items())


@structure.command(
    "questionnaire",
    epilog=format_examples("lsa structure questionnaire engine fuel wound bandage -o form.xlsx"),
)
@terms_argument
@scale_option(default=(1, 7), show_default=True)
@distance_option
@seed_option
@label_options
@file_options
@add_output_options
def write_questionnaire(
    terms: tuple[str, ...],
    scale: tuple[float, float],
    distance: bool,
    seed: int,
    output: Output,
    **options: Any,
) -> None:
    """Make a form with every pair of terms.

    TERMS is a table with a column `term`, or the terms themselves.
    """

    labels, legend = _pop_labels(options), Scale(*scale, distance).legend
    rows = (
        [*labels.values(), *pair, None, None, legend]
        for pair in questionnaire(_read_terms(terms, options), seed)
    )
    output.write_table([*labels, *_FORM_COLUMNS], rows)


@structure.command()
@terms_argument
@click.option("--output", "-o", "file", type=Path, required=True, help="A new .csv or .xlsx file.")
@click.option("--reasons", is_flag=True, help="Ask why, after each rating.")
@scale_option(default=(1, 7), show_default=True)
@distance_option
@seed_option
@label_options
@file_options
@json_option
def ask(
    terms: tuple[str, ...],
    file: Path,
    reasons: bool,
    scale: tuple[float, float],
    distance: bool,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Give the test in the terminal. The file is saved after every answer."""

    if file.exists():
        raise click.UsageError(f"{file} exists, and may hold someone's ratings. Name a new file.")
    labels, rating_scale = _pop_labels(options), Scale(*scale, distance)
    respondent = Respondent(**{"person": file.stem} | labels)
    answers = [Rating(respondent, *pair, None) for pair in questionnaire(_read_terms(terms, options), seed)]

    def save_answers() -> None:
        rows = (
            [*labels.values(), answer.first, answer.second, answer.rating, answer.reason, rating_scale.legend]
            for answer in answers
        )
        write_file(file, serialize_spreadsheet(file.name, [*labels, *_FORM_COLUMNS], rows))

    def parse_rating(text: str) -> float:
        if not rating_scale.low <= (rating := click.FLOAT(text)) <= rating_scale.high:
            raise click.BadParameter(f"Expected a number from {rating_scale}.")
        return rating

    save_answers()
    print_note(f"Rate each pair: {rating_scale.legend}.")
    for number, answer in enumerate(answers):
        question = (
            f"{number + 1}/{len(answers)}  {sanitize_line(answer.first)} and {sanitize_line(answer.second)}"
        )
        rating = click.prompt(question, value_proc=parse_rating, err=True)
        answers[number] = Rating(
            respondent, answer.first, answer.second, rating, _prompt_text("Why") if reasons else ""
        )
        save_answers()
    [score] = score_cohort(collect(answers, rating_scale))
    if as_json:
        print_json(score)
    else:
        scoring.print_score(score)


@structure.command(epilog=format_examples("lsa structure reference spaces/example engine fuel wound patient"))
@click.argument("store")
@terms_argument
@scale_option(default=(1, 7), show_default=True)
@distance_option
@file_options
@version_option
@add_output_options
def reference(
    store: str,
    terms: tuple[str, ...],
    scale: tuple[float, float],
    distance: bool,
    version: str | None,
    output: Output,
    **settings: Any,
) -> None:
    """Let a space rate the pairs.

    An expert can correct the table, and it then serves as --experts.
    """

    ratings = space_ratings(open_space(store, version), _read_terms(terms, settings), Scale(*scale, distance))
    rows = (
        [*pair, value, ratings.scale.legend]
        for pair, value in zip(ratings.pairs, ratings.values[0], strict=True)
    )
    output.write_table(["first", "second", "rating", "scale"], rows)


def _prompt_text(question: str) -> str:
    return click.prompt(sanitize_line(question, 200), default="", show_default=False, err=True)
