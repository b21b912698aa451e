"""The thread executor starts its calls in order."""

import gzip

from lsa_pipeline.pipeline.executors.thread_pool import ThreadExecutor
from lsa_pipeline.sources import input_files
from lsa_pipeline.sources.tabular import record_splitting


def test_calls_start_in_order():
    started, calls = [], [(index,) for index in range(25)]
    results = ThreadExecutor(1).run_tasks(lambda index: started.append(index) or -index, calls)
    assert results == [-index for index in range(25)]
    assert started == list(range(25))


def test_a_non_seekable_file_is_not_decoded_again_for_each_shard(project, monkeypatch):
    rows = "".join(f"{index},w{index % 50} w{index % 7} w{index % 11}\n" for index in range(4000))
    (project.directory / "docs.csv.gz").write_bytes(gzip.compress(f"id,text\n{rows}".encode()))
    decoder_calls, decode = [], input_files.iter_utf8_blocks
    monkeypatch.setattr(
        record_splitting,
        "iter_utf8_blocks",
        lambda *arguments: decoder_calls.append(arguments) or decode(*arguments),
    )
    source = {"kind": "doc", "path": "docs.csv.gz", "id": "id", "text": "text"}
    space = project.build_and_open(sources=[source], shard_size=1000, dimensions=5)
    assert len(space.manifest.kinds["doc"].vectors) > 50
    assert 0 < len(decoder_calls) < 20
