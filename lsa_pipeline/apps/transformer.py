"""A published space as a scikit-learn transformer."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.space import Space, open_space


class LsaTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transform texts to the unit latent vectors of a published space.

    Args:
        store: The store's directory or `s3://` URL.
        version: A version number or a tag. The default is the version that is current at `fit`.

    Attributes:
        version_: The version number that `fit` pinned.
        basis_id_: That version's `basis_id`.
    """

    def __init__(self, store: str | os.PathLike[str], version: int | str | None = None) -> None:
        self.store, self.version = store, version

    def fit(self, X: object = None, y: object = None) -> Self:
        """Pin the version, for this transformer and its pickled copies. `X` and `y` are ignored.

        Returns:
            This transformer.

        Raises:
            NotFoundError: The version does not exist.
        """
        space = open_space(self.store, self.version)
        self._space: Space | None = space
        self.version_, self.basis_id_ = space.version, space.basis_id
        self._n_features_out = len(space.singular_values)
        return self

    def transform(self, X: Iterable[str]) -> np.ndarray:
        """Embed texts.

        Args:
            X: A list of texts, or a one-dimensional array or series of them.

        Returns:
            Shape (text_count, dimensions), as from `Space.embed`.

        Raises:
            InputError: `X` is a single string or has more than one dimension.
            StoreError: After unpickling, the store's pinned version has a different basis.
        """
        check_is_fitted(self)
        # Iteration would yield the column names of a data frame, or the characters of a string.
        if isinstance(X, str) or getattr(X, "ndim", 1) != 1:
            raise InputError(f"Expected a list of texts or a series of them, found {type(X).__name__}.")
        space = self._space or open_space(self.store, self.version_)
        if space.basis_id != self.basis_id_:
            raise StoreError(
                f"Version {self.version_} of {self.store} has the basis_id {space.basis_id}, but the "
                f"transformer was fitted on {self.basis_id_}."
            )
        self._space = space
        return space.embed(X)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_space": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
