"""The vectors stage: project the objects into a basis, and stage the basis and each kind's files.

The objects, parts and keyword index of a block are staged by the task that projects it, because they have
the same rows, and the keyword index needs both the counts and the vectors.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, astuple, replace

from lsa_pipeline.cache.artifacts import copy_file, read_table
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.sparse_matmul import multiply_dense
from lsa_pipeline.pipeline.blocks import (
    Block,
    TermIndex,
    cast_columns,
    load_term_index,
    read_counts,
    read_ids,
    read_objects,
    unify_column_types,
)
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import Future, as_argument
from lsa_pipeline.pipeline.stages.basis_id import compute_basis_id
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.stages.compute_svd import SvdResult
from lsa_pipeline.pipeline.stages.keyword_index import build_keyword_block
from lsa_pipeline.pipeline.stages.neighbors.vector_partitions import VectorCatalog
from lsa_pipeline.pipeline.stages.select_vocabulary import Vocabulary
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import Basis, KindFiles
from lsa_pipeline.text.weighting import Weighting, apply_weights, compute_row_norms, normalize_projections
from lsa_pipeline.utils.arrow import get_vector_matrix, serialize_ipc, serialize_parquet, to_vector_column


class ProjectionResult(NamedTuple):
    """The staged basis and vectors."""

    basis: Basis
    catalog: VectorCatalog  # `catalog.kinds` has the files of each published kind
    base_kinds: Mapping[str, KindFiles]  # those of the version whose basis was reused; empty for a new basis
    non_finite_count: int  # vectors that contain NaN or infinity
    unknown_share: float  # the fraction of the objects' words that are not in the vocabulary
    notices: list[str]


class _StagedBasis(NamedTuple):
    """The basis's files in the staging directory, and their contents on the workers."""

    terms_file: StoredFile
    term_vectors_file: StoredFile
    terms: Future[TermIndex]
    term_vectors: Future[np.ndarray]


class _StagedBlock(NamedTuple):
    files: KindFiles
    non_finite_count: int
    word_count: float
    unknown_word_count: float


def project_into_new_basis(
    context: StageContext, corpus: Corpus, vocabulary: Vocabulary, svd: SvdResult
) -> ProjectionResult:
    """Project `corpus` into the basis that was computed from it."""
    config, rank = context.config, len(svd.singular_values)
    staged = _stage_basis(context, context.cache.directory, vocabulary.file, svd.term_vectors)
    catalog, non_finite_count, unknown_share = _stage_objects(context, corpus, staged, rank)
    basis = Basis(
        id=compute_basis_id(context, corpus, staged.terms, staged.term_vectors, svd.singular_values),
        rule=corpus.analyzer_settings,
        weighting=config.weighting,
        documents=corpus.text_count,
        terms=staged.terms_file,
        unknown_share=unknown_share,
        **asdict(replace(svd, term_vectors=staged.term_vectors_file)),
    )
    notices = list(vocabulary.notices)
    if rank < config.dimensions:
        notices.append(f"dimensions was lowered from {config.dimensions} to {rank}, the matrix's rank.")
    return ProjectionResult(basis, catalog, {}, non_finite_count, unknown_share, notices)


def project_into_published_basis(context: StageContext, corpus: Corpus, base: Version) -> ProjectionResult:
    """Fold `corpus` into the basis of `base`."""
    basis = base.manifest.basis
    staged = _stage_basis(context, base.directory, basis.terms, basis.term_vectors)
    catalog, non_finite_count, unknown_share = _stage_objects(
        context, corpus, staged, len(basis.singular_values)
    )
    return ProjectionResult(basis, catalog, base.manifest.kinds, non_finite_count, unknown_share, [])


def _stage_basis(
    context: StageContext, source_directory: Directory, terms: StoredFile, term_vectors: StoredFile
) -> _StagedBasis:
    executor = context.executor
    terms_file, term_vectors_file = executor.run_tasks(
        copy_file,
        [
            (source_directory, terms, context.staging_directory, "terms.parquet"),
            (source_directory, term_vectors, context.staging_directory, "term-vectors.arrow"),
        ],
    )
    return _StagedBasis(
        terms_file,
        term_vectors_file,
        executor.submit_task(load_term_index, source_directory, terms),
        executor.submit_task(_load_term_vectors, source_directory, term_vectors),
    )


