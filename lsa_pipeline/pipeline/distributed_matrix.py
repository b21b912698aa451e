"""The weighted object-term matrix A, in row partitions that stay on the workers, and its products."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from xxhash import xxh64_intdigest

from lsa_pipeline.filesystem import Directory
from lsa_pipeline.linalg import sparse_matmul
from lsa_pipeline.pipeline.blocks import Block, TermIndex, read_counts, read_ids
from lsa_pipeline.pipeline.executors.base import Executor, Future, as_argument, as_arguments
from lsa_pipeline.pipeline.executors.collectives import assign_workers, submit_broadcast, submit_reduction
from lsa_pipeline.pipeline.string_hashing import hash_strings, mix_bits
from lsa_pipeline.text.weighting import Weighting, apply_weights

MAX_PARTITION_ENTRIES = 16_000_000  # 128 MB: amortizes the transfer of a panel, and is small enough to spill
# Partitions are planned again if the workers change so that a product would take this many times too long.
_MAX_IMBALANCE = 1.25
_RANDOM_CHUNK_ROWS = 1024  # keeps the temporary arrays in the CPU cache
# Balancing counts one object as at most this many rows. More would spend dimensions on single objects.
_MAX_BALANCE_WEIGHT = 10.0


class RowPartition(NamedTuple):
    """Consecutive rows of A."""

    matrix: csr_array
    row_seeds: np.ndarray  # hashes of each row's kind and id, so that no random number depends on row order
    first_row: int


class _BlockSlice(NamedTuple):
    block: Block
    start: int
    stop: int
    scale: float


class PanelParts(NamedTuple):
    """A panel that is on the workers, and equals `combine(parts)`."""

    parts: list[Future[np.ndarray]]
    combine: Callable[[list[np.ndarray]], np.ndarray]

    def gather_panel(self, executor: Executor) -> np.ndarray:
        """Transfer the panel to the driver."""
        return self.combine(executor.gather_results(self.parts))

    def submit_panel(self, executor: Executor, worker: str | None = None) -> Future[np.ndarray]:
        """Combine the parts on one worker."""
        calls = [(as_arguments(self.parts),)]
        return executor.submit_tasks(self.combine, calls, workers=[worker] if worker else None)[0]


class DistributedMatrix:
    """The matrix A, of shape (row_count, column_count), with a row for each object of `blocks`.

    Every product takes and returns panels (see `linalg.sparse_matmul`) that are on the workers, which
    broadcast and reduce them among themselves. Each product first adapts to workers that joined or left.

    Args:
        executor: Holds the partitions.
        directory: The cache directory that contains `blocks`.
        blocks: The term counts.
        term_index: The vocabulary, with the global weights.
        weighting: The weighting scheme.
        balance: Whether to scale up the rows of small kinds. Has no effect if `weighting` is "none".
        seed: The seed of the random blocks.
    """

    def __init__(
        self,
        executor: Executor,
        directory: Directory,
        blocks: Sequence[Block],
        term_index: Future[TermIndex],
        *,
        weighting: Weighting,
        balance: bool,
        seed: int,
    ) -> None:
        self._executor, self._blocks = executor, blocks
        self._load_arguments = directory, as_argument(term_index), weighting, seed
        self._scales = _compute_kind_scales(
            blocks, _MAX_BALANCE_WEIGHT if balance and weighting != "none" else 1
        )
        self._thread_counts: dict[str, int] = {}
        self._plan: list[list[_BlockSlice]] = []
        self._workers: list[str] = []  # of each partition
        self._partitions: list[Future[RowPartition]] = []
        self._rebalance_partitions()
        statistics = executor.run_tasks(_measure_partition, zip(as_arguments(self._partitions)))
        self.row_count = sum(block.row_count for block in blocks)
        self.column_count = statistics[0][0]
        self.squared_frobenius_norm = sum(squared_norm for _, squared_norm in statistics)

    def submit_column_gram(self, panel: Future[np.ndarray]) -> PanelParts:
        """Compute `A.T @ A @ panel`."""
        self._rebalance_partitions()
        return self._submit_sum(_multiply_gram, self._broadcast_sum([panel]))

    def submit_row_gram(self, panel: Future[np.ndarray]) -> PanelParts:
        """Compute `A @ A.T @ panel`."""
        term_panel = self.submit_transposed(panel)
        return self._submit_rows(_multiply_dense, self._broadcast_sum(term_panel.parts))

    def submit_transposed(self, panel: Future[np.ndarray]) -> PanelParts:
        """Compute `A.T @ panel`."""
        self._rebalance_partitions()
        return self._submit_sum(_multiply_transposed, self._broadcast_sum([panel]))

    def submit_row_block(self, start: int, count: int, dtype: np.dtype) -> PanelParts:
        """Generate `count` columns, from index `start`, of a seeded random matrix with `row_count` rows."""
        return self._submit_rows(_generate_random_block, [(start, count, dtype)] * len(self._partitions))

    def submit_column_block(self, start: int, count: int, dtype: np.dtype) -> PanelParts:
        """Compute the product of A.T and the block that `submit_row_block` generates."""
        return self._submit_sum(_multiply_random_block, [(start, count, dtype)] * len(self._partitions))

    def _rebalance_partitions(self) -> None:
        """Balance the partitions over the current workers. One that moves is loaded again from storage."""
        if (thread_counts := self._executor.list_workers()) == self._thread_counts:
            return
        thread_count, partition_count = sum(thread_counts.values()), len(self._plan)
        round_count = -(-partition_count // thread_count)
        if not self._plan or round_count * thread_count > _MAX_IMBALANCE * partition_count:
            self._plan, self._workers = _plan_partitions(self._blocks, self._scales, thread_count), []
        previous = self._workers or [""] * len(self._plan)
        workers = assign_workers(previous, thread_counts)
        moved = [index for index, worker in enumerate(workers) if worker != previous[index]]
        row_counts = (sum(part.stop - part.start for part in slices) for slices in self._plan)
        first_rows = list(accumulate(row_counts, initial=0))
        partitions = dict(enumerate(self._partitions))
        calls = [(self._plan[index], first_rows[index], *self._load_arguments) for index in moved]
        loaded = self._executor.submit_tasks(
            _load_partition, calls, workers=[workers[index] for index in moved]
        )
        partitions |= zip(moved, loaded, strict=True)
        self._partitions = [partitions[index] for index in range(len(workers))]
        self._workers, self._thread_counts = workers, thread_counts

    def _broadcast_sum(self, addends: list[Future[np.ndarray]]) -> list[tuple[list[np.ndarray]]]:
        """Return, for each partition, its task's argument: panels that have the same sum as `addends`."""
        copies = submit_broadcast(self._executor, sum_panels, addends, self._workers)
        return [(as_arguments(futures),) for futures in copies]

    def _submit_rows[*Ts](
        self, task: Callable[[RowPartition, *Ts], np.ndarray], arguments: list[tuple[*Ts]]
    ) -> PanelParts:
        """Run `task` on each partition with its `arguments`, and concatenate the results."""
        calls = [(as_argument(part), *arguments[index]) for index, part in enumerate(self._partitions)]
        return PanelParts(self._executor.submit_tasks(task, calls, workers=self._workers), np.concatenate)

    def _submit_sum[*Ts](
        self, task: Callable[[RowPartition, *Ts], np.ndarray], arguments: list[tuple[*Ts]]
    ) -> PanelParts:
        """Run `task` on each partition with its `arguments`, and reduce the results to one or two addends.

        Each thread has a chain of tasks that pass on a running sum, so it holds two panels and one partition
        at a time. The order of addition is fixed, so that results are reproducible.
        """
        indices_by_worker = defaultdict(list)
        for index, worker in enumerate(self._workers):
            indices_by_worker[worker].append(index)
        chains = [
            indices[thread :: self._thread_counts[worker]]
            for worker, indices in indices_by_worker.items()
            for thread in range(min(len(indices), self._thread_counts[worker]))
        ]
        sums: dict[int, Future[np.ndarray]] = {}  # by the chain's first partition
        for position in range(max(map(len, chains))):
            indices = {chain[0]: chain[position] for chain in chains if position < len(chain)}
            calls = [
                (
                    as_argument(sums[first]) if position else None,
                    task,
                    as_argument(self._partitions[index]),
                    *arguments[index],
                )
                for first, index in indices.items()
            ]
            workers = [self._workers[first] for first in indices]
            sums |= zip(
                indices, self._executor.submit_tasks(_add_product, calls, workers=workers), strict=True
            )
        addends = list(sums.values())
        if len(addends) > 2:  # for two, a reduction would only add a transfer
            workers = [self._workers[first] for first in sums]
            addends = [submit_reduction(self._executor, sum_panels, addends, workers)]
        return PanelParts(addends, sum_panels)


