"""The interface of an evaluation test, and the reading of its file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress
from typing import Any

from lsa_pipeline.config import Evaluation
from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.sources import FILE_COLUMN, ROW_COLUMN, format_row_location, read_columns
from lsa_pipeline.space import Space

Metrics = dict[str, float | None]  # the first is the primary metric; None if undefined

EXAMPLE_SEPARATOR = ", such as "  # in a message, the text after it is quoted from the user's file

_NUMERIC_COLUMNS = ("relevance", "rating", "mark")


class EvaluationTest(ABC):
    """The cases of one judgment file, on which any space can be evaluated; see `load_test`.

    Attributes:
        case_count: The number of cases.
        sweep_method: The scoring method that `sweep` evaluates.
    """

    case_count: int
    sweep_method = "default"

    def list_methods(self, space: Space) -> tuple[str, ...]:
        """Return the scoring methods that apply to `space`, the primary one first."""
        return "default", "cosine"

    @abstractmethod
    def compute_metrics(self, space: Space, method: str) -> Metrics:
        """Return the metrics of one scoring method, the primary metric first."""

    @abstractmethod
    def compute_baseline_metrics(self, space: Space) -> dict[str, Metrics]:
        """Return the metrics of each baseline."""

    @abstractmethod
    def check_coverage(self, space: Space) -> list[str]:
        """Return notices about cases that `space` cannot score. They still count in the metrics.

        Raises:
            InputError: `space` has none of the judged ids.
        """


def read_cases(
    settings: Evaluation,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    may_be_empty: Sequence[str] = (),
    **source_settings: Any,
) -> dict[str, list]:
    """Return the test's columns by their canonical names, and each column of options as "option NAME"."""
    canonical_names = [*required, *optional]
    for name in settings.names.keys() - canonical_names:
        raise InputError(
            f"A {settings.test} test has no column {name!r}. {suggest_name(name, canonical_names)}"
        )
    headers = {name: settings.names.get(name, name) for name in canonical_names}
    table = read_columns(
        settings.path,
        [header for name, header in headers.items() if name in required or name in settings.names],
        optional=[name for name in optional if name not in settings.names],
        numbers=[header for name, header in headers.items() if name in _NUMERIC_COLUMNS],
        **source_settings,
        **settings.model_dump(include={"columns", "encoding", "sheet"}),
    )
    cases = {
        name: table[header].to_pylist() for name, header in headers.items() if header in table.column_names
    }
    for name, values in cases.items():
        for row, value in enumerate(values):
            if value in ("", None) and name not in may_be_empty:
                raise InputError(f"{format_row_location(table, row)}: the {headers[name]} is empty.")
    option_names = [
        name for name in table.column_names if name not in (*headers.values(), FILE_COLUMN, ROW_COLUMN)
    ]
    return cases | {f"option {name}": table[name].fill_null("").to_pylist() for name in option_names}


def report_unknown_texts(space: Space, texts: Sequence[str], plural_noun: str) -> list[str]:
    """Return a notice if any of `texts` has a zero vector, and otherwise an empty list."""
    texts = list(dict.fromkeys(texts))
    unknown = list(compress(texts, ~space.embed(texts).any(axis=1)))
    summary = f"{len(unknown):,} of {len(texts):,} {plural_noun} have no known word"
    return [f"{summary}{EXAMPLE_SEPARATOR}{example[:40]!r}" for example in unknown[:1]]
