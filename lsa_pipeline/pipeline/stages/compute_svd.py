"""The stage that computes the truncated SVD, A = U S V.T, of the weighted object-term matrix.

Block Lanczos (`linalg.lanczos`) finds the leading eigenpairs of the smaller Gram matrix. The eigenvalues are
the squared singular values. The term vectors V are the eigenvectors of A.T A, or are A.T U / S for the
eigenvectors U of A A.T.

The Krylov basis is on the driver if it fits in `driver_memory`. Otherwise the workers hold it, and no array
with a row for each term or object reaches the driver. A build on threads restarts the iteration instead.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from lsa_pipeline.cache.artifacts import read_parquet
from lsa_pipeline.cache.stage_cache import CacheEntry
from lsa_pipeline.cache.temporary_files import TemporaryFiles
from lsa_pipeline.config import Config
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.filesystem import StoredFile
from lsa_pipeline.linalg import lanczos
from lsa_pipeline.linalg.krylov import KrylovBasis, LocalKrylovBasis
from lsa_pipeline.linalg.simd import SIMD_WIDTH
from lsa_pipeline.linalg.sparse_matmul import allocate_panel
from lsa_pipeline.pipeline.blocks import load_term_index
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.distributed_basis import DistributedKrylovBasis
from lsa_pipeline.pipeline.distributed_matrix import DistributedMatrix, PanelParts
from lsa_pipeline.pipeline.executors.base import Future, as_argument, as_arguments
from lsa_pipeline.pipeline.stages.compose_objects import Corpus
from lsa_pipeline.pipeline.stages.select_vocabulary import Vocabulary
from lsa_pipeline.text.weighting import Weighting
from lsa_pipeline.utils.arrow import combine_chunks, to_vector_column

STAGE_VERSION = 2  # increase when the same counts, vocabulary and settings give another result


class SvdSettings(msgspec.Struct, frozen=True):
    """The settings that determine the SVD of given counts and a given vocabulary."""

    dimensions: int
    tolerance: float
    weighting: Weighting
    balance: bool
    seed: int


class SvdResult(msgspec.Struct, frozen=True):
    """The truncated SVD. The field names are those of the manifest's `Basis`."""

    term_vectors: StoredFile  # Arrow IPC in the published format; V has shape (term_count, rank)
    singular_values: list[float]  # descending; fewer than `dimensions` if A has a lower rank
    residuals: list[float]  # the relative residual of each Ritz pair
    converged: bool
    steps: int
    variance_explained: float


def compute_svd(context: StageContext, corpus: Corpus, vocabulary: Vocabulary) -> SvdResult:
    """Compute the truncated SVD of the weighted counts of `corpus`, or load it from the cache.

    Raises:
        ConfigError: In a build on threads, `config.driver_memory` is too small for the Krylov basis.
    """
    settings = msgspec.convert(context.config, SvdSettings, from_attributes=True)
    # A block's other files hold columns that do not affect the matrix.
    matrix_files = [(block.kind, block.ids, block.counts) for block in corpus.matrix_blocks]
    entry = context.cache.get_entry("svd", STAGE_VERSION, matrix_files, vocabulary.file, settings)
    return context.executor.run_cached(
        entry, SvdResult, compute_decomposition, context, corpus, vocabulary, settings
    )


def compute_basis_memory(config: Config, term_count: int) -> int:
    """Compute the bytes of `driver_memory` that the term vectors and ten temporary panels leave free."""
    return max(0, config.driver_memory - term_count * 4 * (config.dimensions + 10 * SIMD_WIDTH))


