"""Compare both phrase classifiers on SkillSpan, with soft skills from ESCO's transversal collection.

`table` writes phrases.csv for `lsa skills train`. `models` trains both, and writes them and their report.
"""

import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import astuple

import numpy as np
from xxhash import xxh3_64_intdigest

from lsa_pipeline.apps.skills import read_taxonomy
from lsa_pipeline.apps.skills.classifier import LABELS, Example, save_classifier, train_classifier
from lsa_pipeline.apps.skills.classifier.dataset import SPLITS, normalize_phrase
from lsa_pipeline.apps.skills.classifier.metrics import compute_metrics
from lsa_pipeline.apps.skills.classifier.report import render_training_report
from lsa_pipeline.apps.skills.classifier.training import MODEL_NAMES
from lsa_pipeline.apps.skills.tokenization import COMMA, tokenize_text
from lsa_pipeline.utils.spreadsheets import serialize_csv

NEGATIVES_PER_SPAN = 2
# Ignored when phrases are compared, so that "communication skills" matches "communicate".
FILLER_WORDS = set(
    normalize_phrase("skills ability able good strong excellent show demonstrate display mindset").split()
)


def read_sentences(data, split):
    """Yield each sentence's words, and the (first, stop) word indices of its skill and knowledge spans."""
    for line in (data / "skills" / "skillspan" / f"{split}.json").read_text().splitlines():
        row = json.loads(line)
        tokens = [re.sub(r"^<[A-Z]+>$", "|", token) for token in row["tokens"]]  # masked names
        words, starts = tokenize_text(" ".join(tokens)), np.cumsum([0] + [len(token) + 1 for token in tokens])
        tags = "".join(row["tags_skill"]), "".join(row["tags_knowledge"])
        token_spans = (match.span() for sequence in tags for match in re.finditer("BI*", sequence))
        spans = (np.searchsorted(words.starts, starts[list(span)]) for span in token_spans)
        yield words, [(first, stop) for first, stop in spans if first < stop]


def collect_phrases(data, split):
    """Return the spans' phrases, and the phrases outside them by length. Outer stop words are excluded."""
    marked, unmarked = [], defaultdict(list)
    for words, spans in read_sentences(data, split):
        marked += [words.get_span_text(*span) for span in spans]
        segment_ids = words.get_segment_ids(COMMA)
        for first, stop in spans:
            segment_ids[first:stop] = -1
        for first in np.flatnonzero(segment_ids >= 0):
            for last_index in range(first, len(words)):
                if segment_ids[last_index] != segment_ids[first]:
                    break
                unmarked[last_index + 1 - first].append(words.get_span_text(first, last_index + 1))
    return marked, unmarked


def get_content_words(phrase):
    return frozenset(normalize_phrase(phrase).split()) - FILLER_WORDS


def load_soft_skills(data):
    """Assign all labels of an entry to one split, so that no synonym leaks from training into the test."""
    entries = read_taxonomy(data / "skills" / "esco" / "transversalSkillsCollection_en.csv")
    order = sorted(entries, key=lambda entry: xxh3_64_intdigest(entry.id.encode()))
    return [
        Example(phrase, "soft skill", ("train", "train", "train", "dev", "test")[number % 5])
        for number, entry in enumerate(order)
        for phrase in (entry.label, *entry.alternatives)
    ]


def generate_skillspan_examples(data, soft_skill_words):
    """Negatives have the spans' length distribution, so that a model cannot classify by word count."""
    phrases_by_split = {split: collect_phrases(data, split) for split in SPLITS}
    skills = {normalize_phrase(phrase) for marked, _ in phrases_by_split.values() for phrase in marked}
    for split, (marked, unmarked) in phrases_by_split.items():
        for phrase in marked:
            yield Example(
                phrase, "soft skill" if get_content_words(phrase) in soft_skill_words else "skill", split
            )
        distinct = {normalize_phrase(phrase): len(tokenize_text(phrase)) for phrase in marked}
        for length, count in Counter(distinct.values()).items():
            negatives = {}
            for phrase in random.Random(0).sample(unmarked[length], len(unmarked[length])):
                if len(negatives) == NEGATIVES_PER_SPAN * count:
                    break
                if (form := normalize_phrase(phrase)) not in skills and get_content_words(
                    phrase
                ) not in soft_skill_words:
                    negatives[form] = Example(phrase, "not a skill", split)
            yield from negatives.values()


def load_examples(data):
    """Return all examples, and the subset from SkillSpan."""
    esco = load_soft_skills(data)
    spans = list(
        generate_skillspan_examples(
            data, {get_content_words(example.phrase) for example in esco} - {frozenset()}
        )
    )
    # "Good communication skills" is not trained on if "communicate" is tested.
    rows = sorted(esco + spans, key=lambda example: SPLITS.index(example.split))
    final_split = {get_content_words(example.phrase): example.split for example in rows}
    return [
        example for example in rows if example.split == final_split[get_content_words(example.phrase)]
    ], spans


def write_phrase_table(options):
    rows = map(astuple, load_examples(options.data)[0])
    (options.scratch / "phrases.csv").write_bytes(serialize_csv(["phrase", "label", "split"], rows))


def print_metrics(name, scores):
    f1 = ", ".join(
        f"{label} {metrics.f1:.3f} (of {metrics.phrases})" for label, metrics in scores.labels.items()
    )
    print(f"{name}: balanced accuracy {scores.balanced_accuracy:.3f}; F1: {f1}; {scores.confusion.tolist()}")


def train_models(options):
    rows, spans = load_examples(options.data)
    training = train_classifier(rows, MODEL_NAMES, seed=options.seed)
    for split in SPLITS:
        print(split, dict(zip(LABELS, getattr(training.splits, split).label_counts.tolist(), strict=True)))
    test = training.splits.test
    is_span = np.isin(test.phrases, [example.phrase for example in spans if example.split == "test"])
    for name, model in training.models.items():
        print_metrics(f"{name}, dev", model.dev)
        print_metrics(f"{name}, test", model.test)
        predictions = model.classifier.classify(test.phrases)
        print_metrics(
            f"{name}, test without ESCO's labels", compute_metrics(test.labels[is_span], predictions[is_span])
        )
        save_classifier(model.classifier, options.scratch / f"{name}.npz")
    (options.scratch / "classifiers.html").write_text(render_training_report(training), "utf-8")
    print(f"Better on dev: {training.chosen}")


STEPS = {"table": write_phrase_table, "models": train_models}


def add_arguments(parser):
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--seed", type=int, default=0)


def run_benchmark(options):
    STEPS[options.step](options)
    print(f"The files are in {options.scratch}")
