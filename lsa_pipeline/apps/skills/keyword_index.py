"""An index of a taxonomy's terms and names, for TF-IDF similarity and dictionary matching.

An entry's *names* are its labels, their forms without a parenthesized qualifier, and its alternatives.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version

import numpy as np
import regex
from scipy.sparse import csr_array
from xxhash import xxh3_64_intdigest

from lsa_pipeline.apps.skills.array_cache import NamedArrays, load_or_compute_arrays
from lsa_pipeline.apps.skills.lexicon import HOMONYM_PATTERN
from lsa_pipeline.apps.skills.product_names import find_product_candidates, index_product_names
from lsa_pipeline.apps.skills.taxonomy import Taxonomy, TaxonomyEntry
from lsa_pipeline.apps.skills.tokenization import COMMA, TokenizedText, tokenize_text
from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.text.analyzer import get_library_versions
from lsa_pipeline.text.language_detection import has_non_english_letters
from lsa_pipeline.text.weighting import apply_weights, compute_global_weights

_INDEX_VERSION = 6  # increment when tokenization.py, product_names.py or `_build_index` changes its results
_MAX_MENTION_WORDS = 6  # a longer name is matched only by the fraction of its words in a sentence
_CSR_COMPONENTS = "data", "indices", "indptr"
_PARENTHESIZED_LABEL = regex.compile(r"(.+?)\s*\(([^()]+)\)")
_HOMONYM = regex.compile(rf"(?:{HOMONYM_PATTERN})\b")
_LIST_ITEM = regex.compile(r"(?<=(?:^|[^\w ]) ?)\w+ ?(?:[^\w ]|$)")  # a word between two punctuation marks
# A word that has a capital for a reason other than starting a sentence.
_PROPER_NOUN = regex.compile(r"(?<=[\w,:(/] ?)\w*\p{Lu}|\w+\p{Lu}|\p{Lu}\w* ?(?:[^\w ]|$)")


@dataclass(frozen=True)
class Mentions:
    """Word spans whose terms equal those of a name, in any order. Each array has one row per mention."""

    name_indices: np.ndarray
    spans: np.ndarray  # (mention_count, 2): start and stop word indices
    is_exact: np.ndarray  # the lemmas are equal too, not only the stems
    is_nested: np.ndarray  # inside a longer mention, as "learning" is in "machine learning"
    is_case_mismatch: np.ndarray  # one lower-case word for a capitalized name: "swift" is rarely Swift

    def select(self, mask: np.ndarray) -> Mentions:
        """Return the mentions for which `mask` is True."""
        return Mentions(*(values[mask] for values in vars(self).values()))


class KeywordIndex:
    """The terms and names of a taxonomy.

    Attributes:
        idf: Inverse document frequency of each term.
        term_rarity: `idf` scaled to a maximum of 1.
        entry_matrix: Unit TF-IDF rows of each entry's names and description, (entry_count, term_count).
        name_matrix: Each term's fraction of a name's total IDF, (name_count, term_count).
        name_entry_rows: The entry of each name, ascending.
        name_offsets: Index of each entry's first name, which is its label, followed by name_count.
        is_label: Whether each name is a label or a short form of one, rather than an alternative.
        name_rarity: Each name's total IDF, on the scale of `term_rarity`.
        breadth: For each entry, the log of the number of labels that contain all its label's terms.
    """

    def __init__(self, taxonomy: Taxonomy) -> None:
        # Commit logs store hashes of `input_fingerprint`, so its constant must never change.
        self.input_fingerprint = compute_fingerprint(
            taxonomy.fingerprint, 5, get_library_versions(), version("pymorphy3")
        )
        self.fingerprint = compute_fingerprint(self.input_fingerprint, _INDEX_VERSION)
        arrays = load_or_compute_arrays("keywords", [self.fingerprint], lambda: _build_index(taxonomy))
        terms = arrays["terms"].tobytes().decode().split("\n")
        self._term_columns = {term: column for column, term in enumerate(terms)}
        self.idf = arrays["idf"]
        self.term_rarity = self.idf / self.idf.max()
        self.entry_matrix = _unpack_matrix(arrays, "entries", len(terms))
        self._postings = self.entry_matrix.T.tocsr()
        self.name_matrix = _unpack_matrix(arrays, "names", len(terms))
        self.name_entry_rows, self.is_label = arrays["name_entry_rows"], arrays["is_label"]
        self._is_capitalized, self.breadth = arrays["is_capitalized"], arrays["breadth"]
        self.name_rarity = arrays["name_weights"] / self.idf.max()
        self.name_offsets = np.searchsorted(self.name_entry_rows, np.arange(len(taxonomy) + 1))
        self._product_name_indices = dict(
            zip(arrays["products"].tolist(), self.name_offsets[arrays["product_rows"]].tolist(), strict=True)
        )
        self._lemma_hashes = arrays["lemma_hashes"]
        self._hash_order = np.argsort(arrays["term_hashes"], kind="stable")
        self._sorted_hashes = arrays["term_hashes"][self._hash_order]

    def get_columns(self, terms: Sequence[str]) -> np.ndarray:
        """Return each term's column, or -1 if it is not in the taxonomy."""
        return np.array([self._term_columns.get(term, -1) for term in terms], np.int32)

    def compute_tfidf(self, documents: Sequence[Sequence[str]]) -> csr_array:
        """Return a unit TF-IDF row for each list of terms."""
        return _apply_tfidf(_count_terms(documents, self._term_columns), self.idf)

    def compute_cosines(self, terms: Sequence[str]) -> np.ndarray:
        """Return the TF-IDF cosine of `terms` with each entry."""
        query = self.compute_tfidf([terms])
        indices, weights = self._find_postings(query.indices, query.data)
        return np.bincount(
            self._postings.indices[indices], self._postings.data[indices] * weights, len(self.breadth)
        )

    def compute_weak_match_mask(self, mentions: Mentions, words: TokenizedText) -> np.ndarray:
        """Return a mask of the entries that the text does not mention, and shares at most one term with.

        "Learn" alone does not indicate machine learning. A proper noun counts twice, so "Excel" suffices
        for Microsoft Excel.
        """
        is_proper_noun = _match_at_offsets(_PROPER_NOUN, words.text, words.starts)
        columns = self.get_columns(words.terms)
        known_columns = np.unique(columns[columns >= 0])
        indices, counts = self._find_postings(
            known_columns, 1 + np.isin(known_columns, columns[is_proper_noun])
        )
        is_weak = np.bincount(self._postings.indices[indices], counts, len(self.breadth)) < 2
        is_weak[self.name_entry_rows[mentions.name_indices]] = False
        return is_weak

    def _find_postings(self, columns: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices in `_postings.data` for the terms `columns`, and `values` repeated to match."""
        starts, stops = self._postings.indptr[columns], self._postings.indptr[columns + 1]
        return concatenate_ranges(starts, stops), np.repeat(values, stops - starts)

    def find_mentions(self, words: TokenizedText) -> Mentions:
        """Find the names in a text, by looking up the order-independent hash of every short span."""
        starts, stops = enumerate_spans(words.get_segment_ids(COMMA), _MAX_MENTION_WORDS)
        term_sums, lemma_sums = (
            _compute_hash_prefix_sums(words.terms),
            _compute_hash_prefix_sums(words.lemmas),
        )
        hashes = term_sums[stops] - term_sums[starts]
        left, right = (
            self._sorted_hashes.searchsorted(hashes),
            self._sorted_hashes.searchsorted(hashes, "right"),
        )
        name_indices = self._hash_order[concatenate_ranges(left, right)]
        starts, stops = np.repeat(starts, right - left), np.repeat(stops, right - left)
        is_exact = self._lemma_hashes[name_indices] == lemma_sums[stops] - lemma_sums[starts]

        product_name_indices, product_starts = self._find_products(words)
        name_indices = np.append(name_indices, product_name_indices)
        starts, stops = np.append(starts, product_starts), np.append(stops, product_starts + 1)
        is_exact = np.append(is_exact, np.ones(len(product_starts), bool))

        max_stops = np.zeros(len(words) + 1, np.int64)  # of the mentions that start at each word
        np.maximum.at(max_stops, starts, stops)
        is_nested = (max_stops[starts] > stops) | (
            np.append(0, np.maximum.accumulate(max_stops))[starts] >= stops
        )
        is_lower = np.array(
            [words.get_span_text(start, start + 1).islower() for start in starts.tolist()], bool
        )
        is_case_mismatch = is_lower & (stops - starts == 1) & self._is_capitalized[name_indices]
        return Mentions(name_indices, np.column_stack([starts, stops]), is_exact, is_nested, is_case_mismatch)

    def _find_products(self, words: TokenizedText) -> tuple[np.ndarray, np.ndarray]:
        """Return the name index and word index of each product that is mentioned without its vendor."""
        products = self._product_name_indices
        candidates = find_product_candidates(words.text) if products else ()
        matches = [(products[word], offset) for word, offset in candidates if word in products]
        name_indices, offsets = np.array(matches, np.int64).reshape(-1, 2).T
        is_word = np.isin(offsets, words.starts)  # excludes parts of URLs and email addresses
        return name_indices[is_word], np.searchsorted(words.starts, offsets[is_word])

    def find_named_entries(self, mentions: Mentions) -> np.ndarray:
        """Return the rows of the entries that have an exact and unambiguous mention."""
        names, (starts, stops) = mentions.name_indices, mentions.spans.T
        is_distinctive = self.is_label[names] | self._is_capitalized[names] | (stops - starts > 1)
        return self.name_entry_rows[
            names[mentions.is_exact & ~mentions.is_nested & ~mentions.is_case_mismatch & is_distinctive]
        ]

    def find_homonym_entries(self, mentions: Mentions, words: TokenizedText) -> np.ndarray:
        """Return the rows of the entries whose every mention is a common English word.

        A list item is never a common word, nor is any word of a text in another alphabet.
        """
        text, offsets = words.text, words.starts[mentions.spans[:, 0]]
        is_homonym = (
            mentions.is_case_mismatch
            & _match_at_offsets(_HOMONYM, text, offsets)
            & ~_match_at_offsets(_LIST_ITEM, text, offsets)
        )
        is_homonym &= is_homonym.any() and not has_non_english_letters(text)
        rows = self.name_entry_rows[mentions.name_indices]
        return np.setdiff1d(rows[is_homonym], rows[~is_homonym])


def _match_at_offsets(pattern: regex.Pattern[str], text: str, offsets: np.ndarray) -> np.ndarray:
    return np.array(
        [bool(pattern.match(text, offset, concurrent=False)) for offset in offsets.tolist()], bool
    )


def enumerate_spans(segment_ids: np.ndarray, max_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop indices of every span of up to `max_length` words within one segment."""
    starts = np.repeat(np.arange(len(segment_ids)), max_length)
    lasts = starts + np.tile(np.arange(max_length), len(segment_ids))
    is_within_segment = np.append(segment_ids, np.full(max_length, -1))[lasts] == segment_ids[starts]
    return starts[is_within_segment], lasts[is_within_segment] + 1


def concatenate_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, stop)` for each pair."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)


def get_short_forms(label: str) -> list[str]:
    """Return both parts of "Cascading Style Sheets (CSS)", but only "Java" of "Java (programming)"."""
    if not (match := _PARENTHESIZED_LABEL.fullmatch(label)):
        return []
    return [match[1], match[2]] if " " not in match[2] and not match[2][1:].islower() else [match[1]]


@lru_cache(200_000)
def _hash_word(word: str) -> int:
    return xxh3_64_intdigest(word.encode()) >> 8


def _compute_hash_prefix_sums(words: Sequence[str]) -> np.ndarray:
    """Return prefix sums of word hashes, so that a span's hash is a difference and ignores word order."""
    return np.cumsum(np.array([0, *map(_hash_word, words)], np.uint64))


def _iterate_names(entry: TaxonomyEntry) -> Iterator[tuple[TokenizedText, bool]]:
    """Yield (name, is_label) for the entry's label, and for each other name with new, non-empty lemmas."""
    labels = [
        form for label in (entry.label, *entry.translations) for form in (label, *get_short_forms(label))
    ]
    seen_lemmas = set()
    for index, words in enumerate(map(tokenize_text, [*labels, *entry.alternatives])):
        if index == 0 or (len(words) and tuple(words.lemmas) not in seen_lemmas):
            seen_lemmas.add(tuple(words.lemmas))
            yield words, index < len(labels)


def _build_index(taxonomy: Taxonomy) -> NamedArrays:
    documents, names = [tokenize_text(entry.description).terms for entry in taxonomy], []
    for row, entry in enumerate(taxonomy):
        for words, is_label in _iterate_names(entry):
            hashes = [sum(map(_hash_word, tokens)) % 2**64 for tokens in (words.terms, words.lemmas)]
            names.append((list(dict.fromkeys(words.terms)), hashes, row, is_label, not words.text.islower()))
            documents[row] += words.terms * (2 if is_label else 1)
    name_terms, name_hashes, name_entry_rows, label_flags, capitalized_flags = zip(*names, strict=True)
    terms = sorted({term for document in documents for term in document}) or [""]
    columns = {term: column for column, term in enumerate(terms)}
    counts, name_matrix = _count_terms(documents, columns), _count_terms(name_terms, columns)
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    idf = compute_global_weights("tf-idf", len(taxonomy), frequencies, frequencies, frequencies)
    name_weights = name_matrix @ idf
    name_matrix.data = idf[name_matrix.indices] / np.repeat(name_weights, np.diff(name_matrix.indptr))
    term_hashes, lemma_hashes = np.array(name_hashes, np.uint64).T
    products = index_product_names(taxonomy)
    return {
        "terms": np.frombuffer("\n".join(terms).encode(), np.uint8),
        "idf": idf,
        "name_entry_rows": np.array(name_entry_rows, np.int32),
        "is_label": np.array(label_flags),
        "is_capitalized": np.array(capitalized_flags),
        "breadth": _compute_breadth(
            [name_terms[index] for index in np.unique(name_entry_rows, return_index=True)[1]]
        ),
        "name_weights": name_weights,
        "term_hashes": term_hashes,
        "lemma_hashes": lemma_hashes,
        "products": np.array([*products], str),
        "product_rows": np.array([*products.values()], np.int64),
        **_pack_matrix(_apply_tfidf(counts, idf), "entries"),
        **_pack_matrix(name_matrix, "names"),
    }


def _compute_breadth(labels: list[list[str]]) -> np.ndarray:
    """Return, for each label's terms, the log of the number of labels that contain all of them."""
    postings = defaultdict[str, set[int]](set)
    for row, terms in enumerate(labels):
        for term in terms:
            postings[term].add(row)
    posting_lists = (sorted((postings[term] for term in terms), key=len) or [{0}] for terms in labels)
    return np.log([len(set.intersection(*row_sets)) for row_sets in posting_lists])


def _count_terms(documents: Sequence[Sequence[str]], columns: dict[str, int]) -> csr_array:
    rows = [[columns[term] for term in document if term in columns] for document in documents]
    indices = np.array([column for row in rows for column in row], np.int32)
    indptr = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    counts = csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(documents), len(columns)))
    counts.sum_duplicates()
    return counts


def _apply_tfidf(counts: csr_array, idf: np.ndarray) -> csr_array:
    # The log-entropy scheme supplies the logarithmic term frequency.
    return apply_weights(counts, np.arange(len(idf)), idf, "log-entropy")


def _pack_matrix(matrix: csr_array, name: str) -> NamedArrays:
    return {f"{name}_{component}": getattr(matrix, component) for component in _CSR_COMPONENTS}


def _unpack_matrix(arrays: NamedArrays, name: str, column_count: int) -> csr_array:
    data, indices, indptr = (arrays[f"{name}_{component}"] for component in _CSR_COMPONENTS)
    return csr_array((data, indices, indptr), (len(indptr) - 1, column_count))
