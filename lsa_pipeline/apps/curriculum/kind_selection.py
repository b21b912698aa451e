"""Inferring which kinds hold passages, courses, exams, occupations and duties.

Each `select_*` function returns the requested kind, or else the kind with the conventional name, or else the
only kind with the expected structure. `Schema.resolve_person_kind` applies the same precedence to people.
"""

from collections.abc import Sequence

from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.space import Space


def list_passage_kinds(space: Space) -> list[str]:
    """Return the kinds whose objects were split from documents."""
    return [kind for kind in space.kinds if {"document", "order"} <= set(space.columns(kind))]


def list_course_kinds(space: Space) -> list[str]:
    """Return the kinds that are composed of passages."""
    return _list_kinds_composed_of(space, [*list_passage_kinds(space), "passage"])


def list_work_kinds(space: Space) -> list[str]:
    """Return the composed kinds that are not courses, exams or people, in ascending order of object count."""
    schema = space.schema
    excluded = _list_kinds_composed_of(space, [*list_passage_kinds(space), *schema.exam_item_kinds])
    candidates = [kind for kind in schema.composed_kinds if kind not in excluded]
    work_kinds = [kind for kind in candidates if kind not in schema.people_kinds] or candidates
    return sorted(work_kinds, key=schema.object_counts.__getitem__)


def select_passage_kind(space: Space, requested: str | None) -> str:
    """Return the kind that holds passages."""
    return _select_kind(space, requested, "passage", list_passage_kinds(space))


def select_exam_kind(space: Space, requested: str | None) -> str:
    """Return the kind that is composed of exam items."""
    exam_kinds = _list_kinds_composed_of(space, space.schema.exam_item_kinds)
    return _select_kind(space, requested, "test", exam_kinds or space.schema.composed_kinds)


def select_occupation_kind(space: Space, requested: str | None) -> str:
    """Return the kind that holds occupations. Of two work kinds, it is the one with fewer objects."""
    work_kinds = list_work_kinds(space)
    return _select_kind(
        space, requested, "occupation", work_kinds[:1] if len(work_kinds) == 2 else work_kinds
    )


def select_duty_kind(space: Space, requested: str | None) -> str:
    """Return the kind that holds duty lists. Of two work kinds, it is the one with more objects."""
    return _select_kind(space, requested, "duty", list_work_kinds(space)[1:])


def _list_kinds_composed_of(space: Space, part_kinds: Sequence[str]) -> list[str]:
    return [kind for kind in space.schema.composed_kinds if space.schema.is_composed_of(kind, part_kinds)]


def _select_kind(
    space: Space, requested: str | None, conventional_name: str, candidates: Sequence[str]
) -> str:
    if requested:
        return space.schema.validate_kind(requested)
    candidates = [kind for kind in space.kinds if kind.casefold() == conventional_name] or candidates
    if len(candidates) != 1:
        raise InputError(
            f"Cannot infer the {conventional_name} kind, so specify it. "
            f"{suggest_name('', candidates or space.kinds)}"
        )
    return candidates[0]
