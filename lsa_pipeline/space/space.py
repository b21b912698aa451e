"""`Space`, the reader of one version, and the functions that open it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa

from lsa_pipeline.errors import ConfigError, InputError, NotFoundError, suggest_name
from lsa_pipeline.filesystem import Directory
from lsa_pipeline.space.options import DEFAULT_OPTIONS, ReaderOptions
from lsa_pipeline.space.schema import Schema
from lsa_pipeline.space.search.explanation import Evidence, explain_hits
from lsa_pipeline.space.search.filters import Where, evaluate_filter
from lsa_pipeline.space.search.hybrid_scorer import find_top_hits, score_all_objects
from lsa_pipeline.space.search.query_parser import (
    Query,
    add_embeddings,
    embed_with_unknown_penalty,
    parse_queries,
)
from lsa_pipeline.space.search.retrieval import (
    Hits,
    Ranking,
    SearchScope,
    SimilarityMetric,
    score_queries,
    search_queries,
    validate_ranking,
)
from lsa_pipeline.space.search.score_fusion import (
    create_similarity_scorers,
    fuse_encoder_scores,
    interpolate_scores,
)
from lsa_pipeline.space.search.top_k import Hit, find_nearest, validate_top
from lsa_pipeline.space.storage.embeddings import (
    EncoderChoice,
    VersionEncoder,
    get_embedding_metadata,
    select_encoder,
)
from lsa_pipeline.space.storage.frame_rotation import FrameRotation
from lsa_pipeline.space.storage.kind_reader import KindReader
from lsa_pipeline.space.storage.version_files import read_files, read_parquet
from lsa_pipeline.space.vectorizer import Vectorizer
from lsa_pipeline.store import Store
from lsa_pipeline.store.manifest import Manifest
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.arguments import to_text_list
from lsa_pipeline.text.weighting import normalize_sparse_rows
from lsa_pipeline.utils.arrow import arrow_to_numpy, to_string_scalar
from lsa_pipeline.utils.results import ResultList

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from lsa_pipeline.text.term_counts import TermCounts

Texts = str | Iterable[str]
Kinds = str | Sequence[str] | None


def open_space(
    store: str | os.PathLike[str],
    version: int | str | None = None,
    *,
    encoder: EncoderChoice = None,
    options: ReaderOptions = DEFAULT_OPTIONS,
) -> Space:
    """Open a published version. The space stays on that version when later ones are published.

    Args:
        store: The store's directory or `s3://` URL.
        version: A version number or a tag. The default is the current version.
        encoder: A directory with a copy of the version's encoder, or "none" to rank without it. The default
            is the environment variable LSA_ENCODER, or else the model named in the manifest.
        options: Performance settings.

    Returns:
        The space. Only the manifest has been read.

    Raises:
        NotFoundError: The version does not exist.
        StoreError: The store is unreadable or damaged.
    """
    return Space(Store(store).get_version(version), encoder, options=options)


def open_candidate(directory: Directory, manifest: Manifest, version_number: int) -> Space:
    """Open a build that is not yet published, for example in a gate.

    Args:
        directory: The build's staging directory.
        manifest: The build's manifest.
        version_number: The number that the build would be published as.

    Returns:
        The space. It uses the build's encoder, regardless of LSA_ENCODER.
    """
    encoder = manifest.sentences.model if manifest.sentences else None
    return Space(BuildFiles(directory, manifest, version_number), encoder)


class Space:
    """One version of a space; see `open_space`. It is thread-safe.

    Each file is read and verified on first use, so any method may raise `StoreError` for a damaged file. An
    unknown kind or id raises `NotFoundError`, whose message suggests the closest one. A parameter named `id`
    or `ids` also accepts what `resolve_id` does, and one named `texts` accepts one string or an iterable of
    strings. A row is an index into `ids(kind)`.

    Attributes:
        version: The version number.
        manifest: The version's manifest.
        basis_id: The id of the vocabulary and the SVD. Vectors are comparable only within one `basis_id`.
        frame_id: The id of the store's reference frame. Aligned vectors are comparable across the versions
            of one `frame_id`. None in a truncated space.
        singular_values: Shape (dimensions,), descending.
        kinds: The names of the published kinds.
        schema: The graph of the kinds, and their roles.
        encoder: The name of the sentence encoder that `blended` rankings use, or None.
        rule: The analyzer that converts text to words and terms.
    """

    def __init__(
        self,
        version: BuildFiles,
        encoder: EncoderChoice = None,
        *,
        options: ReaderOptions = DEFAULT_OPTIONS,
        truncation: int | None = None,
    ) -> None:
        self._version, self._options, self._truncation = version, options, truncation
        self.version: int = version.number
        self.manifest: Manifest = version.manifest
        self.basis_id: str = self.manifest.basis.id + (f"-{truncation}" if truncation else "")
        self.frame_id: str | None = None if truncation else self.manifest.frame_id
        self._frame = FrameRotation(version, truncation)
        self.singular_values: np.ndarray = np.array(self.manifest.basis.singular_values[:truncation])
        self.kinds: list[str] = list(self.manifest.kinds)
        self.schema: Schema = Schema(self.manifest, self.version)
        self._vectorizer = Vectorizer(version, truncation, options)
        self.rule: TextAnalyzer = self._vectorizer.analyzer
        self._kind_readers = {
            name: KindReader(version, name, self.schema, self.rule, truncation, options)
            for name in self.kinds
        }
        self._encoder = select_encoder(version, encoder)
        self.encoder: str | None = self._encoder.name if self._encoder else None

    def load(self) -> Space:
        """Verify every file and build every index now, so that no later call waits or fails for them.

        Returns:
            This space.

        Raises:
            StoreError: A file is damaged.
            ConfigError: The encoder cannot be loaded, or is not the version's.
        """
        read_files(self._version, [file for table in self.manifest.tables for file in table.files])
        for kind in self._kind_readers.values():
            _ = kind.vectors.quantized_index, kind.inverted_index.cache, kind.statistics
            _ = kind.records.column_names, kind.find_row(kind.ids[-1]), kind.is_composed and kind.get_links(0)
            _ = kind.name_index, kind.label_index
            _ = self._encoder and (kind.embeddings.quantized_index, kind.embeddings.inverse_centered_norms)
        for name in self.manifest.skills.kinds if self.manifest.skills else ():
            self.skills(name)
        _ = (
            self.embed("", aligned=not self._truncation),
            self._encoder and self._encoder.model.baseline_cosine,
        )
        return self

    def truncate(self, dimensions: int) -> Space:
        """Return a space that uses only the leading latent dimensions, in every method.

        Vectors and cosines are those of a build with that many dimensions. In the `blended` search ranking,
        the latent weight is an estimate of that build's. Keyword scores and sentence vectors are unaffected.

        Args:
            dimensions: From 1 to `len(singular_values)`.

        Returns:
            This space if no dimension is dropped. Otherwise a new one, with its own `basis_id` and no tables.

        Raises:
            InputError: `dimensions` is out of range.
        """
        if not 1 <= dimensions <= len(self.singular_values):
            raise InputError(
                f"Expected from 1 to {len(self.singular_values)} dimensions, which is all that version "
                f"{self.version} has; found dimensions={dimensions}."
            )
        if dimensions == len(self.singular_values):
            return self
        return Space(self._version, self.encoder or "none", options=self._options, truncation=dimensions)

    # Objects

    def ids(self, kind: str) -> list[str]:
        """Return the ids of the objects of `kind`, in row order."""
        return list(self._get_kind(kind).ids)

    def resolve_id(self, kind: str, name: str) -> str:
        """Return the id of the object whose id, title or name is `name`, in any letter case.

        Raises:
            NotFoundError: No object of `kind` has `name`, or several have.
        """
        reader = self._get_kind(kind)
        return reader.get_ids([reader.find_row(name)])[0]

    def rows(self, kind: str, ids: Iterable[str]) -> np.ndarray:
        """Return the row of each of `ids` in `ids(kind)`, `vectors(kind)` and `objects(kind)`."""
        return np.fromiter(map(self._get_kind(kind).find_row, ids), np.int64)

    def vectors(self, kind: str, *, aligned: bool = False) -> np.ndarray:
        """Return the latent vectors of `kind`.

        Args:
            kind: The kind.
            aligned: Return them in the reference frame; see `align`. Each call then computes a new array.

        Returns:
            A read-only float32 array of shape (object_count, dimensions). Rows have unit length, or are zero
            for objects whose projection is zero.
        """
        vectors = self._get_kind(kind).vectors.matrix
        if aligned:
            vectors = self.align(vectors)
            vectors.flags.writeable = False
        return vectors

    def vector(self, kind: str, id: str, *, aligned: bool = False) -> np.ndarray:
        """Return one object's row of `vectors(kind, aligned=aligned)`, of shape (dimensions,)."""
        vector = self._get_kind(kind).vectors.take(self.rows(kind, [id]))[0]
        return self.align(vector) if aligned else vector

    def align(self, vectors: np.ndarray) -> np.ndarray:
        """Rotate latent vectors into the reference frame `frame_id`. Their lengths and cosines are unchanged.

        Args:
            vectors: In this version's basis, of shape (row_count, dimensions) or (dimensions,).

        Returns:
            The same shape. It is `vectors` itself if this version's basis is the frame.

        Raises:
            InputError: The space is truncated, or `vectors` has the wrong shape.
        """
        return self._frame.rotate(vectors)

    def objects(self, kind: str) -> pa.Table:
        """Return the columns `id`, `text` and the kept columns of `kind`, in row order."""
        return self._get_kind(kind).records.table

    def columns(self, kind: str) -> list[str]:
        """Return the column names of `objects(kind)`."""
        return list(self._get_kind(kind).records.column_names)

    def has_labels(self, kind: str) -> bool:
        """Return whether the `blended` ranking searches titles or descriptions of the objects of `kind`."""
        return self._get_kind(kind).label_index is not None

    def record(self, kind: str, id: str) -> dict[str, Any]:
        """Return one object's row of `objects(kind)`, without decoding the whole table."""
        return self.records(kind, [self._get_kind(kind).find_row(id)])[0]

    def records(self, kind: str, rows: Sequence[int]) -> list[dict[str, Any]]:
        """Return the given `rows` of `objects(kind)`, without decoding the whole table."""
        return list(map(self._get_kind(kind).records.read_record, rows))

    def mask(self, kind: str, where: Where | None) -> np.ndarray:
        """Evaluate a filter.

        Args:
            kind: The kind to filter.
            where: `{column: value}`, `{column: [values]}` or `{column: {"min": low, "max": high}}`. None
                matches every object. Letter case is ignored.

        Returns:
            A boolean array of shape (object_count,), true for the matching objects.

        Raises:
            InputError: A column is unknown, or cannot be compared with its constraint.
        """
        reader = self._get_kind(kind)
        return (
            evaluate_filter([reader], where, self._kind_readers)[reader]
            if where
            else np.ones(reader.object_count, bool)
        )

    def parts(self, kind: str, id: str) -> pa.Table:
        """Return one object's parts: `id`, `weight`, and also `kind` if `kind` has several part kinds.

        Raises:
            NotFoundError: `kind` is not composed.
        """
        reader = self._get_kind(kind)
        links = reader.get_links(reader.find_row(id))
        return links.select(["id", "weight", "kind"] if len(self.schema[kind]) > 1 else ["id", "weight"])

    def links(self, kind: str) -> pa.Table:
        """Return the parts of all objects of `kind`, with the columns `owner`, `kind`, `id` and `weight`.

        Raises:
            NotFoundError: `kind` is not composed.
        """
        return self._get_kind(kind).links

    def aggregate_parts[Matrix: (np.ndarray, csr_array)](
        self, kind: str, part_values: Mapping[str, Matrix]
    ) -> Matrix:
        """Sum values of direct parts into their owners, multiplied by the weights in `links(kind)`.

        Args:
            kind: A composed kind.
            part_values: For at least one part kind, a dense or sparse array of shape (part_count, width) in
                row order. Parts of other kinds contribute nothing.

        Returns:
            Shape (object_count, width); sparse if the values are sparse.

        Raises:
            NotFoundError: `kind` is not composed.
        """
        import pyarrow.compute as pc

        from lsa_pipeline.linalg.aggregation import aggregate_rows

        owners, totals = self._get_kind(kind), []
        for part_kind, values in part_values.items():
            links = owners.links
            if self.schema[kind] != (part_kind,):
                links = links.filter(pc.equal(links["kind"], to_string_scalar(part_kind)))
            totals.append(
                aggregate_rows(
                    values,
                    owner_rows=owners.find_rows(links["owner"]),
                    part_rows=self._get_kind(part_kind).find_rows(links["id"]),
                    weights=arrow_to_numpy(links["weight"]),
                    owner_count=owners.object_count,
                )
            )
        return sum(totals[1:], totals[0])

    def skills(self, kind: str, id: str | None = None) -> pa.Table:
        """Return the published skills of the object `id`, or of all objects of `kind`.

        Returns:
            The columns `id`, `skill`, `label`, `type`, `score` and `evidence`; each object's best first.

        Raises:
            NotFoundError: The version has no skills for `kind`.
        """
        import pyarrow.compute as pc

        reader = self._get_kind(kind)
        if id is None:
            return reader.skills
        return reader.skills.filter(pc.equal(reader.skills["id"], self.resolve_id(kind, id)))

    def table(self, from_kind: str, to_kind: str) -> pa.Table:
        """Return the published table of the nearest objects of `to_kind` for each object of `from_kind`.

        Returns:
            The columns `source`, `target`, `rank` (from 1) and `score`.

        Raises:
            NotFoundError: No such table was published, or the space is truncated.
        """
        if self._truncation:
            raise NotFoundError(
                f"A space truncated to {self._truncation} dimensions has no tables. Use `similar` instead."
            )
        tables = {f"{table.source} to {table.target}": table for table in self.manifest.tables}
        if (name := f"{from_kind} to {to_kind}") not in tables:
            raise NotFoundError(
                f"Version {self.version} has no table from {name}. {suggest_name(name, tables)}"
            )
        return read_parquet(self._version, tables[name].files)

    # Sentence encoder

    def sentence_vectors(self, kind: str) -> np.ndarray:
        """Return the encoder's vectors of `kind`; for a composed object, the weighted mean of its parts'.

        Returns:
            A read-only float32 array of shape (object_count, encoder_dimensions), with unit or zero rows.

        Raises:
            NotFoundError: The version was built without an encoder.
        """
        return self._get_kind(kind).embeddings.matrix

    def encode(self, texts: Texts) -> np.ndarray:
        """Embed `texts` with the encoder. The text of an object without parts gives its sentence vector.

        Returns:
            Shape (text_count, encoder_dimensions).

        Raises:
            NotFoundError: The version was built without an encoder.
            ConfigError: The encoder is disabled, cannot be loaded, or is not the version's.
        """
        return self._require_encoder().encode(to_text_list(texts))

    def sentence_likeness(self, vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return sentence vectors' cosines, rescaled so that unrelated texts score about 0 in any model.

        Args:
            vectors: Shape (row_count, encoder_dimensions).
            others: Shape (other_count, encoder_dimensions).

        Returns:
            Shape (row_count, other_count); 0 where either vector is zero.

        Raises:
            NotFoundError: The version was built without an encoder.
            ConfigError: The encoder is disabled, cannot be loaded, or is not the version's.
        """
        return self._require_encoder().compute_similarities(vectors, others)

    # Vocabulary and text

    @property
    def terms(self) -> pa.Table:
        """The vocabulary, most frequent first: `term`, `word`, `documents`, `occurrences` and `weight`.

        `word` is the term's most frequent surface form.
        """
        return self._vectorizer.terms

    @property
    def term_vectors(self) -> np.ndarray:
        """The unscaled singular vectors: a read-only array of shape (term_count, dimensions)."""
        return self._vectorizer.term_vectors

    def term_rows(self, terms: Sequence[str]) -> np.ndarray:
        """Return each term's row in `terms` and `term_vectors`, or -1 if it is not in the vocabulary."""
        return self._vectorizer.find_columns(terms)

    def count_terms(self, texts: Texts) -> TermCounts:
        """Count all terms of `texts`, known or not.

        Returns:
            The sparse `matrix` of shape (text_count, len(terms)), and the `terms` that name its columns.
        """
        return self._vectorizer.count_terms(to_text_list(texts))

    def weighted(self, texts: Texts, *, unknown: bool = False) -> csr_array:
        """Return the term vectors of `texts`, weighted as in the build and not projected.

        Args:
            texts: The texts.
            unknown: Whether to append a column for each term outside the vocabulary, weighted as a term that
                occurs once. These columns are not comparable between calls.

        Returns:
            A sparse array of shape (text_count, term_count + appended_count).
        """
        return self._vectorizer.compute_weighted_rows(to_text_list(texts), include_unknown=unknown)

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of `text` that are neither in the vocabulary nor stop words."""
        return parse_queries(self._vectorizer, to_text_list([text]))[0].unknown_words

    def embed(self, texts: Texts, *, aligned: bool = False) -> np.ndarray:
        """Project `texts` into the latent space; with `aligned`, into the reference frame (see `align`).

        Returns:
            A float32 array of shape (text_count, dimensions). Rows have unit length, or are zero for texts
            without a known term.

        Raises:
            InputError: An item of `texts` is not a string.
        """
        vectors = self._vectorizer.embed(to_text_list(texts))
        return self.align(vectors) if aligned else vectors

    def project(self, rows: csr_array) -> np.ndarray:
        """Return `embed(texts)` from `rows = weighted(texts)`, without tokenizing the texts again."""
        return self._vectorizer.project(rows)

    def embed_known(self, texts: Texts) -> np.ndarray:
        """Return `embed(texts)` for short texts, with each row scaled down for its unknown words.

        Returns:
            Shape (text_count, dimensions). A row's length is the norm of the text's known term weights
            divided by the norm of all its term weights, so unknown words lower its dot products.
        """
        return embed_with_unknown_penalty(self._vectorizer, to_text_list(texts))

    def compare(self, texts: Texts, others: Texts, score: str = "cosine") -> np.ndarray:
        """Return the similarity of each of `texts` to each of `others`.

        Args:
            texts: The texts of the rows.
            others: The texts of the columns.
            score: "cosine" of the latent vectors, "keyword" for the cosine of the term vectors, or "blended":
                the mean of the two, averaged with `sentence_likeness` if the space has an encoder.

        Returns:
            Shape (len(texts), len(others)), with values in [-1, 1].

        Raises:
            InputError: `score` is unknown.
        """
        validate_ranking(score)
        texts, others = to_text_list(texts), to_text_list(others)
        rows, split = self.weighted(texts + others, unknown=True), len(texts)
        similarities = {}
        if score != "keyword":
            vectors = self.project(rows)
            similarities["cosine"] = vectors[:split] @ vectors[split:].T
        if score != "cosine":
            rows = normalize_sparse_rows(rows)
            similarities["keyword"] = (rows[:split] @ rows[split:].T).toarray()
        if score != "blended":
            return similarities[score].clip(-1, 1)
        blended = interpolate_scores(similarities["cosine"], similarities["keyword"], 0.5)
        if self._encoder:
            embeddings = np.split(self._encoder.encode(texts + others), [split])
            blended = fuse_encoder_scores(blended, self._encoder.compute_similarities(*embeddings))
        return blended.clip(-1, 1)

    # Search

    def search(
        self,
        text: str,
        kind: Kinds = None,
        top: int = 10,
        where: Where | None = None,
        ranking: Ranking = "blended",
    ) -> Hits:
        """Find the objects that best match free text.

        Args:
            text: The query.
            kind: One kind or several. The default is all kinds.
            top: The maximum number of hits.
            where: A filter, as in `mask`. Kinds that lack one of its columns are skipped.
            ranking: "keyword" for BM25, "cosine" for the latent cosine, or "blended", which fuses both and
                the encoder's score.

        Returns:
            The hits by descending score, with ties ordered by id.

        Raises:
            InputError: `top`, `where` or `ranking` is invalid.
            ConfigError: The ranking needs the encoder, which cannot be loaded.
        """
        return self.search_many([text], kind, top, where, ranking)[0]

    def search_many(
        self,
        texts: Texts,
        kind: Kinds = None,
        top: int = 10,
        where: Where | None = None,
        ranking: Ranking = "blended",
    ) -> list[Hits]:
        """Return `search` for each of `texts`, with the same parameters, several times faster."""
        validate_ranking(ranking)
        validate_top(top)
        scope = self._resolve_scope(kind, where)
        return search_queries(self._parse_queries(texts, ranking), scope, top, ranking)

    def scores(self, text: str, kind: str, ranking: Ranking = "blended") -> np.ndarray:
        """Return the score that `search` gives each object of `kind`.

        Returns:
            Shape (object_count,), in row order; 0 for objects that `search` would not return.
        """
        return next(self.scores_many([text], kind, ranking))

    def scores_many(self, texts: Texts, kind: str, ranking: Ranking = "blended") -> Iterator[np.ndarray]:
        """Yield `scores` for each of `texts`, equal to within rounding. Batching is several times faster."""
        validate_ranking(ranking)
        return score_queries(self._parse_queries(texts, ranking), self._get_kind(kind), ranking)

    def explain(self, hits: Sequence[Hit], text: str = "") -> ResultList[Evidence]:
        """Add a snippet, a citation, the kept columns and the relevant words to each hit.

        Args:
            hits: Hits of any kinds.
            text: The query. Without it there are no matched or related words.

        Returns:
            One `Evidence` for each hit, in the same order.
        """
        query, evidence = parse_queries(self._vectorizer, [text])[0], dict[Hit, Evidence]()
        for kind in {hit.kind for hit in hits}:
            kind_hits = [hit for hit in hits if hit.kind == kind]
            explanations = explain_hits(self._vectorizer, query, self._get_kind(kind), kind_hits)
            evidence |= zip(kind_hits, explanations, strict=True)
        return ResultList([evidence[hit] for hit in hits], Evidence)

    def similar(
        self,
        kind: str,
        id: str,
        to: str | None = None,
        top: int = 10,
        where: Where | None = None,
        ranking: SimilarityMetric = "cosine",
    ) -> ResultList[Hit]:
        """Find the nearest neighbors of an object, excluding the object itself.

        Args:
            kind: The object's kind.
            id: The object's id.
            to: The kind of the neighbors. The default is `kind`.
            top: The maximum number of hits.
            where: A filter on the neighbors, as in `mask`.
            ranking: "cosine", exactly as in the published tables, or "blended", which also uses the sentence
                vectors. Without an encoder the two are equal.

        Returns:
            The hits by descending score, with ties ordered by id.

        Raises:
            InputError: `top`, `where` or `ranking` is invalid.
        """
        validate_top(top)
        validate_ranking(ranking, get_args(SimilarityMetric))
        source = self._get_kind(kind)
        [(target, excluded_rows)] = self._resolve_scope(to or kind, where).items()
        rows = np.array([source.find_row(id)])
        if target is source:
            excluded_rows = rows if excluded_rows is None else np.append(np.flatnonzero(excluded_rows), rows)
        if ranking == "blended" and self._encoder:
            hit_lists = find_top_hits(
                list(create_similarity_scorers(source, rows, target)), top, excluded_rows
            )
        else:
            hit_lists = find_nearest(target, source.vectors.take(rows), top, excluded_rows)
        return ResultList(next(hit_lists), Hit)

    def similarities(self, kind: str, ids: Iterable[str], to: str | None = None) -> Iterator[np.ndarray]:
        """Score all objects of a kind as `similar` does with the `blended` ranking.

        Args:
            kind: The kind of `ids`.
            ids: The objects to compare.
            to: The kind to score. The default is `kind`.

        Yields:
            For each id, shape (object_count,) in row order; 0 for objects without a score.
        """
        source, target, rows = (
            self._get_kind(kind),
            self._get_kind(to or kind),
            self.rows(kind, to_text_list(ids)),
        )
        for start in range(0, len(rows), target.vectors.batch_size):
            batch = rows[start : start + target.vectors.batch_size]
            if self._encoder:
                yield from score_all_objects(list(create_similarity_scorers(source, batch, target)))
            else:
                yield from target.vectors.compute_products(source.vectors.matrix[batch])

    def nearest(
        self,
        vectors: np.ndarray,
        kind: str,
        top: int = 10,
        where: Where | None = None,
        *,
        aligned: bool = False,
    ) -> list[ResultList[Hit]]:
        """Find the objects with the highest cosine to arbitrary latent vectors.

        Args:
            vectors: Shape (query_count, dimensions) or (dimensions,). They need not be normalized.
            kind: The kind to search.
            top: The maximum number of hits for each vector.
            where: A filter, as in `mask`.
            aligned: Whether `vectors` are in the reference frame. They may then be from another version.

        Returns:
            The hits of each vector by descending cosine; none for a zero vector.

        Raises:
            InputError: `vectors` has the wrong shape or is not finite, or `top` or `where` is invalid.
        """
        validate_top(top)
        queries, dimensions = np.array(vectors, np.float64, ndmin=2), len(self.singular_values)
        if queries.shape[1:] != (dimensions,) or not np.isfinite(queries).all():
            raise InputError(
                f"Expected rows of {dimensions} finite numbers, found the shape {queries.shape}."
            )
        if aligned:
            queries = self._frame.rotate(queries, inverse=True)
        queries /= np.maximum(np.linalg.norm(queries, axis=1, keepdims=True), 1e-300)
        [(target, excluded_rows)] = self._resolve_scope(kind, where).items()
        hit_lists = find_nearest(target, queries.astype(np.float32), top, excluded_rows)
        return [ResultList(hits, Hit) for hits in hit_lists]

    def _parse_queries(self, texts: Texts, ranking: str) -> list[Query]:
        queries = parse_queries(self._vectorizer, to_text_list(texts))
        return add_embeddings(queries, self._encoder) if ranking == "blended" and self._encoder else queries

    def _require_encoder(self) -> VersionEncoder:
        get_embedding_metadata(self._version)
        if not self._encoder:
            raise ConfigError(
                "The space was opened without its encoder: LSA_ENCODER or `encoder=` is 'none'."
            )
        return self._encoder

    def _resolve_scope(self, kind: Kinds, where: Where | None) -> SearchScope:
        readers = list(map(self._get_kind, [kind] if isinstance(kind, str) else kind or self.kinds))
        if not where:
            return dict.fromkeys(readers)
        return {reader: ~mask for reader, mask in evaluate_filter(readers, where, self._kind_readers).items()}

    def _get_kind(self, name: str) -> KindReader:
        return self._kind_readers[self.schema.validate_kind(name)]