def _compute_kind_scales(blocks: Sequence[Block], max_weight: float) -> dict[str, float]:
    """Compute the factor for each kind's rows that gives the kinds comparable shares of the matrix."""
    row_counts: Counter[str] = Counter()
    for block in blocks:
        row_counts[block.kind] += block.row_count
    return {
        kind: min(max(row_counts.values()) / count, max_weight) ** 0.5 for kind, count in row_counts.items()
    }


def _plan_partitions(
    blocks: Sequence[Block], scales: dict[str, float], thread_count: int
) -> list[list[_BlockSlice]]:
    """Split the rows into a multiple of `thread_count` partitions with equal numbers of nonzeros."""
    total_size = sum(block.nonzero_count + 1 for block in blocks)
    partition_count = thread_count * -(-total_size // (thread_count * MAX_PARTITION_ENTRIES))
    partitions: list[list[_BlockSlice]] = [[] for _ in range(partition_count)]
    offset = 0
    for block in blocks:
        size = block.nonzero_count + 1
        last_index = min(partition_count - 1, (offset + size) * partition_count // total_size)
        for index in range(offset * partition_count // total_size, last_index + 1):
            boundaries = [
                (total_size * boundary // partition_count - offset) * block.row_count // size
                for boundary in (index, index + 1)
            ]
            start, stop = max(boundaries[0], 0), min(boundaries[1], block.row_count)
            if start < stop:
                partitions[index].append(_BlockSlice(block, start, stop, scales[block.kind]))
        offset += size
    return [slices for slices in partitions if slices]


def _load_partition(
    slices: list[_BlockSlice],
    first_row: int,
    directory: Directory,
    term_index: TermIndex,
    weighting: Weighting,
    seed: int,
) -> RowPartition:
    matrices, row_seeds = [], []
    for block, start, stop, scale in slices:
        terms, counts = read_counts(directory, block)
        counts = counts if stop - start == block.row_count else counts[start:stop]
        matrices.append(apply_weights(counts, term_index.find_columns(terms), term_index.weights, weighting))
        matrices[-1].data *= np.float32(scale)
        salt = xxh64_intdigest(f"{seed} {block.kind}".encode())
        row_seeds.append(hash_strings(read_ids(directory, block)[start:stop], salt))
    return RowPartition(vstack(matrices, format="csr"), np.concatenate(row_seeds), first_row)


def _measure_partition(partition: RowPartition) -> tuple[int, float]:
    """Return the column count and the squared Frobenius norm."""
    return partition.matrix.shape[1], float(np.square(partition.matrix.data).sum(dtype=np.float64))


def _generate_random_block(partition: RowPartition, start: int, count: int, dtype: np.dtype) -> np.ndarray:
    """Generate values that are uniform in [-1, 1) from a hash of each row's seed and each column index."""
    column_seeds = mix_bits(np.arange(start, start + count, dtype=np.uint64))
    block = np.empty((len(partition.row_seeds), count), dtype)
    for first_row in range(0, len(block), _RANDOM_CHUNK_ROWS):
        rows = slice(first_row, first_row + _RANDOM_CHUNK_ROWS)
        block[rows] = mix_bits(partition.row_seeds[rows, None] ^ column_seeds).view(np.int64) * 2.0**-63
    return block


def _multiply_random_block(partition: RowPartition, start: int, count: int, dtype: np.dtype) -> np.ndarray:
    return sparse_matmul.multiply_transposed(
        partition.matrix, _generate_random_block(partition, start, count, dtype)
    )


def _multiply_gram(partition: RowPartition, addends: list[np.ndarray]) -> np.ndarray:
    return sparse_matmul.multiply_gram(partition.matrix, sum_panels(addends))


def _multiply_transposed(partition: RowPartition, addends: list[np.ndarray]) -> np.ndarray:
    rows = slice(partition.first_row, partition.first_row + partition.matrix.shape[0])
    return sparse_matmul.multiply_transposed(partition.matrix, sum_panels(addends)[rows])


def _multiply_dense(partition: RowPartition, addends: list[np.ndarray]) -> np.ndarray:
    return sparse_matmul.multiply_dense(partition.matrix, sum_panels(addends))


def _add_product[*Ts](
    addend: np.ndarray | None, multiply: Callable[[*Ts], np.ndarray], *arguments: *Ts
) -> np.ndarray:
    product = multiply(*arguments)
    return product if addend is None else np.add(product, addend, out=product)


def sum_panels(panels: list[np.ndarray]) -> np.ndarray:
    """Add `panels` in order, without modifying any."""
    if len(panels) == 1:
        return panels[0]
    total = sparse_matmul.allocate_panel(len(panels[0]), panels[0].shape[1], panels[0].dtype)
    np.add(panels[0], panels[1], out=total)
    for panel in panels[2:]:
        total += panel
    return total