def _stage_objects(
    context: StageContext, corpus: Corpus, basis: _StagedBasis, dimensions: int
) -> tuple[VectorCatalog, int, float]:
    """Return the published kinds' catalog, the non-finite vector count, and the unknown word fraction."""
    blocks = {kind: corpus.blocks[kind] for kind in context.config.kind_graph}
    types = {kind: unify_column_types([block.column_types for block in blocks[kind]]) for kind in blocks}
    calls = [
        (
            context.cache.directory,
            context.staging_directory,
            block,
            index,
            types[kind],
            context.config.weighting,
            as_argument(basis.terms),
            as_argument(basis.term_vectors),
        )
        for kind in blocks
        for index, block in enumerate(blocks[kind])
    ]
    results = context.executor.run_tasks(_stage_block, calls, progress=context.progress)
    files = (result.files for result in results)
    kinds = {kind: _merge_kind_files([next(files) for _ in blocks[kind]]) for kind in blocks}
    return (
        VectorCatalog(context.executor, context.staging_directory, kinds, dimensions),
        sum(result.non_finite_count for result in results),
        sum(result.unknown_word_count for result in results)
        / max(1, sum(result.word_count for result in results)),
    )


def _merge_kind_files(blocks: list[KindFiles]) -> KindFiles:
    """Add the counts, and concatenate the lists of files."""
    fields = zip(*map(astuple, blocks), strict=True)
    return KindFiles(*(sum(values[1:], values[0]) for values in fields))


def _load_term_vectors(directory: Directory, file: StoredFile) -> np.ndarray:
    return get_vector_matrix(read_table(directory, file))


def _stage_block(
    cache_directory: Directory,
    staging_directory: Directory,
    block: Block,
    block_index: int,
    column_types: dict[str, str],
    weighting: Weighting,
    terms: TermIndex,
    term_vectors: np.ndarray,
) -> _StagedBlock:
    counts = read_counts(cache_directory, block)
    columns = terms.find_columns(counts.terms)
    weighted = apply_weights(counts.matrix, columns, terms.weights, weighting)
    projected = multiply_dense(weighted, term_vectors)
    weighted_norms, projected_energy = (
        compute_row_norms(weighted),
        np.einsum("ij,ij->i", projected, projected),
    )
    vectors = normalize_projections(projected, weighted_norms)
    squared_norms = np.einsum("ij,ij->i", vectors, vectors)
    unknown_counts = counts.matrix @ (columns < 0).astype(np.float32)
    known_fractions = 1 - unknown_counts / counts.matrix.sum(axis=1).clip(1e-30)
    retained_energy = known_fractions * projected_energy / np.square(weighted_norms).clip(1e-30)
    keywords = build_keyword_block(counts, vectors, retained_energy)

    name, row_count = f"{block.kind}/part-{block_index:05d}", block.row_count
    if block.objects and block.column_types.items() <= column_types.items():
        objects_file = copy_file(cache_directory, block.objects, staging_directory, f"objects/{name}.parquet")
    else:
        objects = cast_columns(read_objects(cache_directory, block), column_types)
        objects_file = staging_directory.write(
            f"objects/{name}.parquet", serialize_parquet(objects), row_count
        )
    table = pa.table({"id": read_ids(cache_directory, block), "vector": to_vector_column(vectors)})
    files = KindFiles(
        count=row_count,
        without_direction=int((squared_norms == 0).sum()),
        objects=[objects_file],
        vectors=[staging_directory.write(f"vectors/{name}.arrow", serialize_ipc(table), row_count)],
        parts=[copy_file(cache_directory, block.parts, staging_directory, f"parts/{name}.parquet")]
        if block.parts
        else [],
        keywords=[staging_directory.write(f"keywords/{name}.arrow", keywords.to_bytes(), row_count)],
    )
    return _StagedBlock(
        files,
        non_finite_count=int((~np.isfinite(squared_norms)).sum()),
        word_count=float(counts.matrix.data.sum(dtype=np.float64)),
        unknown_word_count=float(unknown_counts.sum(dtype=np.float64)),
    )
