"""The encode stage: embed the published texts. A composed object gets the weighted mean of its parts."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from lsa_pipeline.cache.artifacts import read_parquet, read_table
from lsa_pipeline.encoders import Encoder, load_recorded_encoder
from lsa_pipeline.errors import ClusterError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.aggregation import aggregate_rows
from lsa_pipeline.pipeline.blocks import Block
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.stages.encoder_language import validate_language
from lsa_pipeline.pipeline.text_result_cache import TEXT_HASH_COLUMN, ResultFile, read_block_results
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import EmbeddingFiles, Embeddings
from lsa_pipeline.text.weighting import normalize_projections
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import (
    combine_chunks,
    get_vector_matrix,
    serialize_ipc,
    to_vector_column,
)

STAGE_VERSION = 1  # increase when the same text and encoder give another cached result
_OWN_TEXT_WEIGHT = 0.4  # the minimum weight of a composed object's own text, relative to the sum of its parts


class _EncodedBlock(NamedTuple):
    file: StoredFile
    moment_sums: np.ndarray  # shape (1 + dimensions, dimensions): the vectors' sum, then their Gram matrix


def encode_texts(
    context: StageContext, corpus: Corpus, encoder: Encoder, previous: Version | None
) -> Embeddings:
    """Stage the embeddings of all published objects. Only texts without a stored embedding are encoded."""
    config, cache, staging_directory = context.config, context.text_cache, context.staging_directory
    blocks = {kind: corpus.blocks[kind] for kind in config.kind_graph}
    for kind in blocks if config.gates.encoder_language else ():
        validate_language(context.executor, cache.cache_directory, encoder, kind, blocks[kind])
    record = Embeddings(
        encoder.name, encoder.fingerprint, encoder.dimensions, 0, {}, encoder.revision, dict(encoder.prefixes)
    )
    results, encoded_count = cache.compute_results(
        "encode",
        f"{STAGE_VERSION}:{encoder.fingerprint}",
        partial(_encode_batch, record),
        blocks,
        _list_published_embeddings(previous, encoder.fingerprint),
    )
    write_block = partial(_write_block, cache.cache_directory, staging_directory)
    kinds = {
        kind: EmbeddingFiles(
            [block.file for block in encoded_blocks], _write_moments(staging_directory, kind, encoded_blocks)
        )
        for kind, encoded_blocks in cache.map_bottom_up(
            write_block, blocks, results, config.kind_graph
        ).items()
    }
    return replace(record, encoded=encoded_count, kinds=kinds)


def _list_published_embeddings(version: Version | None, fingerprint: str) -> list[ResultFile]:
    """Return the files of `version`, since the cache is empty on a new machine and after an erasure."""
    if not (version and (embeddings := version.manifest.sentences) and embeddings.fingerprint == fingerprint):
        return []
    leaf_kinds = [kind for kind, files in version.manifest.kinds.items() if not files.parts]
    return [(version.directory, file) for kind in leaf_kinds for file in embeddings.kinds[kind].vectors]


def _encode_batch(record: Embeddings, texts: list[str]) -> pa.Table:
    encoder = load_recorded_encoder(record).with_threads(1)
    if encoder.fingerprint != record.fingerprint:
        raise ClusterError(
            f"Encoder fingerprint mismatch: the driver has {record.fingerprint}, a worker has "
            f"{encoder.fingerprint}. Install the same files of encoder={record.model!r} on both."
        )
    vectors = encoder.encode(texts, role="document", average_windows=True)
    return pa.table({"vector": to_vector_column(vectors)})


def _write_block(
    cache_directory: Directory,
    staging_directory: Directory,
    block: Block,
    block_index: int,
    results_file: StoredFile,
    part_blocks: list[tuple[str, _EncodedBlock]],
) -> _EncodedBlock:
    table = read_block_results(cache_directory, block, results_file)
    table = table.select(["id", "vector", TEXT_HASH_COLUMN]).combine_chunks()
    vectors = get_vector_matrix(table)
    if block.parts:
        part_sums, links = np.zeros_like(vectors), read_parquet(cache_directory, block.parts)
        owner_rows = find_indices(links["owner"], combine_chunks(table["id"]))
        for part_kind, part_block in part_blocks:
            parts = read_table(staging_directory, part_block.file)
            part_rows = find_indices(links["id"], combine_chunks(parts["id"]))
            part_sums += aggregate_rows(
                get_vector_matrix(parts),
                owner_rows=owner_rows,
                part_rows=np.where(pc.equal(links["kind"], part_kind).to_numpy(), part_rows, -1),
                weights=links["weight"].to_numpy().astype(np.float32),
                owner_count=len(table),
            )
        own_weights = np.maximum(1, _OWN_TEXT_WEIGHT * np.linalg.norm(part_sums, axis=1, keepdims=True))
        vectors = normalize_projections(vectors * own_weights + part_sums, np.ones(len(vectors)))
        table = pa.table({"id": table["id"], "vector": to_vector_column(vectors)})
    name = f"sentences/{block.kind}/part-{block_index:05d}.arrow"
    return _EncodedBlock(
        staging_directory.write(name, serialize_ipc(table), len(table)),
        np.vstack([vectors.sum(axis=0, dtype=np.float64), vectors.T @ vectors]),
    )


def _write_moments(staging_directory: Directory, kind: str, blocks: list[_EncodedBlock]) -> StoredFile:
    """Write the mean of a kind's embeddings, followed by the rows of their covariance matrix."""
    moments = np.sum([block.moment_sums for block in blocks], axis=0) / sum(
        block.file.rows for block in blocks
    )
    moments[1:] -= np.outer(moments[0], moments[0])
    table = pa.table({"vector": to_vector_column(moments.astype(np.float32))})
    return staging_directory.write(f"sentences/{kind}/moments.arrow", serialize_ipc(table), len(table))
