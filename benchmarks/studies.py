"""Run the exam study on MMLU against scikit-learn, and the people and duty studies on O*NET."""

from collections import Counter

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.support.harness import build_store, print_scores, write_config
from benchmarks.support.onet import build_people_store
from lsa_pipeline import open_space
from lsa_pipeline.apps.studies import duty_study, exam_study, people_study
from lsa_pipeline.apps.studies.exams import sample_items


def evaluate_peers(items, fold_count=10):
    """Return the accuracy of nearest-centroid classification by TF-IDF and by LSA, on the study's folds."""
    labels, correct_counts = items.test_indices, Counter()
    for fold in range(fold_count):
        is_test = np.arange(len(labels)) % fold_count == fold
        membership = np.equal.outer(np.unique(labels), labels[~is_test]).astype(np.float32)
        vectorizer = TfidfVectorizer(sublinear_tf=True, stop_words="english", dtype=np.float32)
        train = vectorizer.fit_transform(items.texts[~is_test])
        test = vectorizer.transform(items.texts[is_test])
        svd = TruncatedSVD(300, random_state=0)
        reduced = normalize(svd.fit_transform(train)), svd.transform(test)
        for method, (rows, queries) in ("keywords", (train, test)), ("LSA", reduced):
            predictions = (queries @ normalize(membership @ rows).T).argmax(1)
            correct_counts[method] += int((predictions == labels[is_test]).sum())
    return {method: count / len(labels) for method, count in correct_counts.items()}


def run_exam_study(options):
    source = {
        "kind": "item",
        "path": f"{options.data}/exams/mmlu/*.csv",
        "columns": ["question", "A", "B", "C", "D", "key"],
        "text": "question",
        "answer": "key",
        "group_by": {"test": "$file"},
    }
    space = open_space(build_store(write_config(options.scratch / "mmlu", sources=[source])))
    for digits in False, True:
        result = exam_study(space, digits=digits, seed=options.seed)
        own, other = np.mean([(row.own, row.other) for row in result.tests], axis=0)
        print(
            f"MMLU as {'digits' if digits else 'plain text'}: higher {result.higher}, "
            f"significant {result.significant} of {len(result.tests)}; own {own:.3f}, other {other:.3f}"
        )
        print_scores("  accuracy", result.placed)
    _, items = sample_items(space, "test", 100, np.random.default_rng(options.seed))
    print_scores("scikit-learn on plain text", evaluate_peers(items))


def run_workforce_studies(options):
    space = open_space(build_people_store(options, options.people))
    duties = duty_study(space, seed=options.seed)
    for name, contrast in (
        ("people", people_study(space, seed=options.seed).contrast),
        ("duties by occupation", duties.by_occupation),
        ("duties by name", duties.by_name),
    ):
        print(
            f"{name}: within {contrast.within:.3f}, between {contrast.between:.3f}, "
            f"superiority {contrast.superiority:.3f}, p {contrast.p}"
        )
    print(*duties.duties[:10], sep="\n")


PARTS = {"exams": run_exam_study, "workforce": run_workforce_studies}


def add_arguments(parser):
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--people", type=int, default=9000)
    parser.add_argument("--seed", type=int, default=0)


def run_benchmark(options):
    for name in options.only:
        PARTS[name](options)
