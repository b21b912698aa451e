"""Splitting of a text into passages, and selection of the phrases to encode. Word counts omit stop words."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lsa_pipeline.apps.skills.classifier.base import Classifier, compute_skill_mask
from lsa_pipeline.apps.skills.keyword_index import KeywordIndex, Mentions, enumerate_spans
from lsa_pipeline.apps.skills.tokenization import BRACKET, STOP_WORD, TokenizedText, tokenize_text

_MAX_SHORT_TEXT_WORDS = 40  # one or two sentences, which one embedding represents well
_OPENING_WORDS = 24  # encoded of a longer text, since encoding time is proportional to length
_MAX_PASSAGE_WORDS = 400  # the scores are calibrated up to about this length
_BOUNDARY_SEARCH_WORDS = 30
_MAX_PHRASE_WORDS = 3
_MAX_PHRASE_CHARACTERS = 80
_WORDS_PER_PHRASE = 7  # determines the number of phrases of a text that is not short
_MIN_PHRASE_COUNT = 16
_LOW_VOCABULARY_COVERAGE = 0.25


@dataclass(frozen=True)
class Passage:
    """A part of a text that is scored as a unit."""

    offset: int  # character offset in the whole text
    words: TokenizedText
    phrase_spans: np.ndarray  # (phrase_count, 2): start and stop word indices
    mentions: Mentions

    @property
    def opening(self) -> str:
        """The whole text of a short passage, or the beginning of a long one."""
        words = self.words
        return (
            words.text
            if len(words) <= _MAX_SHORT_TEXT_WORDS
            else words.text[: words.ends[_OPENING_WORDS - 1]]
        )

    def get_span_texts(self, spans: np.ndarray) -> list[str]:
        """Return the text of each row (start, stop) of `spans`."""
        return [self.words.get_span_text(start, stop) for start, stop in spans.tolist()]


def split_passages(text: str, index: KeywordIndex) -> list[Passage]:
    """Split `text` at strong boundaries into passages of similar length; none if it has no words."""
    words = tokenize_text(text)
    chunks = [(0, words)]
    if (passage_count := -(-len(words) // _MAX_PASSAGE_WORDS)) > 1:
        offsets = [
            int(words.starts[start + words.boundaries[start : start + _BOUNDARY_SEARCH_WORDS].argmax()])
            for start in np.arange(1, passage_count) * len(words) // passage_count
        ]
        chunks = [
            (start, tokenize_text(text[start:stop])) for start, stop in pairwise([0, *offsets, len(text)])
        ]
    return [
        Passage(offset, chunk, _select_phrases(chunk, index), index.find_mentions(chunk))
        for offset, chunk in chunks
        if len(chunk)
    ]


def filter_passages(classifier: Classifier, passages: list[Passage]) -> list[Passage]:
    """Remove the phrases and mentions that `compute_skill_mask` rejects, classifying them in one batch."""
    groups = [
        passage.get_span_texts(spans)
        for passage in passages
        for spans in (passage.phrase_spans, passage.mentions.spans)
    ]
    mask = compute_skill_mask(classifier, [text for group in groups for text in group])
    masks = np.split(mask, np.cumsum([len(group) for group in groups[:-1]]))
    return [
        replace(
            passage,
            phrase_spans=passage.phrase_spans[phrase_mask],
            mentions=passage.mentions.select(mention_mask),
        )
        for passage, phrase_mask, mention_mask in zip(passages, masks[::2], masks[1::2], strict=True)
    ]


def _select_phrases(words: TokenizedText, index: KeywordIndex) -> np.ndarray:
    """Return every phrase span of a short text; of a longer one, disjoint spans with the highest IDF."""
    starts, stops = enumerate_spans(words.get_segment_ids(BRACKET), _MAX_PHRASE_WORDS)
    is_valid = (words.ends[stops - 1] - words.starts[starts] <= _MAX_PHRASE_CHARACTERS) | (
        stops - starts == 1
    )
    starts, stops = starts[is_valid], stops[is_valid]
    is_short, max_phrase_count = len(words) <= _MAX_SHORT_TEXT_WORDS, len(starts)
    if not is_short:
        columns = index.get_columns(words.terms)
        rarity_sums = np.cumsum(np.append(0, 0.5 + np.where(columns < 0, 0, index.term_rarity[columns])))
        # A span delimited by stop words or punctuation is more likely to be a complete phrase.
        is_delimited = np.append(words.boundaries >= STOP_WORD, 1)
        scores = (
            (rarity_sums[stops] - rarity_sums[starts])
            / np.sqrt(stops - starts)
            * (2 + is_delimited[starts] + is_delimited[stops])
        )
        order = np.argsort(-scores, kind="stable")
        starts, stops = starts[order], stops[order]
        # Where few terms are in the taxonomy, as in another language, phrases must cover more of the text.
        max_phrase_count = max(_MIN_PHRASE_COUNT, len(words) // _WORDS_PER_PHRASE) * (
            2 if np.mean(columns >= 0) < _LOW_VOCABULARY_COVERAGE else 1
        )
    spans_by_lemmas: dict[tuple[str, ...], tuple[int, int]] = {}
    is_covered = [False] * len(words)
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        if len(spans_by_lemmas) == max_phrase_count:
            break
        if is_short or not any(is_covered[start:stop]):
            is_covered[start:stop] = [True] * (stop - start)
            spans_by_lemmas.setdefault(tuple(words.lemmas[start:stop]), (start, stop))
    return np.array(list(spans_by_lemmas.values()))
