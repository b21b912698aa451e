"""The shuffle regroups rows in their original order, with a linear number of tasks and of reads."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.pipeline import stage_runner
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.executors.shuffle import Shuffler
from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor
from lsa_pipeline.pipeline.stages import compose_objects
from tests.support.synthetic_corpus import generate_topical_texts

ROWS_PER_CALL = 200


class CountingExecutor(ThreadExecutor):
    task_count = 0

    def submit_tasks(self, task, calls, **options):
        calls = list(calls)
        self.task_count += len(calls)
        return super().submit_tasks(task, calls, **options)


@pytest.fixture
def executor():
    with closing(CountingExecutor(2)) as counting_executor:
        yield counting_executor


def route_numbers(call_index, partition_count):
    """Route consecutive numbers by their remainder. Every third call has another schema."""
    numbers = np.arange(ROWS_PER_CALL) + call_index * ROWS_PER_CALL
    table = pa.table({"number": numbers} | ({"extra": numbers} if call_index % 3 == 2 else {}))
    return table, numbers % partition_count


def read_numbers(partition):
    return [number for table in partition.read_tables() for number in table["number"].to_pylist()]


@pytest.mark.parametrize(("partition_count", "fan_out"), [(1, 4), (4, 4), (5, 4), (37, 3), (1500, 128)])
def test_rows_reach_their_partition_in_order(executor, tmp_path, monkeypatch, partition_count, fan_out):
    monkeypatch.setattr(shuffle, "MAX_FAN_OUT", fan_out)
    monkeypatch.setattr(shuffle, "MAX_BATCH_BYTES", 5000)
    with Shuffler(executor, open_directory(tmp_path)) as shuffler:
        calls = [(index, partition_count) for index in range(7)]
        partitions = shuffler.partition_rows(route_numbers, calls, partition_count)
        assert list(map(read_numbers, partitions)) == [
            list(range(index, 7 * ROWS_PER_CALL, partition_count)) for index in range(partition_count)
        ]
        batches = partitions[0].split_batches()
        assert [number for batch in batches for number in read_numbers(batch)] == read_numbers(partitions[0])
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(StoreError, match="is missing"):
        partitions[0].read_tables()


def test_partitions_are_read_from_s3(executor, s3_bucket):
    directory = open_directory(s3_bucket)
    with Shuffler(executor, directory) as shuffler:
        partitions = shuffler.partition_rows(route_numbers, [(index, 3) for index in range(3)], 3)
        assert read_numbers(partitions[1]) == list(range(1, 3 * ROWS_PER_CALL, 3))
    assert directory.list_files() == []


def test_a_failed_shuffle_leaves_no_file(tmp_path):
    with (
        closing(ThreadExecutor(1)) as executor,
        pytest.raises(TypeError),
        Shuffler(executor, open_directory(tmp_path)) as shuffler,
    ):
        shuffler.partition_rows(route_numbers, [(0, 2), (None, 2)], 2)
    assert list(tmp_path.iterdir()) == []


def test_the_tasks_of_a_build_are_linear_in_shards_and_partitions(project, other_project, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_PARTITION_ROWS", 100)
    monkeypatch.setattr(compose_objects, "MAX_LINKS_PER_BLOCK", 20)
    source = {"kind": "doc", "path": "docs.csv", "id": "id", "text": "text", "group_by": {"set": "set"}}
    task_counts = []
    for target, text_count in (project, 200), (other_project, 600):
        texts = generate_topical_texts(text_count, 100)
        rows = [(id, index % (text_count // 4), text) for index, (id, text) in enumerate(texts.items())]
        target.write_csv("docs.csv", "id,set,text", rows)
        executor = CountingExecutor(2)
        monkeypatch.setattr(stage_runner, "ThreadExecutor", lambda executor=executor: executor)
        space = target.build_and_open(sources=[source], shard_size=2000, dimensions=4)
        assert len(space.manifest.kinds["doc"].vectors) > 8
        task_counts.append(executor.task_count)
        members = [text for _, set_id, text in rows if set_id == 7]
        vector = space.vectors("set")[space.ids("set").index("7")]
        assert vector == pytest.approx(space.embed([" ".join(members)])[0], abs=1e-5)
    assert task_counts[1] <= 3.2 * task_counts[0]
