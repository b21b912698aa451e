"""A description of required work, and its resolution against a space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsa_pipeline.apps.workforce.task_list import TaskList
from lsa_pipeline.apps.workforce.workforce import Workforce
from lsa_pipeline.errors import InputError
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.text.statements import extract_work_statements

MAX_TEXT_LENGTH = 100_000


@dataclass(frozen=True)
class Need:
    """Required work, described by any combination of the attributes.

    Attributes:
        text: Free text of at most 100,000 characters.
        tasks: Task ids.
        like: `(kind, id)` pairs of duties, occupations or other objects.
    """

    text: str = ""
    tasks: Sequence[str] = ()
    like: Sequence[tuple[str, str]] = ()


class ResolvedNeed:
    """A need with its ids resolved to tasks. Raises InputError if it is empty or too long."""

    def __init__(self, workforce: Workforce, need: Need | str) -> None:
        need = Need(need) if isinstance(need, str) else need
        self._workforce, self._free_text = workforce, need.text.strip()
        if len(need.text) > MAX_TEXT_LENGTH:
            raise InputError(
                f"Expected a `text` of {MAX_TEXT_LENGTH:,} characters at most, found {len(need.text):,}."
            )
        self._referenced_tasks = [workforce.get_tasks(kind, id) for kind, id in need.like]
        if need.tasks:
            if workforce.task is None:
                raise InputError(
                    f"The kind {workforce.person!r} is not composed of tasks, so `tasks` is unsupported. "
                    "Pass each task's kind and id with --like or `like=`."
                )
            task_rows = workforce.space.rows(workforce.task, to_text_list(need.tasks))
            self._referenced_tasks.append(workforce.inventory.take(task_rows))
        task_texts = (text for tasks in self._referenced_tasks for text in tasks.texts.tolist())
        self.statements = extract_work_statements(self._free_text)
        self.text = "\n".join(dict.fromkeys([*task_texts, *self.statements]))
        if not (self.text.strip() or self._free_text):
            raise InputError("The need is empty. Specify a text, task ids or objects.")

    @cached_property
    def tasks(self) -> TaskList:
        """The referenced tasks, followed by the clauses of the free text."""
        if not self._free_text:
            return TaskList.merge(self._referenced_tasks)
        clauses = self._workforce.embed_clauses(self.statements)
        return TaskList.merge([*self._referenced_tasks, clauses]) if self._referenced_tasks else clauses

    @property
    def unknown_words(self) -> list[str]:
        """The words of the free text that are neither in the vocabulary nor in the people's keyword index."""
        space, person_kind = self._workforce.space, self._workforce.person
        rare_words = " ".join(space.unknown_words("\n".join(self.statements))) if self._free_text else ""
        return space.search(rare_words, person_kind, 1, ranking="keyword").unknown_words if rare_words else []

    def embed(self) -> np.ndarray:
        """Return the unit vector of `text`. Raises InputError if it has no known term."""
        return require_nonzero(self._workforce.space.embed(self.text)[0])


def require_nonzero(values: np.ndarray) -> np.ndarray:
    """Return the vector or scores of a need. Raises InputError if they are all zero."""
    if not values.any():
        raise InputError("None of the words is known to the space. Describe the work in other words.")
    return values
