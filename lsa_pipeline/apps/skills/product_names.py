"""Products whose label includes a vendor that texts usually omit, such as Excel, Photoshop and Kafka."""

from collections import Counter
from collections.abc import Iterator

import regex

from lsa_pipeline.apps.skills.lexicon import HOMONYM_PATTERN, VENDOR_PATTERN
from lsa_pipeline.apps.skills.taxonomy import Taxonomy

# A short acronym, such as ERP or SQL, is a product category that several vendors share.
_PRODUCT_LABEL = regex.compile(rf"(?:{VENDOR_PATTERN}) (?![A-Z]{{2,3}}\b)([A-Z][A-Za-z]+)(?: software)?")
_LOWERCASE_WORD = regex.compile(r"\b[a-z]+\b")
_HOMONYM = regex.compile(HOMONYM_PATTERN)
_PRODUCT_CANDIDATE = regex.compile(
    r"\b(?=[A-Z])"
    r"(?:(?<=\bMS )|(?<!\b(?:[A-Z]\w*|the|an?|our|your)[ -]+))"  # not "Capstone Project" or "the Project"
    r"(?:(?<=[\w,:(/] ?)|(?=\w+ ?(?:[^\w ]|$)))"  # nor "Access to the building ..."
    r"\w++(?![ -]+(?:of )?[A-Z])"  # nor "Project Management"
    rf"|\b(?=(?:{HOMONYM_PATTERN})\b)\w+"  # matched so that "we excel at it" can lower the product's score
)


def index_product_names(taxonomy: Taxonomy) -> dict[str, int]:
    """Map each product's lower-case name, without the vendor, to its entry's row.

    A name is excluded if two entries share it. It is also excluded if the taxonomy uses it as a common
    word, like "project" or "database", unless it is a listed homonym.
    """
    products = [
        (match[1].lower(), row)
        for row, entry in enumerate(taxonomy)
        if (match := _PRODUCT_LABEL.fullmatch(entry.label))
    ]
    counts = Counter(name for name, _ in products)
    counts.update(name.lower() for entry in taxonomy for name in (entry.label, *entry.alternatives))
    common_words = {
        word for entry in taxonomy for word in _LOWERCASE_WORD.findall(f"{entry.label} {entry.description}")
    }
    return {
        name: row
        for name, row in products
        if counts[name] == 1 and (name not in common_words or _HOMONYM.fullmatch(name))
    }


def find_product_candidates(text: str) -> Iterator[tuple[str, int]]:
    """Yield (lower-case word, character offset) for each word whose case and context suit a product name."""
    return (
        (match[0].lower(), match.start()) for match in _PRODUCT_CANDIDATE.finditer(text, concurrent=False)
    )
