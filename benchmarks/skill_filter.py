"""Compare skill extraction with and without a phrase classifier. Run `skill-classifier models` first."""

import numpy as np

from benchmarks.skills_quality import TOP_K, count_hits
from benchmarks.support.skill_datasets import load_sentences_without_skills, load_techwolf
from lsa_pipeline.apps.skills import Extractor
from lsa_pipeline.apps.skills.classifier import load_classifier
from lsa_pipeline.encoders import ENGLISH_MODEL, load_encoder


class CachingEncoder:
    """Wraps an encoder, and encodes each distinct text once."""

    def __init__(self, encoder):
        self._encoder, self._vectors = encoder, {}

    def __getattr__(self, name):
        return getattr(self._encoder, name)

    def encode(self, texts):
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        self._vectors.update(zip(new_texts, self._encoder.encode(new_texts), strict=True))
        return np.array([self._vectors[text] for text in texts], np.float32).reshape(-1, self.dimensions)


def count_correct_skills(dataset, results):
    return count_hits(dataset, [[skill.label for skill in skills] for skills in results])


def measure_recall_at_k(extractor, dataset):
    expected_counts = [min(TOP_K, len(labels)) for labels in dataset.expected_labels]
    return np.mean(count_correct_skills(dataset, extractor.extract(dataset.texts, TOP_K)) / expected_counts)


def format_metrics(dataset, results, false_positive_rate):
    hit_count = count_correct_skills(dataset, results).sum()
    precision, recall = hit_count / sum(map(len, results)), hit_count / sum(map(len, dataset.expected_labels))
    return f"precision {precision:.3f}, recall {recall:.3f}, false positive rate {false_positive_rate:.3f}"


def run_benchmark(options):
    encoder = CachingEncoder(load_encoder(ENGLISH_MODEL))
    classifiers = {"no filter": None} | {
        name: load_classifier(options.scratch / f"{name}.npz", encoder) for name in ("light", "bilstm")
    }
    positives = load_techwolf(options.data, "tech_test")
    negatives = load_sentences_without_skills(options.data, "test", 300)
    print(", ".join(f"{dataset.name}: {len(dataset.texts)}" for dataset in (positives, negatives)))
    results, negative_scores = {}, {}
    for name, classifier in classifiers.items():
        extractor = Extractor(positives.taxonomy, encoder=encoder, classifier=classifier)
        results[name] = extractor.extract(positives.texts)
        negative_scores[name] = np.array(
            [skills[0].score if skills else 0 for skills in extractor.extract(negatives.texts)]
        )
        print(
            f"{name}: recall at {TOP_K} {measure_recall_at_k(extractor, positives):.3f};",
            format_metrics(positives, results[name], np.mean(negative_scores[name] > 0)),
        )
    # The baseline: no filter, with the threshold raised to the light filter's false positive rate.
    threshold = np.quantile(negative_scores["no filter"], np.mean(negative_scores["light"] == 0))
    baseline = [[skill for skill in skills if skill.score > threshold] for skills in results["no filter"]]
    false_positive_rate = np.mean(negative_scores["no filter"] > threshold)
    print(f"scores over {threshold:.2f}:", format_metrics(positives, baseline, false_positive_rate))
