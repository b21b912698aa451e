"""The files of one kind. Each is read and verified on first use."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lsa_pipeline.errors import NotFoundError, suggest_name
from lsa_pipeline.space.options import ReaderOptions
from lsa_pipeline.space.schema import Schema
from lsa_pipeline.space.storage.embeddings import EmbeddingIndex, WhitenedIndex
from lsa_pipeline.space.storage.inverted_index import InvertedIndex
from lsa_pipeline.space.storage.label_index import LabelIndex
from lsa_pipeline.space.storage.name_index import NameIndex, is_name_column, is_title_column
from lsa_pipeline.space.storage.record_reader import RecordReader
from lsa_pipeline.space.storage.vector_index import VectorIndex
from lsa_pipeline.space.storage.version_files import read_files, read_parquet
from lsa_pipeline.store.keyword_block import KeywordBlock, compute_dimension_weights
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.weighting import normalize_projections
from lsa_pipeline.utils.arrow import arrow_to_numpy, deserialize_ipc, get_vector_matrix
from lsa_pipeline.utils.concurrency import locked_cached_property

_MAX_LABELED_OBJECTS = 10_000  # the labels are analyzed by each reader, on its first search
_MAX_LISTED_IDS = 10


class LatentStatistics(NamedTuple):
    """Statistics of the weighted vectors, `vectors * dimension_weights`."""

    dimension_weights: np.ndarray
    inverse_norms: np.ndarray  # for each object; 0 for a zero vector
    variances: np.ndarray  # for each dimension, after normalizing the weighted vectors
    retained_energy: float  # the mean share of an object's term vector that its projection retains


def merge_block_statistics(blocks: list[KeywordBlock]) -> LatentStatistics:
    """Combine the sums that the build stored with each block of the keyword index."""
    inverse_norms = np.concatenate([block.scales for block in blocks])
    moments = np.sum([block.moments for block in blocks], axis=0, dtype=np.float64)
    means, mean_squares = moments.reshape(2, -1) / len(inverse_norms)
    retained_energy = sum(float(block.retained_energy[0]) for block in blocks) / len(inverse_norms)
    variances = _compute_variances(means, mean_squares)
    return LatentStatistics(compute_dimension_weights(len(means)), inverse_norms, variances, retained_energy)


def compute_statistics(vectors: np.ndarray, retained_energy: float) -> LatentStatistics:
    """Compute the statistics of truncated `vectors`, for which the build stored none."""
    weights = compute_dimension_weights(vectors.shape[1])
    norms = np.linalg.norm(weighted := vectors * weights, axis=1)
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    weighted *= inverse_norms[:, None]
    moments = weighted.mean(axis=0, dtype=np.float64), np.square(weighted).mean(axis=0, dtype=np.float64)
    return LatentStatistics(weights, inverse_norms, _compute_variances(*moments), retained_energy)


def _compute_variances(means: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
    """Return the variances, floored so that a constant dimension still counts."""
    return np.maximum(mean_squares - means**2, 1e-3 * mean_squares)


class KindReader:
    """The objects of the kind `name`. If `truncation` is set, latent vectors have that many dimensions."""

    def __init__(
        self,
        version: BuildFiles,
        name: str,
        schema: Schema,
        analyzer: TextAnalyzer,
        truncation: int | None,
        options: ReaderOptions,
    ) -> None:
        self.name, self._version, self._files = name, version, version.manifest.kinds[name]
        self._schema, self._analyzer, self._truncation, self._options = schema, analyzer, truncation, options
        self.object_count, self.is_composed = self._files.count, bool(self._files.parts)
        self.records = RecordReader(version, self._files.objects)
        # The ids that `get_ids` has returned, so that explaining a few hits needs no index of all ids.
        self._returned_rows: dict[str, int] = {}

    @locked_cached_property
    def _vector_tables(self) -> list[pa.Table]:
        return list(map(deserialize_ipc, read_files(self._version, self._files.vectors)))

    @locked_cached_property
    def _keyword_blocks(self) -> list[KeywordBlock]:
        return list(map(KeywordBlock.from_bytes, read_files(self._version, self._files.keywords)))

    @locked_cached_property
    def _id_column(self) -> pa.ChunkedArray:
        return pa.concat_tables(self._vector_tables)["id"]

    @locked_cached_property
    def _rows_by_id(self) -> dict[str, int]:
        return dict(zip(self.ids, range(self.object_count), strict=True))

    @locked_cached_property
    def ids(self) -> list[str]:
        return self._id_column.to_pylist()

    @locked_cached_property
    def vectors(self) -> VectorIndex:
        blocks = list(map(get_vector_matrix, self._vector_tables))
        if self._truncation:
            blocks = [block[:, : self._truncation].copy() for block in blocks]
            blocks = [normalize_projections(block, np.ones(len(block))) for block in blocks]
        return VectorIndex(blocks, self._options)

    @locked_cached_property
    def zero_vector_rows(self) -> np.ndarray:
        may_have_zeros = self._files.without_direction or self._truncation
        return self.vectors.zero_rows if may_have_zeros else np.zeros(0, np.int64)

    @locked_cached_property
    def embeddings(self) -> EmbeddingIndex:
        return EmbeddingIndex(self._version, self.name, self._options)

    @locked_cached_property
    def inverted_index(self) -> InvertedIndex:
        return InvertedIndex(self._keyword_blocks, self.is_composed, self._options.postings_cache_bytes)

    @locked_cached_property
    def whitened_embeddings(self) -> WhitenedIndex:
        return WhitenedIndex(self.embeddings, self._version, self._schema.find_leaf_kinds(self.name)[0])

    @locked_cached_property
    def name_index(self) -> NameIndex:
        names = self.records.column_names
        columns = [name for name in names if is_title_column(name) or is_name_column(name, self.name)]
        return NameIndex([self._id_column, *self._read_string_columns(columns)])

    @locked_cached_property
    def label_index(self) -> LabelIndex | None:
        """The kept titles and descriptions, and a composed object's own text; None if there are none."""
        if self.object_count > _MAX_LABELED_OBJECTS:
            return None
        # A person's name says nothing about their work, even if it is Baker.
        are_names_labels = self.name not in self._schema.people_kinds
        names = [
            name
            for name in self.records.column_names
            if is_title_column(name)
            or (are_names_labels and is_name_column(name, self.name))
            or (self.is_composed and name.casefold() in ("text", "description"))
        ]
        columns = [column.to_pylist() for column in self._read_string_columns(names)]
        labels = ["\n".join(filter(None, values)) for values in zip(*columns, strict=True)]
        return LabelIndex(self._analyzer, labels) if any(labels) else None

    def _read_string_columns(self, names: list[str]) -> list[pa.ChunkedArray]:
        columns = map(self.records.read_column, names)
        return [column for column in columns if column.type in (pa.string(), pa.large_string())]

    @locked_cached_property
    def statistics(self) -> LatentStatistics:
        stored = merge_block_statistics(self._keyword_blocks)
        if not self._truncation:
            return stored
        # Only the mean retained energy is stored, so it is scaled by the mean effect of truncation.
        prefixes = [get_vector_matrix(table)[:, : self._truncation] for table in self._vector_tables]
        shares = np.concatenate([np.vecdot(prefix, prefix) for prefix in prefixes])
        mean_share = float(shares.sum()) / max(1, self.object_count - self._files.without_direction)
        return compute_statistics(self.vectors.matrix, stored.retained_energy * mean_share)

    @locked_cached_property
    def skills(self) -> pa.Table:
        skill_files = self._version.manifest.skills
        if not (skill_files and self.name in skill_files.kinds):
            raise NotFoundError(
                f"Version {self._version.number} has no skills for the kind {self.name!r}. "
                "See `skills` in the configuration."
            )
        return read_parquet(self._version, skill_files.kinds[self.name])

    @locked_cached_property
    def links(self) -> pa.Table:
        if not self.is_composed:
            raise NotFoundError(f"The kind {self.name!r} is not composed of parts.")
        return read_parquet(self._version, self._files.parts)

    @locked_cached_property
    def _links_by_owner(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `links` sorted by owner, and each owner's offset among them."""
        owner_rows = self.find_rows(self.links["owner"])
        order = np.argsort(owner_rows, kind="stable")
        return order, owner_rows[order].searchsorted(np.arange(self.object_count + 1))

    def get_links(self, owner_row: int) -> pa.Table:
        order, offsets = self._links_by_owner
        rows = order[offsets[owner_row] : offsets[owner_row + 1]]
        # Contiguous runs are sliced, because Arrow's `take` would first combine the chunks of every column.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
        slices = [self.links.slice(int(run[0]), len(run)) for run in runs]
        return pa.concat_tables(slices or [self.links.slice(0, 0)])

    def get_ids(self, rows: list[int]) -> list[str]:
        if "ids" in vars(self) or 100 * len(rows) > self.object_count:
            return [self.ids[row] for row in rows]
        ids = [self._id_column[row].as_py() for row in rows]
        self._returned_rows.update(zip(ids, rows, strict=True))
        return ids

    def find_row(self, id: str) -> int:
        """Return the row of `id`, or else of the only object with that id, title or name in any case."""
        if not isinstance(id, str):
            raise NotFoundError(f"There is no {self.name} with the id {id!r}. Ids are strings.")
        row = self._returned_rows[id] if id in self._returned_rows else self._rows_by_id.get(id)
        if row is not None:
            return row
        if not (rows := self.name_index.find_rows(id)):
            raise NotFoundError(f"There is no {self.name} with the id {id!r}. {self._suggest_object(id)}")
        if len(rows) > 1:
            ids = ", ".join(map(repr, self.get_ids(rows[:_MAX_LISTED_IDS])))
            raise NotFoundError(
                f"The name {id!r} is ambiguous: {len(rows):,} objects of the kind {self.name!r} have it. "
                f"Specify an id, such as {ids}."
            )
        return rows[0]

    def find_rows(self, ids: pa.ChunkedArray) -> np.ndarray:
        """Return the rows of `ids`, all of which must exist."""
        import pyarrow.compute as pc

        return arrow_to_numpy(pc.index_in(ids, self._id_column))

    def _suggest_object(self, name: str) -> str:
        if near_miss := self.name_index.find_near_miss(name):
            suggestion, [id] = near_miss[0], self.get_ids([near_miss[1]])
            return (
                f"Did you mean {suggestion!r}?"
                if suggestion == id
                else f"Did you mean {suggestion!r} ({id})?"
            )
        if self.object_count <= _MAX_LISTED_IDS:
            return suggest_name(name, self.ids)
        return "No id, title or name is close to it. Search for the object to find its id."
