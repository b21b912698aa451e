"""Conversion of the applications' results to tables. The column names are part of the output format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from lsa_pipeline.reporting.result_tables import ResultTable, tabulate_attributes

if TYPE_CHECKING:  # so that a command imports only the application that it runs
    from lsa_pipeline.apps.clusters import Clustering
    from lsa_pipeline.apps.curriculum import Coverage, Overlap, Pair, PartPair, Repeats
    from lsa_pipeline.apps.grading.questions import GradedTable
    from lsa_pipeline.apps.structure import RespondentScore
    from lsa_pipeline.apps.training import TrainingDocument
    from lsa_pipeline.apps.words import Word
    from lsa_pipeline.apps.workforce import (
        Downsizing,
        Gaps,
        GroupTask,
        Match,
        Staffing,
        TaskMatch,
        TaskStatus,
    )

TASK_STATUSES: tuple[TaskStatus, ...] = ("shared", "similar", "missing")

_TASK_COLUMNS = ["status", "task_id", "task", "likeness", "nearest_task_id", "nearest_task"]


def tabulate_words(words: Iterable[Word]) -> ResultTable:
    """Return one row for each word."""
    return tabulate_attributes(words, "score", "word", "documents")


def tabulate_structure_scores(scores: Iterable[RespondentScore]) -> ResultTable:
    """Return one row for each respondent and occasion."""
    metrics = "harmony", "cycles", "chance", "correlation", "overlap"
    return tabulate_attributes(scores, "person", "group", "occasion", *metrics, "flags")


def tabulate_matches(matches: Sequence[Match], brief: bool = False) -> ResultTable:
    """Return one row for each task of each match, or for each match if `brief`."""
    header, tabulate_match = _create_match_tabulator(matches, brief)
    return ResultTable(header, [row for match in matches for row in tabulate_match(match)])


def tabulate_staffing(staffing: Staffing, brief: bool = False) -> ResultTable:
    """Return each role's assigned people, unfilled posts and alternates, as in `tabulate_matches`."""
    matches = [match for role in staffing.roles for match in (*role.people, *role.alternates)]
    header, tabulate_match = _create_match_tabulator(matches, brief)
    rows: list[list[object]] = []
    for role in staffing.roles:
        rows += [[role.role, "assigned", *row] for match in role.people for row in tabulate_match(match)]
        rows += [[role.role, "unfilled", *[None] * (len(header) - 1), role.reason]] * role.unfilled
        rows += [[role.role, "alternate", *row] for match in role.alternates for row in tabulate_match(match)]
    return ResultTable(["role", "place", *header], rows)


def tabulate_group_tasks(tasks: Iterable[GroupTask]) -> ResultTable:
    """Return one row for each task of a group."""
    rows = [[task.share, task.people, task.id, task.text] for task in tasks]
    return ResultTable(["share", "people", "task_id", "task"], rows)


def tabulate_group_gaps(gaps: Gaps) -> ResultTable:
    """Return one row for each target task, with the ids of the outside candidates who cover it."""
    filled_tasks = [
        (match.id, task.text) for match in gaps.fillers for task in match.tasks if task.status != "missing"
    ]
    rows = [
        [
            coverage.people,
            *_get_task_cells(coverage.task),
            [person_id for person_id, text in filled_tasks if text == coverage.task.text],
        ]
        for coverage in gaps.tasks
    ]
    return ResultTable(["people", *_TASK_COLUMNS, "fillers"], rows)


def tabulate_downsizing(downsizing: Downsizing, brief: bool = False) -> ResultTable:
    """Return one row for each uncovered task of each transfer, or for each transfer if `brief`."""
    rows = []
    for transfer in downsizing.transfers:
        task_rows = list(map(_get_task_cells, transfer.uncovered)) or [[None] * len(_TASK_COLUMNS)]
        cells = [transfer.id, transfer.score, len(transfer.uncovered)]
        rows += [cells] if brief else [cells + task_cells for task_cells in task_rows]
    return ResultTable(["id", "score", "uncovered", *([] if brief else _TASK_COLUMNS)], rows)


def tabulate_overlap(overlap: Overlap) -> ResultTable:
    """Return one row for each pair. The columns `sameness` and `merge` exist only within one kind."""
    kind, other_kind = overlap.rows.kind, overlap.columns.kind
    other_column = f"other {kind}" if kind == other_kind else other_kind
    merge_columns = ["sameness", "merge"] if kind == other_kind else []
    rows = [
        [
            pair.label,
            pair.other_label,
            pair.score,
            *([pair.sameness, _format_merge(pair)] if merge_columns else []),
            pair.words,
        ]
        for pair in overlap.pairs
    ]
    return ResultTable([kind, other_column, "score", *merge_columns, "words"], rows)


