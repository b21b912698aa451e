"""The align stage: stage the rotation from the new basis into the store's reference frame.

The rotation solves an orthogonal Procrustes problem between the new vectors and the
previous version's aligned ones. The anchors are a sample of the unchanged objects and the most frequent
terms. The terms weigh about as much as one object for each dimension, so they only determine the directions
that the objects leave open. The reference terms keep the chain of rotations from drifting. The work is
bounded whatever the number of objects.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.linalg.procrustes import compose_rotations, fit_rotation
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.executors.base import as_arguments
from lsa_pipeline.pipeline.executors.shuffle import group_rows
from lsa_pipeline.pipeline.progress import logger
from lsa_pipeline.pipeline.stages.list_changes import (
    MAX_SAMPLED_BLOCKS,
    ROW_BITS,
    ChangeResult,
    DamagedVersionError,
    detect_damage,
    list_blocks,
)
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.project_vectors import ProjectionResult
from lsa_pipeline.pipeline.stages.reference_terms import may_store_reference_terms, read_reference_terms
from lsa_pipeline.store import Version
from lsa_pipeline.store.manifest import REFERENCE_TERMS_FILE, ROTATION_FILE, Frame, FrameFit, KindFiles
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import (
    arrow_to_numpy,
    combine_chunks,
    deserialize_ipc,
    get_vector_matrix,
    serialize_ipc,
    to_vector_column,
)

MIN_OBJECT_COSINE = 0.9
MIN_TERM_COSINE = 0.8
_ANCHOR_TERMS_PER_DIMENSION = 7
_MIN_ANCHOR_TERMS = 2048
_REFERENCE_TERMS_PER_ANCHOR = 3
_MAX_OLD_BLOCKS = 2 * MAX_SAMPLED_BLOCKS


class AlignmentResult(NamedTuple):
    frame: Frame
    notices: list[str]


class _BasisFiles(NamedTuple):
    build: BuildFiles
    term_vectors: StoredFile
    frame: Frame


class _Anchors(NamedTuple):
    """The sampled vectors of one block."""

    indices: np.ndarray  # within the sample
    vectors: np.ndarray


def align_vectors(
    context: StageContext, plan: InputPlan, projection: ProjectionResult, changes: ChangeResult
) -> AlignmentResult:
    """Continue the frame of the previous version, or start one whose id is that of the new basis."""
    if not plan.previous:
        return AlignmentResult(Frame(projection.basis.id), [])
    for base, locations in _iter_base_versions(plan, plan.previous, changes.sample_locations):
        try:
            return _align_with_version(context, projection, base, locations, may_store_reference_terms(plan))
        except DamagedVersionError as error:
            logger.warning("Cannot align the vectors with version %d. %s", base.number, error)
    return _start_frame(projection, "no earlier version is intact")


def _iter_base_versions(
    plan: InputPlan, previous: Version, locations: np.ndarray
) -> Iterator[tuple[Version, np.ndarray]]:
    """Yield the previous version and then, as substitutes for a damaged one, earlier ones without objects."""
    yield previous, locations
    for version in reversed(plan.tombstones.store.list_versions()):
        if version.number <= previous.number:
            yield version, locations[:0]


def _start_frame(projection: ProjectionResult, reason: str, fit: FrameFit | None = None) -> AlignmentResult:
    notice = (
        f"Aligned vectors start the new frame {projection.basis.id}, because {reason}. "
        "Replace those that were stored from earlier versions."
    )
    return AlignmentResult(Frame(projection.basis.id, fit=fit), [notice])


def _align_with_version(
    context: StageContext,
    projection: ProjectionResult,
    base: Version,
    locations: np.ndarray,
    store_reference: bool,
) -> AlignmentResult:
    executor, basis = context.executor, projection.basis
    with detect_damage():
        manifest = base.manifest
    dimensions, old_dimensions = len(basis.singular_values), len(manifest.basis.singular_values)
    if dimensions != old_dimensions:
        reason = f"version {base.number} has {old_dimensions} dimensions, and this one has {dimensions}"
        return _start_frame(projection, reason)
    old_frame = manifest.frame or Frame(manifest.frame_id)
    old_build = BuildFiles(base.directory, None, base.number)
    if basis.id == manifest.basis.id:
        if old_frame.rotation:
            old_frame = executor.run_task(
                _copy_frame, old_build, old_frame, context.staging_directory, store_reference
            )
        return AlignmentResult(replace(old_frame, fit=None), [])

    new_build = BuildFiles(context.staging_directory, None, base.number + 1)
    new = _BasisFiles(new_build, basis.term_vectors, Frame(basis.id))
    old = _BasisFiles(old_build, manifest.basis.term_vectors, old_frame)
    locations = _limit_old_blocks(locations)
    new_calls = _plan_anchor_reads(new_build, projection.catalog.kinds, locations[:, 0])
    old_calls = _plan_anchor_reads(old_build, manifest.kinds, locations[:, 1])
    anchors = as_arguments(executor.submit_tasks(_read_anchors, new_calls + old_calls))
    frame = executor.run_task(
        _fit_frame, new, old, anchors[: len(new_calls)], anchors[len(new_calls) :], store_reference
    )
    fit = frame.fit
    assert fit
    for subject, cosine, minimum in (
        ("unchanged objects", fit.mean_cosine, MIN_OBJECT_COSINE),
        ("terms", fit.term_cosine, MIN_TERM_COSINE),
    ):
        if cosine is not None and not cosine >= minimum:
            executor.run_task(_verify_file, old_build, old.term_vectors)
            reason = f"the {subject} fit version {base.number} with a cosine of {cosine:.3f}, below {minimum}"
            return _start_frame(projection, reason, fit)
    return AlignmentResult(frame, [])


def _limit_old_blocks(locations: np.ndarray) -> np.ndarray:
    """Retain the objects of the old blocks that hold the most, since reordered input spreads them widely."""
    block_indices = locations[:, 1] >> ROW_BITS
    fullest_blocks = np.argsort(-np.bincount(block_indices), kind="stable")[:_MAX_OLD_BLOCKS]
    return locations[np.isin(block_indices, fullest_blocks)]


def _plan_anchor_reads(
    build: BuildFiles, kinds: Mapping[str, KindFiles], locations: np.ndarray
) -> list[tuple[BuildFiles, StoredFile, np.ndarray, np.ndarray]]:
    blocks = [block for _, block in list_blocks(kinds)]
    return [
        (build, blocks[block_index].vectors, locations[indices] % 2**ROW_BITS, indices)
        for block_index, indices in group_rows(locations >> ROW_BITS)
    ]


def _read_verified(build: BuildFiles, file: StoredFile) -> pa.Buffer:
    with detect_damage():
        return build.read(file, verify=True)


def _verify_file(build: BuildFiles, file: StoredFile) -> None:
    _read_verified(build, file)


def _copy_frame(
    build: BuildFiles, frame: Frame, staging_directory: Directory, store_reference: bool
) -> Frame:
    assert frame.rotation
    rotation_file = staging_directory.write(
        ROTATION_FILE, _read_verified(build, frame.rotation), frame.rotation.rows
    )
    reference = read_reference_terms(build, frame.reference_terms) if store_reference else None
    reference_file = (
        None if reference is None else _write_matrix(staging_directory, REFERENCE_TERMS_FILE, reference)
    )
    return replace(frame, rotation=rotation_file, reference_terms=reference_file)


def _read_anchors(build: BuildFiles, file: StoredFile, rows: np.ndarray, indices: np.ndarray) -> _Anchors:
    return _Anchors(indices, get_vector_matrix(deserialize_ipc(_read_verified(build, file)))[rows])


def _merge_anchors(blocks: list[_Anchors], dimensions: int) -> np.ndarray:
    vectors = np.empty((sum(len(block.indices) for block in blocks), dimensions), np.float32)
    for block in blocks:
        vectors[block.indices] = block.vectors
    return vectors


def _read_old_term_vectors(old: _BasisFiles, terms: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the term vectors of `old`, and the row of each of `terms` in them, or -1."""
    # A checksum would read the whole file for a few rows, so it is only verified after a poor fit.
    with detect_damage():
        data = old.build.read(old.term_vectors)
    try:
        table = deserialize_ipc(data).select(["term", "vector"])
        table.validate(full=True)
    except pa.ArrowException, OSError, KeyError:
        _verify_file(old.build, old.term_vectors)
        raise
    # The hash table is built on the few `terms`, and probed with the old vocabulary.
    indices, rows = pc.index_in(table["term"], terms), np.full(len(terms), -1)
    rows[arrow_to_numpy(indices.drop_null())] = np.flatnonzero(arrow_to_numpy(indices.is_valid()))
    return get_vector_matrix(table), rows


