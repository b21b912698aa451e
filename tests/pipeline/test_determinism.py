"""The same input gives the same space, however it is divided into files, shards and workers."""

import re

import numpy as np
import pytest

from lsa_pipeline.pipeline import distributed_matrix
from lsa_pipeline.pipeline.executors import shuffle
from lsa_pipeline.pipeline.stages import compose_objects
from tests.support.synthetic_corpus import (
    compute_brute_force_table,
    compute_cosines,
    generate_topical_texts,
    read_table_rows,
    read_terms,
)

TABLES = [{"from": "doc", "to": "doc", "top": 5}]


@pytest.mark.parametrize(("count", "words"), [(2300, 2200), (2100, 6000)])
def test_shards_and_file_order_change_nothing(project, other_project, monkeypatch, count, words):
    texts = generate_topical_texts(count, words)
    project.write_documents(texts)
    first = project.build_and_open(dimensions=40)
    rows = list(texts.items())[::-1]
    other_project.write_documents(dict(rows[:700]), "b.csv")
    other_project.write_documents(dict(rows[700:]), "a.csv")
    monkeypatch.setattr(shuffle, "MAX_PARTITION_ROWS", 1000)
    monkeypatch.setattr(distributed_matrix, "MAX_PARTITION_ENTRIES", 4000)
    second = other_project.build_and_open(
        dimensions=40, shard_size="20KB", sources=[{"kind": "doc", "path": ["b.csv", "a.csv"]}]
    )
    assert len(second.manifest.kinds["doc"].vectors) > 10
    assert read_terms(project.store) == read_terms(other_project.store)
    assert np.abs(compute_cosines(first) - compute_cosines(second)).max() < 1e-3
    assert first.basis_id == second.basis_id


def test_repeated_build_and_embed_give_the_same_vectors(project, other_project):
    texts = generate_topical_texts(2300, 2200)
    for target in project, other_project:
        target.write_documents(texts)
    first, second = project.build_and_open(dimensions=40), other_project.build_and_open(dimensions=40)
    assert np.array_equal(first.vectors("doc"), second.vectors("doc"))
    assert first.basis_id == second.basis_id
    assert np.abs(first.embed(list(texts.values())) - first.vectors("doc")).max() < 1e-5


def test_worker_processes_give_the_space_that_threads_do(project, other_project, monkeypatch):
    texts = generate_topical_texts(2100, 6000)
    sources = [
        {"kind": "doc", "path": "docs.csv"},
        {"kind": "set", "path": "sets.csv", "id": "id", "parts": "doc", "part_id": "doc"},
    ]
    for target in project, other_project:
        target.write_documents(texts)
        target.write_csv("sets.csv", "id,doc", [(row % 60, id) for row, id in enumerate(texts)])
    settings = {"dimensions": 20, "sources": sources, "tables": TABLES}
    threads = project.build_and_open(**settings)
    monkeypatch.setattr(compose_objects, "MAX_LINKS_PER_BLOCK", 800)
    processes = other_project.build_and_open({"workers": 2}, shard_size="100KB", **settings)
    assert read_terms(project.store) == read_terms(other_project.store)
    assert threads.basis_id == processes.basis_id
    for kind in "doc", "set":
        assert np.abs(compute_cosines(threads, kind) - compute_cosines(processes, kind)).max() < 1e-3
    assert read_table_rows(processes, "doc", "doc") == compute_brute_force_table(processes, "doc", "doc", 5)


def test_an_exam_bank_in_digits_gives_the_space_of_its_clear_text(project, other_project, shared_data):
    files = sorted((shared_data / "exams" / "mmlu").glob("college_[bm][ie]*.csv"))
    # Codes such as F-16 are one term in clear and cannot be told from two words in digits.
    lines = [line for file in files for line in file.read_text().splitlines()]
    clear = [re.sub(r"[^a-z\s,.'-]+", " ", line.lower()) for line in lines]
    clear = [text for text in clear if re.search("[a-z]", text)]
    codes = {}
    project.write_documents(clear)
    other_project.write_documents(
        [
            re.sub("[a-z]+", lambda word: codes.setdefault(word[0], f"{len(codes):05d}"), text)
            for text in clear
        ]
    )
    first, second = (
        target.build_and_open(language="none", dimensions=50, max_terms=900)
        for target in (project, other_project)
    )
    assert first.singular_values == pytest.approx(second.singular_values, rel=1e-5)
    assert np.abs(compute_cosines(first) - compute_cosines(second)).max() < 1e-3


def test_max_terms_keeps_or_drops_tied_terms_together(project):
    project.write_documents(["a1 b1 b2 b3", "a1 a1 b1 b2 b3 c1", "a1 c1 d1", "d2"])
    space = project.build_and_open(max_terms=3)
    assert read_terms(project.store)["term"].to_pylist() == ["a1"]
    assert any("fewer than 3 texts" in notice for notice in space.manifest.notices)


def test_phrases_listed_and_detected(project):
    filler = list(generate_topical_texts(200).values())
    project.write_documents(
        [f"{text}. Hot dogs, {text[:9]} ice cream" for text in filler[:15]] + filler[15:] + ["Sea lion"] * 2
    )
    project.build_and_open(dimensions=5, phrases=["sea lions"], detect_phrases=True)
    terms = read_terms(project.store).to_pylist()
    assert {row["term"]: row["word"] for row in terms if " " in row["term"]} == {
        "hot dog": "hot dogs",
        "ice cream": "ice cream",
        "sea lion": "sea lion",
    }
