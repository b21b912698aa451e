"""Ratings as distances: triangle inequality violations, Pathfinder networks and multidimensional scaling.

`scipy.spatial` is slow to import and `harmony` does not need it, so the functions import it when called.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import comb, isqrt

import numpy as np
import pyarrow as pa

from lsa_pipeline.apps.structure.ratings import Ratings
from lsa_pipeline.utils.results import ResultList

_TOLERANCE = 1e-9
_MAX_SMACOF_ITERATIONS = 1000


@dataclass(frozen=True)
class Triad:
    """Three terms whose distances violate the triangle inequality.

    Attributes:
        first: One end of the pair whose distance exceeds the path through `via`.
        via: The intermediate term.
        second: The other end.
        ratings: The ratings of (first, via), (via, second) and (first, second).
        excess: The direct distance minus the path's length, as a fraction of the direct distance.
    """

    first: str
    via: str
    second: str
    ratings: tuple[float, float, float]
    excess: float

    def __str__(self) -> str:
        first_leg, second_leg, direct = self.ratings
        return (
            f"{self.via} is close to both {self.first} ({first_leg:.4g}) and {self.second} "
            f"({second_leg:.4g}), yet they are far apart ({direct:.4g})"
        )


@dataclass(frozen=True)
class TermMap:
    """A two-dimensional embedding of one respondent's distances.

    Attributes:
        terms: The terms, in the order of `points`.
        points: Coordinates of shape (term_count, 2), in the units of the distances.
        stress: Norm of the distance errors divided by the norm of the distances; 0 for an exact map.
        consistent: Whether `triads` is empty.
        triads: Violations of the triangle inequality, largest first.
    """

    terms: list[str]
    points: np.ndarray
    stress: float
    consistent: bool
    triads: list[Triad]

    def to_arrow(self) -> pa.Table:
        """Return a table with the coordinates of each term."""
        return pa.table({"term": self.terms, "x": self.points[:, 0], "y": self.points[:, 1]})


def _build_pair_index_matrix(term_count: int) -> np.ndarray:
    """Return a symmetric matrix whose item (i, j) is the index of that pair in condensed order."""
    from scipy.spatial.distance import squareform

    return squareform(np.arange(comb(term_count, 2)))


@cache
def _enumerate_triads(term_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the terms (first, via, second), and of the pairs (two legs, direct).

    Both arrays have shape (3, triad_count).
    """
    indices = range(term_count)
    terms = np.array([(i, via, j) for i, j in combinations(indices, 2) for via in indices if i != via != j]).T
    return terms, _build_pair_index_matrix(term_count)[terms[[0, 1, 0]], terms[[1, 2, 2]]]


def find_inconsistent_triads(ratings: Ratings, row: int = 0, top: int | None = None) -> ResultList[Triad]:
    """Find one respondent's violations of the triangle inequality.

    Args:
        ratings: The cohort's ratings.
        row: Index in `ratings.respondents`.
        top: Maximum number of triads; None for all.

    Returns:
        The triads, largest violation first.
    """
    term_indices, pair_indices = _enumerate_triads(len(ratings.terms))
    first_legs, second_legs, direct = ratings.scale.to_distances(ratings.values[row])[pair_indices]
    excess = direct - first_legs - second_legs
    violations = np.flatnonzero(excess > _TOLERANCE * direct)
    return ResultList(
        [
            Triad(
                ratings.terms[term_indices[0, index]],
                ratings.terms[term_indices[1, index]],
                ratings.terms[term_indices[2, index]],
                tuple(ratings.values[row, pair_indices[:, index]].tolist()),
                float(excess[index] / direct[index]),
            )
            for index in violations[np.argsort(-excess[violations], kind="stable")[:top]]
        ],
        Triad,
    )


def compute_pathfinder_networks(links: np.ndarray) -> np.ndarray:
    """Compute Pathfinder networks with r = infinity and q = n - 1: the union of maximum spanning trees.

    Args:
        links: Link weights of shape (network_count, pair_count), in the order of `numpy.triu_indices`.

    Returns:
        A mask of the same shape, True for pairs that no path of strictly stronger links connects.
    """
    term_count = isqrt(2 * links.shape[1]) + 1
    # Floyd-Warshall for widest paths, on shape (term, term, network). The diagonal cannot improve a path.
    widths = links.T[_build_pair_index_matrix(term_count)]
    for via in range(term_count):
        np.maximum(widths, np.minimum(widths[:, via, None], widths[via]), out=widths)
    return links >= widths[np.triu_indices(term_count, 1)].T - _TOLERANCE


def term_map(ratings: Ratings) -> TermMap:
    """Embed one respondent's terms in two dimensions, by classical MDS and then SMACOF.

    Args:
        ratings: The ratings of exactly one respondent.

    Returns:
        The coordinates, their stress and the inconsistent triads.

    Raises:
        InputError: If `ratings` has several respondents.
    """
    from scipy.spatial.distance import pdist, squareform

    dissimilarities = ratings.scale.to_distances(ratings.select_respondent().values[0])
    centering = np.eye(len(ratings.terms)) - 1 / len(ratings.terms)
    eigenvalues, eigenvectors = np.linalg.eigh(-centering @ squareform(dissimilarities**2) @ centering / 2)
    # Inconsistent triads can make an eigenvalue negative, for which scikit-learn's ClassicalMDS returns NaN.
    points, stress = eigenvectors[:, :-3:-1] * np.sqrt(eigenvalues[:-3:-1].clip(0)), np.inf
    for _ in range(_MAX_SMACOF_ITERATIONS):
        distances = pdist(points)
        ratios = squareform(
            np.divide(dissimilarities, distances, out=np.zeros_like(distances), where=distances > 0)
        )
        points = (np.diag(ratios.sum(axis=1)) - ratios) @ points / len(points)  # Guttman transform
        previous_stress = stress
        stress = float(
            np.linalg.norm(pdist(points) - dissimilarities) / (np.linalg.norm(dissimilarities) or 1)
        )
        if previous_stress - stress < _TOLERANCE:
            break
    triads = find_inconsistent_triads(ratings)
    return TermMap(ratings.terms, points, stress, not triads, triads)