def compute_decomposition(
    entry: CacheEntry, context: StageContext, corpus: Corpus, vocabulary: Vocabulary, settings: SvdSettings
) -> SvdResult:
    """Compute the SVD, and write its term vectors to `entry`.

    A setting that changes the result must be read from `settings`, which is part of the cache key.
    """
    config, executor = context.config, context.executor
    matrix = DistributedMatrix(
        executor,
        entry.directory,
        corpus.matrix_blocks,
        executor.submit_task(load_term_index, entry.directory, vocabulary.file),
        weighting=settings.weighting,
        balance=settings.balance,
        seed=settings.seed,
    )
    solver = _SvdSolver(entry, context, vocabulary.file, settings, matrix)
    step_count = lanczos.estimate_step_count(settings.dimensions)
    context.progress.add_tasks(step_count + 2)
    available_bytes = compute_basis_memory(config, matrix.column_count)
    basis_size = (step_count + 2) * lanczos.compute_block_size(settings.dimensions)
    has_workers = bool(context.options.workers or context.options.scheduler)
    if not has_workers or 4 * solver.dimension * min(basis_size, solver.dimension) <= available_bytes:
        try:
            return solver.solve_on_driver(available_bytes)
        except lanczos.BasisCapacityError as error:
            if not has_workers:
                raise ConfigError(
                    f"The Krylov basis of the SVD requires {error.required_bytes / 1e6:,.1f} MB, but "
                    f"driver_memory={config.driver_memory / 1e6:,.1f} MB leaves "
                    f"{available_bytes / 1e6:,.1f} MB. Increase driver_memory, run on workers, or decrease "
                    f"dimensions={config.dimensions} or max_terms={config.max_terms}."
                ) from None
    return solver.solve_on_workers()