def _format_merge(pair: Pair) -> str:
    return "unknown: too few parts" if pair.sameness is None else "yes" if pair.merge else ""


def tabulate_overlap_matrix(overlap: Overlap) -> ResultTable:
    """Return the score matrix, with the row labels in the first column."""
    rows = [[label, *row] for label, row in zip(overlap.rows.labels, overlap.scores.tolist(), strict=True)]
    return ResultTable([overlap.rows.kind, *overlap.columns.labels], rows)


def tabulate_closest_parts(pairs: Iterable[PartPair]) -> ResultTable:
    """Return one row for each pair of parts."""
    rows = [[pair.score, pair.part.id, pair.other.id, pair.part.text, pair.other.text] for pair in pairs]
    return ResultTable(["score", "id", "other id", "text", "other text"], rows)


def tabulate_coverage(coverage: Coverage, include_covered: bool) -> ResultTable:
    """Return the untaught and uncertain tasks and the unneeded passages; all if `include_covered`."""
    findings = "untaught", "uncertain", "unneeded"
    rows = [
        [finding, match.score, match.item.id, match.item.source, match.item.text]
        + ([match.nearest.source, match.nearest.text] if match.nearest else ["", ""])
        + ["; ".join(dict.fromkeys(unit.source for unit in match.matches)) or "none"]
        for finding in findings + (("taught", "uncertain_passages", "needed") if include_covered else ())
        for match in getattr(coverage, finding)
    ]
    return ResultTable(
        ["finding", "score", "id", "source", "text", "nearest", "nearest text", "matches"], rows
    )


def tabulate_repeats(repeats: Repeats, kind: str) -> ResultTable:
    """Return one row for each repeat or duplicate. `kind` names the first column."""
    rows = [
        [
            repeat.course,
            repeat.other_course,
            repeat.score,
            repeat.passage.source,
            repeat.other.source,
            repeat.passage.text,
            repeat.other.text,
        ]
        for repeat in repeats.list_pairs()
    ]
    return ResultTable([kind, "repeated in", "score", "source", "other source", "text", "other text"], rows)


def tabulate_lessons(document: TrainingDocument) -> ResultTable:
    """Return one row for each lesson."""
    rows = [
        [lesson.relevance, lesson.words, lesson.passage.source, lesson.statement]
        for lesson in document.lessons
    ]
    return ResultTable(["relevance", "words", "source", "chosen for"], rows)


def tabulate_clusters(clustering: Clustering, get_labels: Callable[[list[str]], list[str]]) -> ResultTable:
    """Return one row for each clustered object. `get_labels` maps object ids to labels."""
    rows = [
        [*member, cluster.number, cluster.words]
        for cluster in clustering.clusters
        for member in zip(cluster.ids, get_labels(cluster.ids), cluster.scores, strict=True)
    ]
    return ResultTable(["id", "label", "score", "cluster", "words"], rows)


def tabulate_grades(graded_table: GradedTable) -> ResultTable:
    """Return one row for each answer."""
    header = ["id", "question", "score", "flags", "copy_of", "missed", "missed_words", "answer"]
    header += ["scale", "conflicts"]
    rows = [
        [
            row.id,
            row.question,
            grade.score,
            grade.flags,
            row.copied,
            grade.missed,
            grade.missed_words,
            row.answer,
            grade.scale,
            list(map(str, grade.conflicts)),
        ]
        for row, grade in ((row, row.grade) for row in graded_table.answers)
    ]
    return ResultTable(header, rows)


def _get_task_cells(task: TaskMatch) -> list[object]:
    return [task.status, task.id, task.text, task.score, task.nearest_id, task.nearest_text]


def _create_match_tabulator(
    matches: Sequence[Match], brief: bool
) -> tuple[list[str], Callable[[Match], list[list[object]]]]:
    """Return a header with the kept columns of all `matches`, and a function that gives one match's rows."""
    kept_columns = list(dict.fromkeys(name for match in matches for name in match.columns))

    def tabulate_match(match: Match) -> list[list[object]]:
        counts = [len(match.having(status)) for status in TASK_STATUSES]
        cells = [
            match.kind,
            match.id,
            match.score,
            match.merit,
            *counts,
            *map(match.columns.get, kept_columns),
        ]
        rows = [cells] if brief else [cells + _get_task_cells(task) for task in match.tasks]
        return [[*row, match.strength, match.reason] for row in rows]

    header = [
        "kind",
        "id",
        "score",
        "merit",
        *TASK_STATUSES,
        *kept_columns,
        *([] if brief else _TASK_COLUMNS),
        "strength",
        "reason",
    ]
    return header, tabulate_match
