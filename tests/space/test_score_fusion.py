import numpy as np

from lsa_pipeline.space import sum_standardized_scores


def test_standardized_sum_ignores_scale_and_constant_rows():
    total = sum_standardized_scores(np.array([[1.0, 3.0]]), np.array([[0.0, 500.0]]), np.ones((1, 2)))
    assert total.tolist() == [[-2, 2]]
