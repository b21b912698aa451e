"""The `lsa skills` command group."""

from typing import Any

import click

from lsa_pipeline.apps.skills.texts import read_texts
from lsa_pipeline.cli.commands.skills import classifier, curriculum
from lsa_pipeline.cli.extractor_options import add_extractor_options
from lsa_pipeline.cli.options import file_options, format_examples
from lsa_pipeline.cli.output import Output, add_output_options, print_note

_EXAMPLE = "examples/skills/courses.csv --text description --taxonomy examples/skills/taxonomy.csv"


@click.group(commands=[classifier.train, *curriculum.COMMANDS])
def skills() -> None:
    """Find the skills that courses teach and vacancies ask for."""


@skills.command(epilog=format_examples(f"lsa skills extract {_EXAMPLE} --encoder none"))
@click.argument("file")
@click.option("--text", multiple=True, metavar="COLUMN", help="A table's column of texts. May be repeated.")
@click.option("--id", metavar="COLUMN", help="The column that names each row; by default its number.")
@click.option("--top", type=click.IntRange(1), help="Give this many skills a text, whatever their score.")
@file_options
@add_output_options
@add_extractor_options
def extract(
    file: str,
    text: tuple[str, ...],
    id: str | None,
    top: int | None,
    extractor: Any,
    output: Output,
    **file_settings: Any,
) -> None:
    """List the skills in each row of a table, or in documents."""

    texts = read_texts(file, text, id=id, **file_settings)
    extractions = list(
        zip(texts, extractor.extract([source_text.text for source_text in texts], top), strict=True)
    )
    rows = (
        [
            source_text.id,
            skill.label,
            skill.type,
            skill.score,
            [*dict.fromkeys(part.text for part in skill.evidence)],
        ]
        for source_text, text_skills in extractions
        for skill in text_skills
    )
    result = [
        {"id": source_text.id, "file": source_text.file, "row": source_text.row, "skills": text_skills}
        for source_text, text_skills in extractions
    ]
    output.write_table(["id", "skill", "type", "score", "evidence"], rows, result)
    print_note(
        f"Found skills in {sum(bool(text_skills) for _, text_skills in extractions):,} of "
        f"{len(extractions):,} texts."
    )
