import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem.factory import open_directory
from lsa_pipeline.filesystem.s3 import S3Directory
from lsa_pipeline.space import ReaderOptions
from lsa_pipeline.store.store import Store
from tests.space import notes_corpus


@pytest.mark.parametrize("compiled", [False, True])
def test_embedding_an_object_text_reproduces_its_vector(store, compiled):
    options = ReaderOptions(
        min_compiled_batch_characters=100, batches_before_compiling=1 if compiled else 10**9
    )
    space = open_space(store, options=options)
    texts = space.objects("note")["text"].to_pylist()
    np.testing.assert_allclose(space.embed(texts), space.vectors("note"), atol=1e-5)
    weighted = space.weighted([f"{text} zebra" for text in texts], unknown=True)
    np.testing.assert_allclose(space.project(weighted), space.vectors("note"), atol=1e-5)
    assert not space.embed(["half a pair \ud800 " * 100, ""]).any()


def test_keyword_comparison_counts_unknown_words(space):
    texts, others = ["turbine", "zebra"], ["piston", "zebras", "turbine"]
    cosine, keyword = space.compare(texts, others), space.compare(texts, others, "keyword")
    np.testing.assert_allclose(keyword, [[0, 0, 1], [0, 1, 0]], atol=1e-6)
    assert cosine[0, 0] == pytest.approx(space.embed("turbine")[0] @ space.embed("piston")[0], abs=1e-6)
    assert not cosine[1].any()
    np.testing.assert_allclose(space.compare(texts, others, "blended"), (cosine + keyword) / 2)


def test_parts_and_records_match_the_full_tables(space):
    assert sorted(space.parts("shelf", "other")["id"].to_pylist()) == sorted(notes_corpus.EDGE_CASES)
    assert len(space.links("shelf")) == len(space.ids("note"))
    assert [space.record("note", id) for id in space.ids("note")] == space.objects("note").to_pylist()


@pytest.mark.parametrize("group", ["vectors", "keywords", "objects", "terms", "term_vectors"])
def test_corrupt_file_fails_only_the_calls_that_read_it(store, tmp_path, group):
    version = Store(copy := shutil.copytree(store, tmp_path / "copy")).get_version()
    manifest = version.manifest
    files = [getattr(manifest.basis, group)] if "term" in group else getattr(manifest.kinds["note"], group)
    notes_corpus.corrupt_file(version, files[0])
    space = open_space(copy)
    assert len(space.similar("shelf", "law 0")) == 10
    for call in space.load, lambda: space.explain(space.search("engine", top=1000), "engine"):
        with pytest.raises(StoreError, match=f"{files[0].path} does not match its checksum"):
            call()


def test_concurrent_first_calls_return_correct_results(space, store):
    def run_queries(space, word):
        return space.explain(space.search(word, where={"grade": {"min": 2}}), word), space.embed(
            word
        ).tolist()

    words, new_space = " ".join(notes_corpus.TOPICS.values()).split(), open_space(store)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_queries, [new_space] * len(words), words)) == [
            run_queries(space, word) for word in words
        ]


def test_s3_files_are_downloaded_once_into_a_private_cache(space, store, s3_bucket, tmp_path, monkeypatch):
    local, remote = open_directory(store), open_directory(f"{s3_bucket}/space")
    for file in local.list_files():
        remote.write(file.name, local.read(file.name))
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path))
    downloads, read = [], S3Directory.read
    monkeypatch.setattr(S3Directory, "read", lambda self, name: downloads.append(name) or read(self, name))

    def count_downloads():
        downloads.clear()
        assert open_space(remote.url).search("jury") == space.search("jury")
        return len(downloads)

    assert count_downloads() > 0
    cached = list((tmp_path / "lsa-pipeline").iterdir())
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*cached, cached[0].parent]} == {0o600, 0o700}
    assert count_downloads() == 0
    cached[0].write_bytes(b"corrupt")
    (stale := cached[0].with_name("old.cached")).touch()
    os.utime(stale, (0, 0))
    assert count_downloads() == 1
    assert not stale.exists()
