"""Rule-based sentence segmentation."""

import regex

# A period is not a boundary after an initial or an abbreviated title, or before a lowercase letter.
_SENTENCE_BOUNDARY = regex.compile(
    r"(?<=[.!?…][\"”’»)\]]{0,3})(?<!\b(?:\p{L}|Mrs?|Ms|Dr|Prof|St|Fig|vs)\.)\s++(?!\p{Ll})"
    r"|(?<=[。！？])|\n[^\S\n]*\n"
)


def split_sentences(text: str) -> list[str]:
    """Split `text` at terminal punctuation and blank lines, and collapse each sentence's whitespace."""
    return [" ".join(sentence.split()) for sentence in _SENTENCE_BOUNDARY.split(text) if sentence.strip()]
