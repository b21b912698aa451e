"""The labeled data sets for skill extraction, each with a tuning split and a held-out test split."""

import ast
import json
import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from lsa_pipeline.apps.skills import Taxonomy, TaxonomyEntry, plain_text, read_taxonomy
from lsa_pipeline.apps.skills.keyword_index import enumerate_spans, get_short_forms
from lsa_pipeline.apps.skills.tokenization import STOP_WORD, tokenize_text
from lsa_pipeline.sources import read_columns

# Model-labelled: the tuning split's more frequent Russian tags that have a counterpart in ESCO.
_TRANSLATED_TAGS = {
    "ооп": "use object-oriented programming",
    "английский язык": "English",
    "разработка по": "computer programming",
    "программирование": "computer programming",
    "веб-программирование": "web programming",
    "работа в команде": "work in teams",
    "аналитическое мышление": "think analytically",
    "управление проектами": "project management",
    "базы данных": "database",
    "работа с базами данных": "use databases",
    "субд": "database management systems",
}


@dataclass(frozen=True)
class LabeledDataset:
    name: str
    taxonomy: Taxonomy
    texts: list[str]
    expected_labels: list[set[str]]  # for each text


@cache
def load_esco(data_directory):
    return read_taxonomy(data_directory / "skills/esco/skills_en.csv")


def load_techwolf(data_directory, name):
    """The sentences that have a label in ESCO."""
    labels, labels_by_text = {entry.label for entry in load_esco(data_directory)}, {}
    path = data_directory / f"skills/techwolf/{name}_annotations.csv"
    for row in read_columns(path, ["sentence", "label"]).to_pylist():
        if row["label"] in labels:
            labels_by_text.setdefault(row["sentence"], set()).add(row["label"])
    return LabeledDataset(
        name, load_esco(data_directory), list(labels_by_text), list(labels_by_text.values())
    )


def _load_tagged_texts(name, path, text_column, tags_column, is_test):
    """Every other row that has text and tags. The taxonomy is the whole file's tags, in one spelling each."""
    spellings, rows = {}, {}
    for row in read_columns(path, [text_column, tags_column]).to_pylist():
        row_tags = [
            " ".join(tag.split()) for tag in ast.literal_eval(row[tags_column] or "[]") if tag.strip()
        ]
        labels = {spellings.setdefault(tag.casefold(), tag) for tag in row_tags}
        if labels and row[text_column]:
            rows.setdefault(row[text_column], labels)  # a repeated text must not be in both splits
    taxonomy = Taxonomy(TaxonomyEntry(tag, tag) for tag in sorted(spellings.values()))
    return LabeledDataset(name, taxonomy, list(rows)[is_test::2], list(rows.values())[is_test::2])


def load_courses(data_directory, is_test):
    path = data_directory / "skills/courses/coursera_courses.csv"
    return _load_tagged_texts("courses", path, "course_description", "course_skills", is_test)


def load_vacancies(data_directory, is_test):
    path = data_directory / "skills/russian/hh_vacancies_2019.csv"
    return _load_tagged_texts("vacancies", path, "description", "key_skills", is_test)


def load_vacancies_with_esco_labels(data_directory):
    """The held-out vacancies, with those of their tags that ESCO has too, by name or by translation."""
    names = {
        form.casefold(): entry.label
        for entry in load_esco(data_directory)
        for form in get_short_forms(entry.label)
    }
    names |= {entry.label.casefold(): entry.label for entry in load_esco(data_directory)} | _TRANSLATED_TAGS
    test_split, labels_by_text = load_vacancies(data_directory, is_test=True), {}
    for text, tags in zip(test_split.texts, test_split.expected_labels, strict=True):
        if labels := {names[tag.casefold()] for tag in tags if tag.casefold() in names}:
            labels_by_text[text] = labels
    return LabeledDataset(
        "vacancies, English ESCO",
        load_esco(data_directory),
        list(labels_by_text),
        list(labels_by_text.values()),
    )


def load_russian_sentences(data_directory):
    """Synthetic, model-labelled sentences. They contain no Latin letter, so keywords cannot match."""
    rows = read_columns(Path(__file__).with_name("skills_russian.csv"), ["sentence", "labels"]).to_pylist()
    label_sets = [set(row["labels"].split("|")) for row in rows]
    return LabeledDataset(
        "Russian sentences, English ESCO",
        load_esco(data_directory),
        [row["sentence"] for row in rows],
        label_sets,
    )


def load_parallel_descriptions(split):
    """Return model-written English descriptions and their Russian translations."""
    table = read_columns(Path(__file__).with_name("skills_parallel.csv"), ["split", "english", "russian"])
    rows = [row for row in table.to_pylist() if row["split"] == split]
    return [row["english"] for row in rows], [row["russian"] for row in rows]


def load_sentences_without_skills(data_directory, split, count):
    """Sentences of job postings in which SkillSpan's annotators marked neither a skill nor knowledge."""
    rows = map(json.loads, (data_directory / f"skills/skillspan/{split}.json").read_text().splitlines())
    unlabeled_sentences = (
        row["tokens"] for row in rows if "B" not in row["tags_skill"] + row["tags_knowledge"]
    )
    texts = list(dict.fromkeys(" ".join(tokens) for tokens in unlabeled_sentences if len(tokens) > 3))
    texts = texts[:: len(texts) // count][:count]
    return LabeledDataset("without skills", load_esco(data_directory), texts, [set()] * count)


def reduce_taxonomy(dataset, datasets):
    """Simulate a user's short taxonomy: keep the entries that `datasets` use, and every 200th entry."""
    used_labels = {label for dataset in datasets for labels in dataset.expected_labels for label in labels}
    entries = [
        entry for row, entry in enumerate(dataset.taxonomy) if entry.label in used_labels or row % 200 == 0
    ]
    return replace(dataset, name=f"{dataset.name}, short list", taxonomy=Taxonomy(entries))


def concatenate_sentences(datasets, size):
    """Join `size` sentences into each text, since no data set has long texts with ESCO labels."""
    pairs = [
        pair for dataset in datasets for pair in zip(dataset.texts, dataset.expected_labels, strict=True)
    ]
    random.Random(size).shuffle(pairs)
    groups = [pairs[start : start + size] for start in range(0, len(pairs), size)]
    texts = ["\n".join(text for text, _ in group) for group in groups]
    label_sets = [set().union(*(labels for _, labels in group)) for group in groups]
    return LabeledDataset(f"joined by {size}", datasets[0].taxonomy, texts, label_sets)


def extract_phrases(text):
    """The published method's phrases. Runs between stop words and punctuation replace its parser's."""
    words = tokenize_text(plain_text(text))
    edges = [*np.flatnonzero(words.boundaries >= STOP_WORD), len(words)]
    return list(dict.fromkeys(words.get_span_text(first, stop) for first, stop in pairwise(edges)))


def extract_short_phrases(text):
    """Every run of one to three words within the phrases of `extract_phrases`."""
    words = tokenize_text(plain_text(text))
    return list(
        dict.fromkeys(
            map(words.get_span_text, *enumerate_spans(words.get_segment_ids(STOP_WORD), 3), strict=True)
        )
    )
