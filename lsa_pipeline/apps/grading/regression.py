"""An ensemble of kernel ridge regressions on marked examples, weighted by leave-one-out error."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import softmax

from lsa_pipeline.apps.grading.features import FeatureGroups

# Weights of the content, style and subject kernels. Short answers favor content, and essays favor style.
_KERNEL_WEIGHTS = ((1, 0.05, 0.1), (1, 0.1, 0.5), (1, 1, 0.3), (0.2, 1, 0.2), (0.2, 0.2, 1), (0.02, 1, 0.1))
_RIDGE_PENALTIES = np.array([0.03, 0.1, 0.3, 1, 3, 10])
_OVERFIT_EXAMPLE_COUNT = 4  # some model of the ensemble fits this many examples, whatever their marks


@dataclass(frozen=True)
class Agreement:
    """Agreement between the examples' marks and their leave-one-out predictions.

    Attributes:
        examples: Number of marked examples.
        r: Pearson's correlation; None if the marks or the predictions are constant.
        kappa: Quadratically weighted kappa of the unrounded predictions; None if the marks are constant.
        mean_error: Mean absolute error.
        mean_error_of_guessing: Mean absolute error of predicting the mean of the other marks.
    """

    examples: int
    r: float | None
    kappa: float | None
    mean_error: float
    mean_error_of_guessing: float


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Pearson's r, or None if either array is constant or has fewer than two items."""
    if len(first) < 2 or min(np.ptp(first), np.ptp(second)) < 1e-9:
        return None
    return float(np.corrcoef(first, second)[0, 1])


def compute_agreement(predictions: np.ndarray, marks: np.ndarray) -> Agreement:
    """Compare `predictions` with `marks`, both of shape (example_count,)."""
    example_count, errors = len(marks), predictions - marks
    expected_disagreement = predictions.var() + marks.var() + errors.mean() ** 2
    return Agreement(
        example_count,
        compute_correlation(predictions, marks),
        float(1 - np.mean(errors**2) / expected_disagreement) if np.ptp(marks) else None,
        float(np.abs(errors).mean()),
        float(np.abs(marks - marks.mean()).mean() * example_count / (example_count - 1)),
    )


def predict_marks(features: FeatureGroups, marks: np.ndarray) -> np.ndarray:
    """Predict every text's mark. The first `len(marks)` rows are examples, and get leave-one-out values."""
    example_count, centered_marks = len(marks), marks - marks.mean()
    if not np.ptp(marks):
        return np.full(len(features.subject[0]), marks[0])
    groups = [
        [_LinearKernel(matrix, example_count) for matrix in matrices]
        for matrices in (features.content, features.style, features.subject)
    ]
    gram_matrices = [sum(kernel.compute_gram_matrix() for kernel in group) / len(group) for group in groups]
    mixtures = np.array(_KERNEL_WEIGHTS) / np.sum(_KERNEL_WEIGHTS, axis=1, keepdims=True)
    dual_coefficients, residuals = np.empty((2, len(mixtures), len(_RIDGE_PENALTIES), example_count))
    for index, mixture in enumerate(mixtures):
        eigenvalues, eigenvectors = np.linalg.eigh(sum(map(np.multiply, mixture, gram_matrices, strict=True)))
        inverse_eigenvalues = 1 / (eigenvalues + _RIDGE_PENALTIES[:, None])
        dual_coefficients[index] = (inverse_eigenvalues * (centered_marks @ eigenvectors)) @ eigenvectors.T
        # Closed-form leave-one-out residuals; the last term accounts for the unpenalized intercept.
        residuals[index] = dual_coefficients[index] / (
            inverse_eigenvalues @ (eigenvectors**2).T - 1 / example_count / _RIDGE_PENALTIES[:, None]
        )

    squared_errors = np.square(residuals) / marks.var()
    total_errors = squared_errors.sum(axis=2, keepdims=True)
    inverse_temperature = max(example_count - _OVERFIT_EXAMPLE_COUNT, 0) / 2
    model_weights = softmax(-inverse_temperature * np.log(total_errors + 1e-12))
    predictions = np.full(len(features.subject[0]), marks.mean())
    for index, group in enumerate(groups):
        coefficients = np.einsum("m,mpe->e", mixtures[:, index], model_weights * dual_coefficients) / len(
            group
        )
        predictions += sum(kernel.predict(coefficients) for kernel in group)
    # An example's own error is excluded from the model weights that predict it.
    held_out_weights = softmax(
        -inverse_temperature * np.log((total_errors - squared_errors).clip(1e-12)), axis=(0, 1)
    )
    predictions[:example_count] = marks - (held_out_weights * residuals).sum(axis=(0, 1))
    return predictions.clip(marks.min(), marks.max())


class _LinearKernel:
    """A linear kernel on features implicitly centered and scaled to total variance 1 over the examples."""

    def __init__(self, features: np.ndarray | csr_array, example_count: int) -> None:
        self._features, self._examples = features, features[:example_count].astype(np.float64)
        self._mean = self._examples.mean(axis=0)
        variance = (self._examples * self._examples).sum() / example_count - self._mean @ self._mean
        self._scale = 1 / variance if variance > 1e-9 else 0

    def compute_gram_matrix(self) -> np.ndarray:
        products: csr_array = self._examples @ self._examples.T
        products = products.toarray() if issparse(products) else products
        means = products.mean(axis=0)
        return (products - means - means[:, None] + means.mean()) * self._scale

    def predict(self, dual_coefficients: np.ndarray) -> np.ndarray:
        weights = dual_coefficients @ self._examples * self._scale
        return self._features @ weights - self._mean @ weights
