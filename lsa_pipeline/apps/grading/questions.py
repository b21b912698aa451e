"""Grading of a table of answers to one or more questions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lsa_pipeline.apps.grading.grades import Grade, grade
from lsa_pipeline.apps.grading.regression import Agreement
from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import ROW_COLUMN, TableInput, format_row_location, read_columns, resolve_table
from lsa_pipeline.space import Space
from lsa_pipeline.utils.results import create_table_method


@dataclass(frozen=True)
class QuestionGroup:
    """The row indices and distinct references of one question."""

    name: str
    rows: list[int] = field(default_factory=list)
    references: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GradedRow:
    """One graded answer of a table.

    Attributes:
        id: The value in the id column, or else "row N".
        question: The question's name.
        answer: The answer's text.
        grade: Its grade.
        copied: For a near copy, the source's id or "reference N"; otherwise an empty string.
    """

    id: str
    question: str
    answer: str
    grade: Grade
    copied: str


@dataclass(frozen=True)
class GradedTable:
    """The result of `grade_table`.

    Attributes:
        answers: The rows that are not examples, in file order.
        agreement: Leave-one-out accuracy, by name of each question that has marked examples.
    """

    answers: list[GradedRow]
    agreement: dict[str, Agreement]

    to_arrow = create_table_method("answers")


def group_by_question(
    locations: Sequence[str], names: Sequence[str] | None, references: Sequence[str] | None
) -> list[QuestionGroup]:
    """Group rows by question name or, without `names`, by reference. A question may have many references.

    `locations` gives each row's file and number. Raises InputError if only some rows identify a question.
    """
    names = names if names and any(names) else None
    if not names and references and len(distinct_references := set(references) - {""}) == 1:
        references = [*distinct_references] * len(locations)  # a single reference may be on one row only
    keys = names or references or [""] * len(locations)
    # Merged cells leave empty keys. Pooling those rows would grade them by other questions' examples.
    if any(keys) and not all(keys):
        raise InputError(
            f"{locations[keys.index('')]}: the {'question' if names else 'reference'} is empty, so it is not "
            "known which question the row answers. Fill in the column `question` on every row."
        )
    groups: dict[str, QuestionGroup] = {}
    for row, name in enumerate(keys):
        group = groups.setdefault(name, QuestionGroup(name))
        group.rows.append(row)
        if references and references[row] and references[row] not in group.references:
            group.references.append(references[row])
    return list(groups.values())


def grade_table(
    space: Space,
    path: TableInput,
    references: Sequence[str] = (),
    *,
    answer: str = "answer",
    mark: str | None = None,
    reference: str | None = None,
    question: str | None = None,
    id: str | None = None,
    inference_model: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> GradedTable:
    """Grade the rows of a table that have no mark, using the marked rows as examples.

    If a column parameter is None, the column with the parameter's own name is used where it exists.
    A question's only mark is no example if there are references, so its row is graded too.

    Args:
        space: A space that covers the questions' subject.
        path: A file, directory or glob pattern, or a table in memory.
        references: Correct answers to add to those of every question.
        answer: The column of answer texts.
        mark: The column of marks.
        reference: The column of correct answers.
        question: The column that identifies each row's question.
        id: The column of answer ids.
        inference_model: As for `grade`.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        The graded rows, and the agreement for each question.

    Raises:
        InputError: If the table is unreadable, every row has a mark, only some rows identify their
            question, or `grade` rejects a question.
    """
    path = resolve_table(path)
    requested = {"answer": answer, "mark": mark, "reference": reference, "question": question, "id": id}
    table = read_columns(
        path,
        [name for name in requested.values() if name],
        optional=[role for role, name in requested.items() if not name],
        numbers=[mark or "mark"],
        **settings,
    )
    columns = {
        role: table[name or role].to_pylist()
        for role, name in requested.items()
        if (name or role) in table.column_names
    }
    texts, marks = columns["answer"], columns.get("mark", [None] * len(table))
    ids = columns.get("id") or [f"row {row}" for row in table[ROW_COLUMN].to_pylist()]
    if None not in marks:
        raise InputError(
            f"{path}: every row has a mark. Leave it empty in those to grade, or run `lsa evaluate`."
        )
    graded_rows, agreements = {}, {}
    locations = [format_row_location(table, row) for row in range(len(table))]
    for group in group_by_question(locations, columns.get("question"), columns.get("reference")):
        example_rows = [row for row in group.rows if marks[row] is not None]
        all_references = [*group.references, *references]
        if all_references and len(example_rows) == 1:
            example_rows = []
        if not (answer_rows := [row for row in group.rows if marks[row] is None or not example_rows]):
            continue
        examples = [(texts[row], marks[row]) for row in example_rows]
        try:
            grades = grade(
                space,
                [texts[row] for row in answer_rows],
                all_references,
                examples,
                inference_model=inference_model,
            )
        except InputError as error:
            raise InputError(
                f"{path}, the question of row {table[ROW_COLUMN][group.rows[0]]}: {error}"
            ) from None
        for row, result in zip(answer_rows, grades, strict=True):
            copy_source = ""
            if result.copy_of:
                origin, index = result.copy_of
                source_rows = {"answer": answer_rows, "marked": example_rows}.get(origin)
                copy_source = ids[source_rows[index]] if source_rows else f"reference {index + 1}"
            graded_rows[row] = GradedRow(ids[row], group.name, texts[row], result, copy_source)
        if grades.agreement:
            agreements[group.name] = grades.agreement
    return GradedTable([graded_rows[row] for row in sorted(graded_rows)], agreements)
