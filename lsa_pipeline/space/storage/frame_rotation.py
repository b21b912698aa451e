"""The rotation between a version's basis and the store's reference frame."""

import numpy as np

from lsa_pipeline.errors import InputError
from lsa_pipeline.space.storage.version_files import read_file
from lsa_pipeline.store.version import BuildFiles
from lsa_pipeline.utils.arrow import deserialize_ipc, get_vector_matrix
from lsa_pipeline.utils.concurrency import locked_cached_property


class FrameRotation:
    """Reads the rotation on first use. A space with a `truncation` has none."""

    def __init__(self, version: BuildFiles, truncation: int | None) -> None:
        self._version, self._truncation = version, truncation

    @locked_cached_property
    def _matrix(self) -> np.ndarray | None:
        """Shape (dimensions, dimensions), or None for the identity."""
        frame = self._version.manifest.frame
        if not (frame and frame.rotation):
            return None
        return get_vector_matrix(deserialize_ipc(read_file(self._version, frame.rotation)))

    def rotate(self, vectors: np.ndarray, *, inverse: bool = False) -> np.ndarray:
        """Map the rows of `vectors` from the basis to the frame, or with `inverse` from the frame back."""
        dimensions = len(self._version.manifest.basis.singular_values)
        if self._truncation:
            raise InputError(
                f"A space truncated to {self._truncation} of {dimensions} dimensions has no aligned vectors, "
                "because the rotation mixes all dimensions."
            )
        if (vectors := np.asarray(vectors)).shape[-1:] != (dimensions,):
            raise InputError(f"Expected rows of {dimensions} numbers, found the shape {vectors.shape}.")
        if self._matrix is None:
            return vectors
        return vectors @ (self._matrix.T if inverse else self._matrix)
