"""A small seeded corpus that exercises every stage, and an assertion that two spaces are equivalent."""

import random

import numpy as np
import yaml

from lsa_pipeline import build_space, open_space
from lsa_pipeline.filesystem import open_directory
from lsa_pipeline.store import Store

DOCUMENT_COUNT = 400
SOURCE = {"kind": "doc", "id": "id", "text": "text", "group_by": {"topic": "topic"}}


def write_input(root, extra_document_count=0):
    """Write `DOCUMENT_COUNT + extra_document_count` documents to docs.csv in `root`."""
    lines = ["id,topic,text"]
    for index in range(DOCUMENT_COUNT + extra_document_count):
        generator, topic = random.Random(index), index % 8
        words = [f"t{topic}w{generator.randrange(40)}" for _ in range(15)] + [f"any{generator.randrange(60)}"]
        lines.append(f"d{index},topic{topic},{' '.join(words)}")
    open_directory(root).write("docs.csv", "\n".join(lines).encode())


def write_project(directory, root=None, extra_document_count=0, **settings):
    """Write a configuration in `directory`, with its input and store in `root` (default: `directory`)."""
    root = root or directory
    write_input(root, extra_document_count)
    config = {
        "store": f"{root}/space",
        "dimensions": 8,
        "shard_size": 12_000,
        "sources": [SOURCE | {"path": f"{root}/docs.csv"}],
        "tables": [{"from": "doc", "to": "doc", "top": 5}],
    }
    open_directory(directory).write("space.yaml", yaml.safe_dump(config | settings).encode())
    return directory / "space.yaml"


def build_reference_space(directory, extra_document_count=0, **settings):
    """Build and open the expected space: a full build on threads, without faults."""
    config_path = write_project(directory, extra_document_count=extra_document_count, **settings)
    return open_space(build_space(config_path).store)


def assert_same_space(store, expected):
    assert Store(store).get_version().verify_files() == []
    space = open_space(store)
    assert space.terms["term"].equals(expected.terms["term"])
    np.testing.assert_allclose(space.singular_values, expected.singular_values, rtol=1e-4)
    assert space.kinds == expected.kinds
    for kind in expected.kinds:
        assert space.ids(kind) == expected.ids(kind)
        vectors, expected_vectors = space.vectors(kind), expected.vectors(kind)
        np.testing.assert_allclose(vectors @ vectors.T, expected_vectors @ expected_vectors.T, atol=1e-4)
    table, expected_table = space.table("doc", "doc"), expected.table("doc", "doc")
    assert table["source"].equals(expected_table["source"])
    np.testing.assert_allclose(table["score"], expected_table["score"], atol=1e-4)
