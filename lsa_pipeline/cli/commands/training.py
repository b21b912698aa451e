"""The `lsa training` command."""

from typing import Any

import click

from lsa_pipeline.apps import tabulation
from lsa_pipeline.apps.training import RENDERERS, Syllabus, save, save_documents
from lsa_pipeline.apps.training.outline import build_outline
from lsa_pipeline.apps.training.rendering import detect_output_format
from lsa_pipeline.cli.options import add_description_options, format_examples, passages_option
from lsa_pipeline.cli.output import Output, add_output_options, print_note, version_option
from lsa_pipeline.space import open_space, parse_where


@click.command(
    epilog=format_examples('lsa training spaces/example P001 --text "A firewall." --document P001.docx')
)
@click.argument("store")
@click.argument("ids", metavar="[PERSON]...", nargs=-1)
@add_description_options
@click.option("--where", multiple=True, metavar="CONDITION", help="Everyone who passes these filters.")
@click.option("--all", "everyone", is_flag=True, help="Everyone.")
@click.option("--novice", is_flag=True, help="A document that assumes no experience.")
@click.option(
    "--document", "paths", multiple=True, metavar="FILE", help="For one reader: a .md, .docx or .html file."
)
@click.option("--folder", "directory", help="For any number: write a file for each reader here.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["md", "docx", "html"]),
    help="For --folder; by default all.",
)
@click.option(
    "--words", default=3000, show_default=True, help="The maximum word count of a document's passages."
)
@click.option("--title", default="Training for the new system", show_default=True)
@click.option(
    "--relevant-from", type=float, help="The minimum score with the system, in place of the calibrated one."
)
@click.option(
    "--known-from", type=float, help="The minimum score with a task done, in place of the calibrated one."
)
@click.option("--person-kind", "person", metavar="KIND", help="The people's kind, if it is ambiguous.")
@passages_option
@version_option
@add_output_options
def training(
    store: str,
    ids: tuple[str, ...],
    description: str,
    where: tuple[str, ...],
    everyone: bool,
    novice: bool,
    paths: tuple[str, ...],
    directory: str | None,
    formats: tuple[str, ...],
    version: str | None,
    output: Output,
    **settings: Any,
) -> None:
    """Assemble what each person has yet to learn.

    It takes from the manuals what bears on a new system and is unlike the tasks that they have done.
    """

    if sum(map(bool, (ids, where or everyone, novice))) != 1:
        raise click.UsageError("Say who it is for: people's ids, or --where or --all, or --novice.")
    if (paths and (directory or not (novice or len(ids) == 1))) or (formats and not directory):
        raise click.UsageError("Give --document for one reader, or --folder, with any --format, for several.")
    for path in paths:
        detect_output_format(path)
    syllabus = Syllabus(open_space(store, version), description, **settings)
    people = list(dict.fromkeys(ids))
    if where or everyone:
        people, people_without_record = syllabus.partition_people(parse_where(where))
        if people_without_record:
            print_note(
                f"Left out {len(people_without_record):,} people without a record; --novice suits them."
            )
    documents = iter([syllabus.for_novice()]) if novice else syllabus.for_people(people)

    if directory or not (novice or len(ids) == 1):
        written = (
            save_documents(documents, directory, formats or list(RENDERERS))
            if directory
            else ((document, []) for document in documents)
        )
        output.write_table(
            ["person", "passages", "words", "known", "repeats", "over_budget", "files", "uncovered"],
            (
                [
                    document.person,
                    len(document.lessons),
                    document.words,
                    len(document.known),
                    document.repeats,
                    document.over_budget,
                    [*map(str, files)],
                    len(document.uncovered),
                ]
                for document, files in written
            ),
        )
        return
    document = next(documents)
    for path in paths:
        save(document, path)
        print_note(f"Wrote {path}.")
    outline = build_outline(document)
    print_note(outline.summary)
    for line in outline.uncovered:
        print_note(f"Not covered: {line}")
    output.write_table(*tabulation.tabulate_lessons(document), document)