def _take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `matrix[rows]`, with zeros for a row that is negative or past the end."""
    result = matrix.take(rows, axis=0, mode="clip")
    result[(rows < 0) | (rows >= len(matrix))] = 0
    return result


def _write_matrix(directory: Directory, name: str, matrix: np.ndarray) -> StoredFile:
    return directory.write(name, serialize_ipc(pa.table({"vector": to_vector_column(matrix)})), len(matrix))


def _fit_frame(
    new: _BasisFiles,
    old: _BasisFiles,
    new_anchors: list[_Anchors],
    old_anchors: list[_Anchors],
    store_reference: bool,
) -> Frame:
    """Stage the rotation from the basis of `new` into the frame of `old`, and return that frame with it."""
    table = deserialize_ipc(new.build.read(new.term_vectors))
    dimensions = table["vector"].type.list_size
    anchor_count = max(_MIN_ANCHOR_TERMS, _ANCHOR_TERMS_PER_DIMENSION * dimensions)
    table = table.slice(0, _REFERENCE_TERMS_PER_ANCHOR * anchor_count)
    new_terms = get_vector_matrix(table)
    old_terms, old_rows = _read_old_term_vectors(old, combine_chunks(table["term"]))
    new_objects, old_objects = (_merge_anchors(anchors, dimensions) for anchors in (new_anchors, old_anchors))
    is_unit_pair = np.vecdot(new_objects, new_objects) * np.vecdot(old_objects, old_objects) > 0.5
    if not is_unit_pair.all():
        new_objects, old_objects = new_objects[is_unit_pair], old_objects[is_unit_pair]
    old_rotation = np.eye(dimensions, dtype=np.float32)
    if old.frame.rotation:
        old_rotation = get_vector_matrix(deserialize_ipc(_read_verified(old.build, old.frame.rotation)))
    reference = reference_map = None
    if (stored := read_reference_terms(old.build, old.frame.reference_terms)) is not None:
        reference = _take_rows(stored, old_rows)
        reference_map = new_terms.T @ reference @ old_rotation.T
    elif store_reference:
        _verify_file(old.build, old.term_vectors)
        reference = _take_rows(old_terms, old_rows) @ old_rotation
    old_anchor_terms = _take_rows(old_terms, old_rows[:anchor_count])
    rotation, cosines, term_cosine = fit_rotation(
        new_objects, old_objects, new_terms[:anchor_count], old_anchor_terms, reference_map
    )
    rotation, reference_file = compose_rotations(rotation, old_rotation), None
    if store_reference and reference is not None:
        is_new = ~reference.any(axis=1)
        reference[is_new] = new_terms[is_new] @ rotation
        reference_file = _write_matrix(new.build.directory, REFERENCE_TERMS_FILE, reference)
    fit = FrameFit(
        base_version=old.build.number,
        objects=len(new_objects),
        mean_cosine=round(float(cosines.mean()), 5) if len(cosines) else None,
        fifth_percentile_cosine=round(float(np.sort(cosines)[len(cosines) // 20]), 5)
        if len(cosines)
        else None,
        term_cosine=round(term_cosine, 5),
    )
    rotation_file = _write_matrix(new.build.directory, ROTATION_FILE, rotation)
    return Frame(old.frame.id, rotation_file, fit, old.frame.rotation_count + 1, reference_file)
