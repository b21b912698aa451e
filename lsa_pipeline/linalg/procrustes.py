"""The orthogonal Procrustes problem (Schönemann, 1966): the rotation that best maps one basis to another."""

from typing import NamedTuple

import numpy as np

_HOLDOUT_STRIDE = 8
_REFERENCE_WEIGHT = 2  # of the distance from the reference, relative to the distance from the old vectors
# With fewer objects for each dimension, none is held out, since the fit needs them all.
_MIN_HOLDOUT_OBJECTS_PER_DIMENSION = 8


class RotationFit(NamedTuple):
    rotation: np.ndarray  # orthogonal, of shape (dimensions, dimensions)
    object_cosines: np.ndarray  # after the rotation; of held-out objects if there are enough
    term_cosine: float  # between the rotated and the old term matrix, each taken as one long vector


def fit_rotation(
    new_objects: np.ndarray,
    old_objects: np.ndarray,
    new_terms: np.ndarray,
    old_terms: np.ndarray,
    reference_map: np.ndarray | None = None,
) -> RotationFit:
    """Compute the orthogonal matrix `rotation` that minimizes the distance of `new @ rotation` from `old`.

    Args:
        new_objects: Unit vectors, of shape (object_count, dimensions). `object_count` may be 0.
        old_objects: The vectors of the same objects in the other basis.
        new_terms: Rows of the singular vectors, of shape (term_count, dimensions).
        old_terms: The rows of the same terms in the other basis, or zeros for those that it lacks.
        reference_map: If given, the distance from `new_objects @ reference_map` is minimized too. Its
            shape is (dimensions, dimensions), and it need not be orthogonal.
    """
    term_covariance = new_terms.T @ old_terms
    covariance = new_objects.T @ old_objects + term_covariance
    if reference_map is not None:
        # The coordinates in an SVD's basis are nearly uncorrelated, so their Gram matrix is nearly diagonal.
        energies = np.einsum("ij,ij->j", new_objects, new_objects)
        covariance += _REFERENCE_WEIGHT * energies[:, None] * reference_map
    if len(new_objects) >= _MIN_HOLDOUT_OBJECTS_PER_DIMENSION * new_objects.shape[1]:
        new_objects, old_objects = new_objects[::_HOLDOUT_STRIDE], old_objects[::_HOLDOUT_STRIDE]
        covariance -= new_objects.T @ old_objects  # faster than copying the other rows
    left_vectors, _, right_vectors = np.linalg.svd(np.nan_to_num(covariance))
    rotation = left_vectors @ right_vectors
    term_norms = float(np.linalg.norm(new_terms) * np.linalg.norm(old_terms))
    return RotationFit(
        rotation,
        np.vecdot(new_objects @ rotation, old_objects),
        float(np.vdot(rotation, term_covariance)) / term_norms if term_norms > 0 else 0,
    )


def compose_rotations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `first @ second` after one Newton-Schulz step, so that rounding errors do not accumulate."""
    product = first @ second
    return 1.5 * product - 0.5 * product @ (product.T @ product)
