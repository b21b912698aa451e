"""Aggregation of values from parts to the objects that own them."""

import numpy as np
from scipy.sparse import csr_array


def aggregate_rows[Matrix: (np.ndarray, csr_array)](
    part_values: Matrix,
    *,
    owner_rows: np.ndarray,
    part_rows: np.ndarray,
    weights: np.ndarray,
    owner_count: int,
) -> Matrix:
    """Return, for each owner, the weighted sum of its parts' rows.

    Args:
        part_values: Shape (part_count, width), dense or sparse.
        owner_rows: Shape (link_count,): each link's row in the result.
        part_rows: Shape (link_count,): each link's row in `part_values`. A link is skipped if either of
            its rows is negative.
        weights: Shape (link_count,). The weights of duplicate links are summed.
        owner_count: The number of rows in the result.

    Returns:
        Shape (owner_count, width); sparse if `part_values` is sparse.
    """
    is_valid = (owner_rows >= 0) & (part_rows >= 0)
    links = weights[is_valid], (owner_rows[is_valid], part_rows[is_valid])
    return csr_array(links, shape=(owner_count, part_values.shape[0])) @ part_values
