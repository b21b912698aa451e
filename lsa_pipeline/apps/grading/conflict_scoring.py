"""The conflicts of each text, by rules and by an optional inference model, and their effect on its score."""

from collections.abc import Sequence

import numpy as np

from lsa_pipeline.apps.grading.alignment import Conflict
from lsa_pipeline.apps.grading.conflicts import ConflictDetector
from lsa_pipeline.encoders.inference import InferenceModel
from lsa_pipeline.space import Space
from lsa_pipeline.text.sentence_splitter import split_sentences

_CONFLICT_FACTOR = 0.3  # puts a copy of the reference with one reversal below a loose paraphrase
_COMPARED_REFERENCE_COUNT = 3
_CONTRADICTION_THRESHOLD = 0.95
_CONTRADICTION_WEIGHT = 0.5
_MAX_WHOLE_TEXT_LENGTH = 400  # characters; a longer text is given to the model by sentences
_MAX_SENTENCE_COUNT = 50  # of one text, for the model


def assess_conflicts(
    space: Space,
    texts: Sequence[str],
    references: Sequence[str],
    reference_scores: np.ndarray,
    model: InferenceModel | None,
) -> tuple[list[list[Conflict]], np.ndarray]:
    """Return each text's conflicts with its closest references, and the fraction of its score that it keeps.

    `reference_scores` has shape (reference_count, text_count).
    """
    if not references:
        return [[] for _ in texts], np.ones(len(texts))
    detector = ConflictDetector(space, references)
    closest_indices = np.argsort(-reference_scores, axis=0, kind="stable")[:_COMPARED_REFERENCE_COUNT].T
    conflicts = list(map(detector.find_conflicts, texts, closest_indices.tolist(), strict=True))
    factors = np.ones(len(texts))
    if model:
        pair_groups = [
            _pair_statements(space, text, references[indices[0]])
            for text, indices in zip(texts, closest_indices, strict=True)
        ]
        pairs = list({pair: None for group in pair_groups for pair in group})
        # A row has two probabilities: with the reference as the premise, and with the answer.
        both_orders = [ordered for pair in pairs for ordered in (pair[::-1], pair)]
        probabilities = dict(zip(pairs, model.predict_contradiction(both_orders).reshape(-1, 2), strict=True))
        for row, group in enumerate(pair_groups):
            pair = max(group, key=lambda pair: probabilities[pair][0])
            factors[row] -= _CONTRADICTION_WEIGHT * probabilities[pair].mean()
            if probabilities[pair][0] >= _CONTRADICTION_THRESHOLD and not conflicts[row]:
                conflicts[row].append(Conflict("inference", *pair))
    return conflicts, np.where(list(map(bool, conflicts)), _CONFLICT_FACTOR, factors)


def _pair_statements(space: Space, text: str, reference: str) -> list[tuple[str, str]]:
    """Return the texts as one pair if both are short, or else the sentences that are each other's closest."""
    sentences, reference_sentences = (
        split_sentences(side)[:_MAX_SENTENCE_COUNT] for side in (text, reference)
    )
    if max(len(text), len(reference)) <= _MAX_WHOLE_TEXT_LENGTH or not sentences:
        return [(text, reference)]
    cosines = space.embed(sentences) @ space.embed(reference_sentences).T
    return [
        (sentences[row], reference_sentences[column])
        for column, row in enumerate(cosines.argmax(axis=0))
        if cosines[row].argmax() == column
    ]
