"""Labeled phrases, and their division into train, dev and test splits without leakage."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from lsa_pipeline.apps.skills.tokenization import tokenize_text
from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.sources import TableInput, format_row_location, read_columns, resolve_table
from lsa_pipeline.text.language_detection import has_non_english_letters
from lsa_pipeline.text.normalization import normalize_name

LABELS = ("skill", "soft skill", "not a skill")
SPLITS = ("train", "dev", "test")
HELD_OUT_FRACTION = 0.15  # of each label's phrases, for each of dev and test
MAX_EXAMPLES = 200_000
MAX_PHRASE_LENGTH = 500  # characters


@dataclass(frozen=True)
class Example:
    """A labeled phrase.

    Attributes:
        phrase: The text, of at most 500 characters.
        label: "skill", "soft skill" or "not a skill".
        split: "train", "dev" or "test"; empty to have it assigned.
    """

    phrase: str
    label: str
    split: str = ""


@dataclass(frozen=True)
class Split:
    """The phrases of one split."""

    phrases: list[str]
    labels: np.ndarray  # indices in LABELS

    @property
    def label_counts(self) -> np.ndarray:
        """The number of phrases with each of LABELS."""
        return np.bincount(self.labels, minlength=len(LABELS))


@dataclass(frozen=True)
class DatasetSplits:
    """Three splits that have no normalized phrase in common."""

    train: Split
    dev: Split
    test: Split
    excluded_counts: dict[str, int]  # rows, by reason

    @property
    def is_multilingual(self) -> bool:
        """Whether more than 10% of the letters in the train split are not English."""
        return has_non_english_letters(" ".join(self.train.phrases))


def normalize_phrase(phrase: str) -> str:
    """Return a key that ignores case, punctuation, inflection, stop words and word order."""
    return " ".join(sorted(set(tokenize_text(phrase).terms)))


def read_examples(
    path: TableInput,
    *,
    phrase: str = "phrase",
    label: str = "label",
    split: str | None = None,
    **settings: Any,
) -> list[Example]:
    """Read labeled phrases from a table.

    Args:
        path: A file, directory or glob pattern, or a table in memory.
        phrase: The column of phrases.
        label: The column of labels.
        split: The column of split names. By default, the column `split` if there is one.
        **settings: Options of `read_columns`, such as `encoding` and `sheet`.

    Returns:
        One example for each row.

    Raises:
        InputError: If the table is unreadable, a label or split is unknown, or a phrase is too long.
    """
    path = resolve_table(path)
    required = [phrase, label, split] if split else [phrase, label]
    table = read_columns(path, required, optional=[] if split else ["split"], **settings)
    examples = [
        Example(row[phrase], normalize_name(row[label]), normalize_name(row.get(split or "split", "")))
        for row in table.to_pylist()
    ]
    for index, example in enumerate(examples):
        if error := _find_example_error(example):
            raise InputError(f"{format_row_location(table, index)}: {error}")
    return examples


def split_examples(examples: Sequence[Example], seed: int = 0) -> DatasetSplits:
    """Deduplicate `examples` by `normalize_phrase` and assign them to splits, regardless of their order.

    A phrase listed in several splits goes to test if possible, then to dev. It gets the majority label of
    its rows in that split, and is excluded on a tie. Raises InputError if a split would lack a label.
    """
    if len(examples) > MAX_EXAMPLES:
        raise InputError(f"Expected at most {MAX_EXAMPLES:,} examples, found {len(examples):,}.")
    groups = defaultdict(list)
    for number, example in enumerate(examples, 1):
        if error := _find_example_error(example):
            raise InputError(f"Example {number}: {error}")
        groups[normalize_phrase(example.phrase)].append(example)
    excluded_counts, distinct_examples = Counter({"no words": len(groups.pop("", []))}), []
    for key in sorted(groups, key=lambda key: xxh3_64_intdigest(key.encode(), seed)):
        split = max((example.split for example in groups[key]), key=("", *SPLITS).index)
        rows = [example for example in groups[key] if example.split == split]
        excluded_counts["also in another split"] += len(groups[key]) - len(rows)
        (label, vote_count), *other_votes = Counter(example.label for example in rows).most_common()
        if other_votes and other_votes[0][1] == vote_count:
            excluded_counts["labels disagree"] += len(rows)
            continue
        excluded_counts.update({"labels disagree": len(rows) - vote_count, "repeated": vote_count - 1})
        distinct_examples.append(Example(min(row.phrase for row in rows if row.label == label), label, split))
    by_split = _assign_splits(distinct_examples)
    train, dev, test = (_create_split(name, by_split[name]) for name in SPLITS)
    return DatasetSplits(train, dev, test, dict(+excluded_counts))


def _assign_splits(examples: list[Example]) -> dict[str, list[Example]]:
    """Group by split. Unassigned examples fill their label's quota for test, then dev; the rest is train."""
    quotas = {
        label: HELD_OUT_FRACTION * count
        for label, count in Counter(example.label for example in examples).items()
    }
    sizes = Counter((example.label, example.split) for example in examples)
    by_split = defaultdict(list)
    for example in examples:
        label, split = example.label, example.split
        if not split:
            split = next((name for name in ("test", "dev") if sizes[label, name] < quotas[label]), "train")
            sizes[label, split] += 1
        by_split[split].append(example)
    return by_split


def _create_split(name: str, examples: list[Example]) -> Split:
    labels = [example.label for example in examples]
    if missing_labels := [label for label in LABELS if label not in labels]:
        raise InputError(
            f"No phrase labelled {missing_labels[0]!r} is left for the {name} split. "
            "Give more distinct phrases with that label."
        )
    return Split([example.phrase for example in examples], np.array([*map(LABELS.index, labels)], np.int32))


def _find_example_error(example: Example) -> str | None:
    if example.label not in LABELS:
        return f"{example.label[:50]!r} is not a label. {suggest_name(example.label, LABELS)}"
    if example.split and example.split not in SPLITS:
        return f"{example.split[:50]!r} is not a split. {suggest_name(example.split, SPLITS)}"
    if len(example.phrase) > MAX_PHRASE_LENGTH:
        return f"expected a phrase of at most {MAX_PHRASE_LENGTH} characters, found {len(example.phrase):,}."
    return None