@dataclass(frozen=True)
class _SvdSolver:
    """Runs block Lanczos on `matrix`, and writes the term vectors to `entry`."""

    entry: CacheEntry
    context: StageContext
    vocabulary_file: StoredFile
    settings: SvdSettings
    matrix: DistributedMatrix

    @property
    def uses_row_gram(self) -> bool:
        """The dense algebra grows with the length of the basis vectors, so use the smaller Gram matrix."""
        return self.matrix.row_count < self.matrix.column_count

    @property
    def dimension(self) -> int:
        return min(self.matrix.row_count, self.matrix.column_count)

    def solve_on_driver(self, max_basis_bytes: int) -> SvdResult:
        """Keep the basis on the driver, which sends one panel and receives the product in each step."""
        executor, matrix, dimension = self.context.executor, self.matrix, self.dimension

        def multiply(submit: Callable[[Future[np.ndarray]], PanelParts], panel: np.ndarray) -> np.ndarray:
            return executor.run_with_broadcast(panel, lambda future: submit(future).gather_panel(executor))

        def create_basis(max_capacity: int, dtype: np.dtype) -> LocalKrylovBasis:
            capacity = min(max_basis_bytes // (dimension * dtype.itemsize), max_capacity)
            return LocalKrylovBasis(dimension, capacity, dtype, pool, CPU_COUNT)

        operator = lanczos.GramOperator[np.ndarray](
            dimension,
            lambda panel: multiply(self._submit_gram, panel),
            lambda *arguments: self._submit_random_block(*arguments).gather_panel(executor),
        )
        with ThreadPoolExecutor(CPU_COUNT) as pool:
            eigenpairs = self._compute_eigenpairs(operator, create_basis)
        rank = len(eigenpairs.values)
        if self.uses_row_gram:
            term_vectors = np.empty((matrix.column_count, rank), np.float32)
            for start in range(0, rank, SIMD_WIDTH):
                panel = _scale_columns(eigenpairs.vectors, eigenpairs.values, start)
                columns = term_vectors[:, start : start + SIMD_WIDTH]
                columns[:] = multiply(matrix.submit_transposed, panel)[:, : columns.shape[1]]
        else:
            term_vectors = eigenpairs.vectors[:, :rank].astype(np.float32)
        # Replacing the eigenvectors frees them before the file is serialized.
        eigenpairs = replace(eigenpairs, vectors=term_vectors)
        return self._create_result(
            eigenpairs, _write_term_vectors(self.entry, self.vocabulary_file, term_vectors)
        )

    def solve_on_workers(self) -> SvdResult:
        """Split the basis across the workers. One of them assembles and writes the term vectors."""
        executor, dimension = self.context.executor, self.dimension
        operator = lanczos.GramOperator[PanelParts](
            dimension,
            lambda panel: self._submit_gram(panel.submit_panel(executor)),
            self._submit_random_block,
        )
        with TemporaryFiles(self.entry.directory) as files:
            eigenpairs = self._compute_eigenpairs(
                operator,
                lambda capacity, dtype: DistributedKrylovBasis(dimension, capacity, dtype, executor, files),
            )
            values, panels = eigenpairs.values, [eigenpairs.vectors.submit_panel(executor)]
            if self.uses_row_gram:
                calls = [
                    (as_argument(panels[0]), values, start) for start in range(0, len(values), SIMD_WIDTH)
                ]
                panels = [
                    self.matrix.submit_transposed(panel).submit_panel(executor)
                    for panel in executor.submit_tasks(_scale_columns, calls)
                ]
            file = executor.run_task(
                _write_panels, self.entry, self.vocabulary_file, as_arguments(panels), len(values)
            )
        return self._create_result(eigenpairs, file)

    def _submit_gram(self, panel: Future[np.ndarray]) -> PanelParts:
        return (self.matrix.submit_row_gram if self.uses_row_gram else self.matrix.submit_column_gram)(panel)

    def _submit_random_block(self, start: int, count: int, dtype: np.dtype) -> PanelParts:
        submit = self.matrix.submit_row_block if self.uses_row_gram else self.matrix.submit_column_block
        return submit(start, count, dtype)

    def _compute_eigenpairs[Panel](
        self,
        operator: lanczos.GramOperator[Panel],
        create_basis: Callable[[int, np.dtype], KrylovBasis[Panel]],
    ) -> lanczos.Eigenpairs[Panel]:
        return lanczos.compute_leading_eigenpairs(
            operator,
            self.settings.dimensions,
            tolerance=self.settings.tolerance,
            create_basis=create_basis,
            on_step=self.context.progress.complete_task,
            enable_blas_threads=lambda: threadpool_limits(CPU_COUNT, "blas"),
        )

    def _create_result[Panel](
        self, eigenpairs: lanczos.Eigenpairs[Panel], term_vectors: StoredFile
    ) -> SvdResult:
        return SvdResult(
            term_vectors=term_vectors,
            singular_values=np.sqrt(eigenpairs.values).tolist(),
            residuals=eigenpairs.residuals.tolist(),
            converged=eigenpairs.converged,
            steps=eigenpairs.step_count,
            variance_explained=min(1.0, float(eigenpairs.values.sum() / self.matrix.squared_frobenius_norm)),
        )


def _scale_columns(left_vectors: np.ndarray, eigenvalues: np.ndarray, start: int) -> np.ndarray:
    """Return a panel with up to `SIMD_WIDTH` columns of U / S, from the column `start`."""
    singular_values = np.sqrt(eigenvalues[start : start + SIMD_WIDTH]).astype(left_vectors.dtype)
    count = len(singular_values)
    panel = allocate_panel(len(left_vectors), count, left_vectors.dtype)
    np.divide(left_vectors[:, start : start + count], singular_values, out=panel[:, :count])
    return panel


def _write_panels(
    entry: CacheEntry, vocabulary_file: StoredFile, panels: list[np.ndarray], rank: int
) -> StoredFile:
    """Write the first `rank` columns of `panels`, of which only the last is padded, as the term vectors."""
    last_width = rank - sum(panel.shape[1] for panel in panels[:-1])
    term_vectors = np.concatenate([*panels[:-1], panels[-1][:, :last_width]], axis=1, dtype=np.float32)
    return _write_term_vectors(entry, vocabulary_file, term_vectors)


def _write_term_vectors(
    entry: CacheEntry, vocabulary_file: StoredFile, term_vectors: np.ndarray
) -> StoredFile:
    """Normalize the signs of V in place, and write it. V is float32, of shape (term_count, rank)."""
    # A singular vector's sign is arbitrary. As in `svd_flip`, its largest-magnitude entry is positive.
    term_vectors *= np.where(term_vectors.max(axis=0) >= -term_vectors.min(axis=0), 1, -1).astype(np.float32)
    terms = combine_chunks(read_parquet(entry.directory, vocabulary_file, ["term"])["term"])
    return entry.write_table(pa.table({"term": terms, "vector": to_vector_column(term_vectors)}))
