"""Fit the logistic model of skill extraction on the tuning splits, and overwrite its weights.json."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.support import skill_datasets
from lsa_pipeline.apps.skills import Extractor, plain_text
from lsa_pipeline.apps.skills.scoring import WEIGHTS_PATH, compute_length_weights

# All other weights are non-negative. Unconstrained weights cancel each other, and generalize poorly.
NEGATIVE_FEATURES = {"common word", "broad mention", "aside", "aside phrase", "taxonomy's size"}
L2_PENALTY = 5
DIFFERENCE_PENALTY = 20  # on the difference between a feature's weights for sentences and for descriptions


@dataclass(frozen=True)
class CandidateExamples:
    """Each array has an item for each candidate."""

    feature_names: list[str]
    features: np.ndarray
    length_weights: np.ndarray
    is_correct: np.ndarray
    sample_weights: np.ndarray
    has_complete_labels: bool  # false if the labels are only the tags that an author chose


def load_tuning_datasets(data_directory):
    """Yield (data set, sample weight, whether its labels are complete)."""
    sentences = [
        skill_datasets.load_techwolf(data_directory, name) for name in ("tech_validation", "house_validation")
    ]
    negatives = skill_datasets.load_sentences_without_skills(data_directory, "dev", 150)
    long_texts = [skill_datasets.concatenate_sentences([*sentences, negatives], size) for size in (8, 16)]
    yield from ((dataset, 1, True) for dataset in sentences)
    yield from ((dataset, 0.5, True) for dataset in [negatives, *long_texts])
    yield from (
        (skill_datasets.reduce_taxonomy(dataset, sentences), 0.25, True)
        for dataset in [*sentences, negatives, long_texts[0]]
    )
    yield skill_datasets.load_courses(data_directory, is_test=False), 1, False
    yield skill_datasets.load_vacancies(data_directory, is_test=False), 0.2, False


def collect_examples(dataset, weight, has_complete_labels, encoder):
    labels = np.array([entry.label for entry in dataset.taxonomy], object)
    features, length_weights, is_correct = [], [], []
    for text_index, passage, candidates in Extractor(dataset.taxonomy, encoder=encoder).generate_candidates(
        map(plain_text, dataset.texts)
    ):
        features.append(np.column_stack([*candidates.features.values()]))
        length_weights += [compute_length_weights(len(passage.words))] * len(candidates.rows)
        is_correct += [label in dataset.expected_labels[text_index] for label in labels[candidates.rows]]
    arrays = (
        np.vstack(features),
        np.array(length_weights),
        np.array(is_correct),
        np.full(len(is_correct), weight),
    )
    return CandidateExamples(list(candidates.features), *arrays, has_complete_labels)


def fit_logistic_model(parts):
    """A data set with incomplete labels gets its own intercept, so it affects only the ranking."""
    feature_names, feature_count = parts[0].feature_names, len(parts[0].feature_names)
    features, length_weights, is_correct, sample_weights = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("features", "length_weights", "is_correct", "sample_weights")
    )
    dataset_indices = np.repeat(np.arange(len(parts)), [len(part.is_correct) for part in parts])
    bias_indicators = dataset_indices[:, None] == np.flatnonzero(
        [not part.has_complete_labels for part in parts]
    )
    mean, scale = features.mean(axis=0), features.std(axis=0)
    standardized = (features - mean) / scale
    inputs = np.hstack(
        [
            standardized * length_weights[:, :1],
            standardized * length_weights[:, 1:],
            length_weights,
            bias_indicators,
        ],
        dtype=np.float32,
    )

    def compute_loss(parameters):
        logits = (inputs @ parameters.astype(np.float32)).astype(float)
        weights, difference = (
            parameters[: 2 * feature_count],
            parameters[:feature_count] - parameters[feature_count : 2 * feature_count],
        )
        gradient = ((sample_weights * (expit(logits) - is_correct)).astype(np.float32) @ inputs).astype(float)
        gradient[: 2 * feature_count] += L2_PENALTY * weights + DIFFERENCE_PENALTY * np.append(
            difference, -difference
        )
        penalty = (L2_PENALTY * weights @ weights + DIFFERENCE_PENALTY * difference @ difference) / 2
        return sample_weights @ (np.logaddexp(0, logits) - is_correct * logits) + penalty, gradient

    signs = [(None, 0) if name in NEGATIVE_FEATURES else (0, None) for name in feature_names] * 2
    bounds = signs + [(None, None)] * (inputs.shape[1] - len(signs))
    parameters = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-7).x
    weights = parameters[: 2 * feature_count].reshape(2, -1).T / scale[:, None]
    return {
        "weights": dict(zip(feature_names, weights.round(3).tolist(), strict=True)),
        "bias": (parameters[2 * feature_count : 2 * feature_count + 2] - mean @ weights).round(3).tolist(),
    }


def add_arguments(parser):
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH, help="default: the package's own file")


def run_benchmark(options):
    models = {
        name: fit_logistic_model(
            [collect_examples(*entry, encoder) for entry in load_tuning_datasets(options.data)]
        )
        for name, encoder in {"encoder": "auto", "lsa": None}.items()
    }
    options.output.write_text(json.dumps(models, indent=1) + "\n")
    print(f"Wrote {options.output}")
