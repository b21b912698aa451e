"""Placement on changing workers, and the traffic of broadcasts and reductions on real workers."""

from collections import Counter
from contextlib import closing

import numpy as np

from lsa_pipeline.pipeline.distributed_matrix import sum_panels
from lsa_pipeline.pipeline.executors.collectives import (
    BRANCHING_FACTOR,
    assign_workers,
    submit_broadcast,
    submit_reduction,
)
from lsa_pipeline.pipeline.executors.dask_cluster import DaskExecutor
from tests.support.servers import create_in_process_cluster


def test_items_are_proportional_to_threads_and_few_move():
    first = assign_workers([""] * 12, {"a": 1, "b": 1, "c": 2})
    assert Counter(first) == {"a": 3, "b": 3, "c": 6}
    assert assign_workers(first, {"a": 1, "b": 1, "c": 2}) == first
    assert assign_workers(first, {"a": 1, "c": 2, "d": 1}) == [name.replace("b", "d") for name in first]
    grown = assign_workers(first, {"a": 1, "b": 1, "c": 2, "d": 2})
    assert Counter(grown) == {"a": 2, "b": 2, "c": 4, "d": 4}
    assert all(new in (old, "d") for old, new in zip(first, grown, strict=True))


def test_no_worker_sends_more_than_a_few_copies(tmp_path):
    panel = np.ones((4096, 32), np.float32)
    with (
        create_in_process_cluster(tmp_path, n_workers=11) as cluster,
        closing(DaskExecutor(scheduler=cluster)) as executor,
    ):
        workers = list(executor.list_workers())

        def add_copies(future):
            copies = submit_broadcast(executor, sum_panels, [future], workers)
            addends = executor.submit_tasks(sum_panels, zip(copies), workers=workers)
            return executor.gather_results([submit_reduction(executor, sum_panels, addends, workers)])[0]

        assert np.array_equal(executor.run_with_broadcast(panel, add_copies), 11 * panel)
        sent_bytes = [worker.transfer_outgoing_bytes_total for worker in cluster.workers.values()]
    assert max(sent_bytes) / panel.nbytes < 2 * BRANCHING_FACTOR + 2 < 11 < sum(sent_bytes) / panel.nbytes
