"""The terms of short texts, in order."""

from itertools import compress, pairwise

import numpy as np

from lsa_pipeline.text.analyzer import SEPARATOR, TextAnalyzer


def extract_term_sequences(analyzer: TextAnalyzer, texts: list[str]) -> list[list[tuple[str, str]]]:
    """Return each short text's (term, surface form) pairs in order, which `count_terms` does not preserve."""
    words: list[str] = []
    for text in texts:  # separately, since the tokenizer is several times faster on pure ASCII
        words += analyzer.tokenize(
            text.replace(SEPARATOR, " ") + SEPARATOR, punctuation=bool(analyzer.phrases)
        )
    distinct_words = list(set(words))
    stems_by_word = dict(zip(distinct_words, analyzer.stem_words(distinct_words), strict=True))
    stems = list(map(stems_by_word.__getitem__, words))
    kept_words = {SEPARATOR, *compress(distinct_words, analyzer.compute_term_mask(distinct_words).tolist())}
    keep_mask = list(map(kept_words.__contains__, words))
    if analyzer.phrases:
        matches = analyzer.phrase_matcher.find_matches(stems, np.arange(len(stems)), np.array([len(stems)]))
        for start, length, phrase_index in zip(*matches, strict=True):
            words[start], stems[start] = (
                " ".join(words[start : start + length]),
                analyzer.phrases[phrase_index],
            )
            keep_mask[start : start + length] = [offset == 0 for offset in range(length)]
    words = list(compress(words, keep_mask))
    pairs = list(zip(compress(stems, keep_mask), words, strict=True))
    separator_indices = [-1]
    for _ in texts:
        separator_indices.append(words.index(SEPARATOR, separator_indices[-1] + 1))
    return [pairs[previous + 1 : end] for previous, end in pairwise(separator_indices)]
