"""Builds of the real data sets."""

from collections import defaultdict

import numpy as np
from python_calamine import CalamineWorkbook

from lsa_pipeline import open_space


def test_neighbors_of_occupations_match_onet_related_occupations(onet_store, shared_data):
    workbook = CalamineWorkbook.from_path(shared_data / "onet" / "db_29_0_excel" / "Related Occupations.xlsx")
    related = defaultdict(set)
    for row in workbook.get_sheet_by_name(workbook.sheet_names[0], load_merged_cells=False).to_python()[1:]:
        related[row[0]].add(row[2])
    pairs = [
        pair
        for pair in open_space(onet_store).table("occupation", "occupation").to_pylist()
        if pair["rank"] <= 10
    ]
    assert len(pairs) == 9230
    assert np.mean([pair["target"] in related[pair["source"]] for pair in pairs]) >= 0.69


def test_general_corpus_has_exact_tables_and_reproducible_embeddings(general_store):
    space = open_space(general_store)
    vectors, table = space.vectors("passage"), space.table("passage", "passage")
    rows = np.arange(0, 47_838, 97)
    scores = vectors[rows].astype(np.float64) @ vectors.T
    scores[np.arange(len(rows)), rows] = -1
    best = np.argsort(-scores.astype(np.float32), axis=1)[:, :20]
    assert np.array_equal(
        table["score"].to_numpy().reshape(-1, 20)[rows],
        np.take_along_axis(scores, best, 1).astype(np.float32),
    )
    assert table["target"].take(rows * 20).to_pylist() == np.array(space.ids("passage"))[best[:, 0]].tolist()
    assert (
        np.abs(space.embed(space.objects("passage")["text"].take(rows).to_pylist()) - vectors[rows]).max()
        < 1e-5
    )


def test_every_kind_of_real_source_goes_into_one_space(shared_data, build_store):
    exams = {"columns": ["question", "A", "B", "C", "D", "key"], "text": "question", "answer": "key"}
    sources = [
        {
            "kind": "task",
            "path": f"{shared_data}/onet/db_30_2_text/Task Statements.txt",
            "id": "Task ID",
            "text": "Task",
        },
        {"kind": "passage", "path": f"{shared_data}/manuals/markdown", "group_by": {"manual": "$file"}},
        {"kind": "item", "path": f"{shared_data}/exams/mmlu/*.csv", "group_by": {"test": "$file"}, **exams},
        {"kind": "reading", "path": f"{shared_data}/general/general-00000.parquet", "background": True},
    ]
    space = open_space(build_store(sources=sources, dimensions=100))
    counts = {kind: len(space.ids(kind)) for kind in ("task", "manual", "item", "test")}
    assert counts == {"task": 18_796, "manual": 6, "item": 14_042, "test": 57}
    assert space.similar("test", "college_biology_test", top=1)[0].id == "high_school_biology_test"
