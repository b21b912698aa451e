import numpy as np
import pytest
from scipy.spatial.distance import pdist

from lsa_pipeline.reporting.plots import project_principal_components


@pytest.mark.parametrize(
    "vectors",
    [
        pytest.param([[0, 0, 0], [3, 4, 0], [0, 4, 0], [1, 1, 0]], id="planar"),
        pytest.param([[1], [2], [5]], id="one dimension"),
        pytest.param([[1, 2], [1, 2]], id="identical"),
    ],
)
def test_projection_of_planar_vectors_preserves_distances(vectors):
    points = project_principal_components(np.array(vectors, np.float32))
    assert points.shape == (len(vectors), 2)
    assert pdist(points) == pytest.approx(pdist(vectors), abs=1e-5)
