"""Words and texts in a space: neighbors, comparison, multiple choice, coherence and text selection."""

from lsa_pipeline.apps.words.similarity import (
    Choice,
    Word,
    choose,
    compare,
    compare_pairs,
    embed_words,
    nearest_words,
    scale_word_vectors,
)
from lsa_pipeline.apps.words.text_analysis import Coherence, TextSuitability, coherence, suited_texts

__all__ = [
    "Choice",
    "Coherence",
    "TextSuitability",
    "Word",
    "choose",
    "coherence",
    "compare",
    "compare_pairs",
    "embed_words",
    "nearest_words",
    "scale_word_vectors",
    "suited_texts",
]
