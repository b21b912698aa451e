"""Compare skill extraction on the held-out splits with the published method that matches phrases alone."""

from functools import cache

import numpy as np

from benchmarks.support import skill_datasets
from benchmarks.support.skill_datasets import extract_phrases, extract_short_phrases
from lsa_pipeline.apps.skills import Extractor
from lsa_pipeline.encoders import ENGLISH_MODEL, MULTILINGUAL_MODEL, load_encoder

TOP_K = 10
MODEL_TITLES = {ENGLISH_MODEL: "English", MULTILINGUAL_MODEL: "multilingual"}


@cache
def encode_labels(taxonomy, model):
    return load_encoder(model).encode([entry.label for entry in taxonomy])


def rank_by_phrases(dataset, model, split_text=extract_phrases):
    """Rank the entries for each text by the largest cosine of their label with one of its phrases."""
    phrase_lists = [split_text(text) or [text] for text in dataset.texts]
    vectors = load_encoder(model).encode([phrase for phrases in phrase_lists for phrase in phrases])
    label_vectors, rankings = encode_labels(dataset.taxonomy, model), []
    for phrase_vectors in np.split(vectors, np.cumsum([len(phrases) for phrases in phrase_lists[:-1]])):
        rows = np.argsort(-(phrase_vectors @ label_vectors.T).max(axis=0), kind="stable")[:TOP_K]
        rankings.append([dataset.taxonomy.entries[row].label for row in rows])
    return rankings


def extract_labels(dataset, encoder, top=TOP_K):
    results = Extractor(dataset.taxonomy, encoder=encoder).extract(dataset.texts, top)
    return [[skill.label for skill in skills] for skills in results]


def count_hits(dataset, rankings):
    pairs = zip(dataset.expected_labels, rankings, strict=True)
    return np.array([len(expected & set(actual)) for expected, actual in pairs])


def print_metrics(dataset, method, rankings):
    hit_counts = count_hits(dataset, rankings)
    recalls = hit_counts / [min(TOP_K, len(expected)) for expected in dataset.expected_labels]
    standard_error, precision = recalls.std() / np.sqrt(len(recalls)), hit_counts.mean() / TOP_K
    print(f"  {method:28} recall {recalls.mean():.3f} ± {standard_error:.3f}, precision {precision:.3f}")


def compare_methods(dataset, models):
    print(f"{dataset.name}: {len(dataset.texts)} texts, {len(dataset.taxonomy)} entries")
    for model in models:
        print_metrics(dataset, f"phrases alone, {MODEL_TITLES[model]}", rank_by_phrases(dataset, model))
        print_metrics(dataset, f"ours, {MODEL_TITLES[model]}", extract_labels(dataset, model))
    if ENGLISH_MODEL in models:
        rankings = rank_by_phrases(dataset, ENGLISH_MODEL, extract_short_phrases)
        print_metrics(dataset, "short phrases, English", rankings)
        print_metrics(dataset, "ours, auto", extract_labels(dataset, "auto"))
    print_metrics(dataset, "ours, keywords and LSA", extract_labels(dataset, None))


def measure_calibration(data_directory, encoder):
    """Print precision and recall at the default threshold, and the precision within each range of scores."""
    positives = skill_datasets.load_techwolf(data_directory, "tech_test")
    negatives = skill_datasets.load_sentences_without_skills(data_directory, "test", 300)
    extractor = Extractor(positives.taxonomy, encoder=encoder)
    labels = extract_labels(positives, encoder, top=None)
    hit_count = count_hits(positives, labels).sum()
    precision = hit_count / sum(map(len, labels))
    recall = hit_count / sum(map(len, positives.expected_labels))
    print(f"{extractor.method}, at the threshold: precision {precision:.2f}, recall {recall:.2f}")
    for name, results in {"with": labels, "without": extract_labels(negatives, encoder, top=None)}.items():
        print(
            f"  empty results for sentences {name} skills: {np.mean([not result for result in results]):.2f}"
        )
    pairs = zip(
        positives.expected_labels + negatives.expected_labels,
        extractor.extract(positives.texts + negatives.texts, TOP_K),
        strict=True,
    )
    scores, is_correct = np.array(
        [(skill.score, skill.label in expected) for expected, skills in pairs for skill in skills]
    ).T
    for low, high in [(0.05, 0.2), (0.2, 0.4), (0.4, 0.6), (0.6, 1)]:
        mask = (low < scores) & (scores <= high)
        mean_score, precision = scores[mask].mean(), is_correct[mask].mean()
        print(f"  {low} to {high}: mean score {mean_score:.2f}, precision {precision:.2f}")


def compare_languages(data_directory):
    """Print how many of the skills of English descriptions are found in their Russian translations."""
    extractor = Extractor(skill_datasets.load_esco(data_directory))
    for split in "held out", "unseen", "other trades":
        english, russian = (
            {(index, skill.id) for index, skills in enumerate(extractor.extract(texts)) for skill in skills}
            for texts in skill_datasets.load_parallel_descriptions(split)
        )
        print(
            f"{split}: {len(english)} skills in English, {len(russian)} in Russian, "
            f"{len(english & russian)} in both"
        )


def run_benchmark(options):
    compare_languages(options.data)
    compare_methods(skill_datasets.load_techwolf(options.data, "tech_test"), list(MODEL_TITLES))
    compare_methods(skill_datasets.load_courses(options.data, is_test=True), list(MODEL_TITLES))
    compare_methods(skill_datasets.load_vacancies(options.data, is_test=True), [MULTILINGUAL_MODEL])
    compare_methods(skill_datasets.load_vacancies_with_esco_labels(options.data), [MULTILINGUAL_MODEL])
    compare_methods(skill_datasets.load_russian_sentences(options.data), [MULTILINGUAL_MODEL])
    measure_calibration(options.data, ENGLISH_MODEL)
    measure_calibration(options.data, None)
