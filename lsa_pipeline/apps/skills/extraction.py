"""The skill extractor: splits texts into passages, retrieves candidate entries and scores them."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import regex
from scipy.special import expit, logit

from lsa_pipeline.apps.skills.classifier.base import Classifier
from lsa_pipeline.apps.skills.embeddings import LsaEncoder, TaxonomyEmbeddings, TextEncoder
from lsa_pipeline.apps.skills.features import Candidates, retrieve_candidates
from lsa_pipeline.apps.skills.glossing import GLOSSARY_PATH, Gloss, WordTranslator, gloss_text, is_cyrillic
from lsa_pipeline.apps.skills.keyword_index import KeywordIndex
from lsa_pipeline.apps.skills.markup import plain_text
from lsa_pipeline.apps.skills.passages import Passage, filter_passages, split_passages
from lsa_pipeline.apps.skills.scoring import SCORE_THRESHOLD, load_logistic_model
from lsa_pipeline.apps.skills.taxonomy import SkillType, Taxonomy
from lsa_pipeline.apps.skills.tokenization import SPACE, tokenize_text
from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.encoders import (
    ENGLISH_MODEL,
    INSTALL_HINT,
    MULTILINGUAL_MODEL,
    compute_encoder_fingerprint,
    is_extra_installed,
    load_encoder,
)
from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.text.language_detection import is_english
from lsa_pipeline.utils.results import ResultList

_ALGORITHM_VERSION = 3  # increment when the same weights and vectors would give different skills
_AUTO_MODELS = ENGLISH_MODEL, MULTILINGUAL_MODEL
_MAX_EVIDENCE_COUNT = 3
# Added to the log odds. Against English labels, a gloss has a label's wording less often than an English
# text does, and a Russian text has lower cosines and no keywords.
_GLOSS_LOG_ODDS, _CROSS_LANGUAGE_LOG_ODDS = 0.4, 0.5
_HOMONYM_PENALTY = 0.1  # multiplies the score of LESS, for example, in a text that only contains "less"
_MODIFIER_PENALTY, _MIN_MODIFIER_CHECK_SCORE = 0.15, 0.02
_ADJECTIVE = regex.compile(r"\w{3,}(?:al|ive|ic|ary|ble|ant)")
_WEAK_MATCH_SCORE_LIMIT = 0.75 * SCORE_THRESHOLD
_NAMED_THRESHOLD_FACTOR = 0.1  # multiplies the threshold for an entry that the text names explicitly

logger = logging.getLogger("lsa_pipeline")


@dataclass(frozen=True)
class Evidence:
    """A span of the input that supports a skill.

    Attributes:
        text: The span's text.
        start: Character offset of its start in `plain_text` of the input.
        end: Character offset of its end, exclusive.
    """

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Skill:
    """A taxonomy entry found in a text.

    Attributes:
        id: The entry's id.
        label: Its label.
        type: "hard", "soft" or "knowledge".
        score: Estimated probability that an annotator would list it.
        evidence: Up to three spans that name it, or else the most similar phrase.
    """

    id: str
    label: str
    type: SkillType
    score: float
    evidence: tuple[Evidence, ...]


class Extractor:
    """Finds a taxonomy's entries in texts. It is thread-safe.

    Args:
        taxonomy: The skills to find.
        encoder: A model's name or directory, or a loaded encoder. None or "none" selects keywords and LSA.
            "auto" selects an English or a multilingual model by each text's language if the `encoders`
            extra is installed, and keywords and LSA otherwise.
        classifier: Removes the candidate phrases that it classifies as "not a skill".
        batch_word_count: Number of words to accumulate before encoding. It affects only memory and speed.

    Attributes:
        method: A description of the matching method, for display.

    Raises:
        NotFoundError: If `encoder` names a model that cannot be loaded.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        *,
        encoder: str | os.PathLike[str] | TextEncoder | None = "auto",
        classifier: Classifier | None = None,
        batch_word_count: int = 100_000,
    ) -> None:
        self.taxonomy, self._index = taxonomy, KeywordIndex(taxonomy)
        self._classifier, self._batch_word_count = classifier, batch_word_count
        self._embeddings: dict[tuple[str, bool], TaxonomyEmbeddings] = {}
        self._translator: WordTranslator | None = None
        self._embeddings_lock = threading.Lock()
        self._has_foreign_labels = not is_english("\n".join(entry.label for entry in taxonomy))
        self._has_translations = any(entry.translations for entry in taxonomy)
        # Russian text needs no translation if the taxonomy has Russian names for most entries.
        russian_count = sum(is_cyrillic(" ".join([entry.label, *entry.translations])) for entry in taxonomy)
        self._glosses_russian = not self._has_foreign_labels and 2 * russian_count < len(taxonomy)
        # None means "auto": each model loads on first use, since the multilingual one is a large download.
        self._encoder: TextEncoder | None = None
        if encoder == "auto" and is_extra_installed():
            self.method = "keywords and a sentence encoder"
        elif encoder in (None, "none", "auto"):
            self._encoder = LsaEncoder(self._index)
            self.method = "keywords and LSA" + f" (for an encoder, {INSTALL_HINT})" * (encoder == "auto")
        else:
            self._encoder = load_encoder(encoder) if isinstance(encoder, str | os.PathLike) else encoder
            self.method = f"keywords and the encoder {self._encoder.name}"
        self._model = load_logistic_model("lsa" if isinstance(self._encoder, LsaEncoder) else "encoder")

    @cached_property
    def input_fingerprint(self) -> str:
        """A hash of the taxonomy and the models. With "auto", it needs both models' files.

        Commit logs store hashes of it. It omits the algorithm's version, so that an upgrade neither ends a
        rollback's hold nor blocks an erasure.
        """
        encoders: str | list[str]
        if isinstance(self._encoder, LsaEncoder):
            encoders = self._encoder.input_fingerprint
        elif self._encoder:
            encoders = self._encoder.fingerprint
        else:
            with _explain_missing_model():
                encoders = [*map(compute_encoder_fingerprint, _AUTO_MODELS)]
        classifier = self._classifier and self._classifier.fingerprint
        return compute_fingerprint(2, self._index.input_fingerprint, encoders, self._model, classifier)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that determines the results."""
        return compute_fingerprint(
            self.input_fingerprint,
            _ALGORITHM_VERSION,
            self._index.fingerprint,
            GLOSSARY_PATH.read_text("utf-8"),
        )

    def extract(self, texts: Sequence[str], top: int | None = None) -> list[ResultList[Skill]]:
        """Find the skills in each text.

        Args:
            texts: Plain text or HTML.
            top: Number of skills to return regardless of score. By default, those that pass the threshold.

        Returns:
            Each text's skills, by descending score; an empty list for a text without words.

        Raises:
            InputError: If `texts` is a string, `top` is less than 1, or HTML cannot be parsed.
            NotFoundError: If a model is needed and cannot be loaded.
        """
        if isinstance(texts, str):
            raise InputError("Expected a list of texts, found one text. Put it in a list.")
        if top is not None and top < 1:
            raise InputError(f"Expected top of at least 1, found {top}.")
        results: list[dict[str, Skill]] = [{} for _ in texts]
        plain_texts = list(map(plain_text, texts))
        glosses = [
            (text_index, self._gloss_text(text))
            for text_index, text in enumerate(plain_texts)
            if self._glosses_russian and is_cyrillic(text)
        ]
        all_texts = [*plain_texts, *(gloss.text for _, gloss in glosses)]
        for index, passage, candidates in self.generate_candidates(all_texts, top or 0):
            text_index, gloss = (index, None) if index < len(texts) else glosses[index - len(texts)]
            for skill in self._score_candidates(passage, candidates, top, is_gloss=bool(gloss)):
                if gloss:
                    skill = _restore_evidence(skill, gloss, plain_texts[text_index])
                if skill.score >= results[text_index].get(skill.id, skill).score:
                    results[text_index][skill.id] = skill
        return [
            ResultList(sorted(skills.values(), key=lambda skill: -skill.score)[:top], Skill)
            for skills in results
        ]

    def generate_candidates(
        self, texts: Iterable[str], min_candidate_count: int = 0
    ) -> Iterator[tuple[int, Passage, Candidates]]:
        """Yield (text index, passage, unscored candidates) for every passage of the plain `texts`."""
        batches: dict[bool, list[tuple[int, Passage]]] = {}
        word_count = 0
        for text_index, text in enumerate(texts):
            for passage in split_passages(text, self._index):
                batches.setdefault(not is_english(passage.words.text), []).append((text_index, passage))
                if (word_count := word_count + len(passage.words)) > self._batch_word_count:
                    yield from self._process_batches(batches, min_candidate_count)
                    batches, word_count = {}, 0
        yield from self._process_batches(batches, min_candidate_count)

    def _gloss_text(self, text: str) -> Gloss:
        if isinstance(self._encoder, LsaEncoder):
            return gloss_text(text, None)
        with self._embeddings_lock, _explain_missing_model():
            self._translator = self._translator or WordTranslator(
                self.taxonomy, self._encoder or load_encoder(MULTILINGUAL_MODEL)
            )
        return gloss_text(text, self._translator.translate_words)

    def _process_batches(
        self, batches: dict[bool, list[tuple[int, Passage]]], min_candidate_count: int
    ) -> Iterator[tuple[int, Passage, Candidates]]:
        for is_foreign, batch in batches.items():
            embeddings = self._get_embeddings(is_foreign)
            passages = [passage for _, passage in batch]
            if self._classifier is not None:
                passages = filter_passages(self._classifier, passages)
            groups = [
                [passage.opening, *passage.get_span_texts(passage.phrase_spans)] for passage in passages
            ]
            all_vectors = embeddings.encode([text for group in groups for text in group])
            vector_groups = np.split(all_vectors, np.cumsum([len(group) for group in groups[:-1]], dtype=int))
            for (text_index, _), passage, vectors in zip(batch, passages, vector_groups, strict=True):
                if len(passage.phrase_spans):
                    yield (
                        text_index,
                        passage,
                        retrieve_candidates(passage, vectors, self._index, embeddings, min_candidate_count),
                    )

    def _get_embeddings(self, is_foreign: bool) -> TaxonomyEmbeddings:
        model_name = "" if self._encoder else _AUTO_MODELS[is_foreign or self._has_foreign_labels]
        key = model_name, is_foreign and self._has_translations
        with self._embeddings_lock:
            if key not in self._embeddings:
                if model_name:
                    logger.info("Using the encoder %s.", model_name)
                with _explain_missing_model():
                    encoder = self._encoder or load_encoder(model_name)
                self._embeddings[key] = TaxonomyEmbeddings(
                    self.taxonomy, self._index, encoder, use_translations=key[1]
                )
            return self._embeddings[key]

    def _score_candidates(
        self, passage: Passage, candidates: Candidates, top: int | None, *, is_gloss: bool
    ) -> Iterator[Skill]:
        words, mentions = passage.words, passage.mentions
        scores = self._model.predict_probabilities(candidates.features, len(words))
        if is_gloss:
            scores = expit(logit(scores) + _GLOSS_LOG_ODDS)
        elif self._glosses_russian and not isinstance(self._encoder, LsaEncoder) and is_cyrillic(words.text):
            scores = expit(logit(scores) + _CROSS_LANGUAGE_LOG_ODDS)
        scores[np.isin(candidates.rows, self._index.find_homonym_entries(mentions, words))] *= (
            _HOMONYM_PENALTY
        )
        for index in np.flatnonzero(scores >= _MIN_MODIFIER_CHECK_SCORE):
            if self._matches_only_a_modifier(
                passage, candidates.rows[index], candidates.nearest_phrase_indices[index]
            ):
                scores[index] *= _MODIFIER_PENALTY
        if isinstance(self._encoder, LsaEncoder):  # it cannot detect that the context has another meaning
            is_weak = self._index.compute_weak_match_mask(mentions, words)[candidates.rows]
            # A monotonic limit, so that the order of weak matches is preserved.
            scores[is_weak] = _WEAK_MATCH_SCORE_LIMIT * np.tanh(scores[is_weak] / _WEAK_MATCH_SCORE_LIMIT)
        order = np.argsort(-scores, kind="stable")
        is_accepted = scores >= SCORE_THRESHOLD * np.where(candidates.is_named, _NAMED_THRESHOLD_FACTOR, 1)
        mention_rows = self._index.name_entry_rows[mentions.name_indices]
        for index in order[:top] if top else order[is_accepted[order]]:
            row, phrase_index = candidates.rows[index], candidates.nearest_phrase_indices[index]
            spans = mentions.spans[mention_rows == row].tolist()
            if not spans and phrase_index >= 0:
                spans = [passage.phrase_spans[phrase_index].tolist()]
            entry, score = self.taxonomy.entries[row], round(float(scores[index]), 6)
            yield Skill(entry.id, entry.label, entry.type, score, _collect_evidence(passage, spans))

    def _matches_only_a_modifier(self, passage: Passage, row: int, phrase_index: int) -> bool:
        """Return whether the label's last word is its only one in the passage, and is an adjective there.

        "Manual arc welding" is not about manuals, so it does not support "write manuals".
        """
        words, stop = passage.words, passage.phrase_spans[phrase_index, 1]
        if phrase_index < 0 or stop == len(words) or words.boundaries[stop] != SPACE:
            return False
        if not _ADJECTIVE.fullmatch(words.get_span_text(stop - 1, stop)):
            return False
        label_terms = tokenize_text(self.taxonomy.entries[row].label).terms
        return (
            len(label_terms) > 1
            and label_terms[-1] == words.terms[stop - 1]
            and set(words.terms).isdisjoint(label_terms[:-1])
            and row not in self._index.name_entry_rows[passage.mentions.name_indices]
        )


@contextmanager
def _explain_missing_model() -> Iterator[None]:
    """Add the alternatives to a NotFoundError, since a user of "auto" may not know that it needs a model."""
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(
            "Skills need a model, which is downloaded once. Connect to the internet; or give --encoder "
            "(`skills.encoder` in a configuration) a model's directory, or none to match by keywords "
            f"and LSA. {error}"
        ) from error


def _restore_evidence(skill: Skill, gloss: Gloss, source: str) -> Skill:
    """Return `skill` with its evidence in `source`, the text from which `gloss` was translated."""
    spans = dict.fromkeys(gloss.get_source_span(span.start, span.end) for span in skill.evidence)
    return replace(skill, evidence=tuple(Evidence(source[start:end], start, end) for start, end in spans))


def _collect_evidence(passage: Passage, spans: list[list[int]]) -> tuple[Evidence, ...]:
    """Return the first word spans as evidence, skipping any that overlaps an earlier or longer one."""
    words, evidence, end_offset = passage.words, [], 0
    for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
        if (start_offset := passage.offset + int(words.starts[start])) >= end_offset:
            end_offset = passage.offset + int(words.ends[stop - 1])
            evidence.append(Evidence(words.get_span_text(start, stop), start_offset, end_offset))
    return tuple(evidence[:_MAX_EVIDENCE_COUNT])
