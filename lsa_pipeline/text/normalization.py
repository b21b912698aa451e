"""Normalization of names for comparison."""

import unicodedata


def normalize_name(name: str) -> str:
    """Return `name` in NFKC, case-folded, without byte-order marks and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())
