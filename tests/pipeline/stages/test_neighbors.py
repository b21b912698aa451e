"""Neighbor tables, against a brute-force search."""

import re

import numpy as np
import pytest

from lsa_pipeline.api import BuildOptions
from lsa_pipeline.config import NeighborTableConfig
from lsa_pipeline.linalg.top_k import all_pairs
from lsa_pipeline.pipeline.estimation import estimate_build
from lsa_pipeline.pipeline.stages.neighbors import cost, stage, vector_partitions
from tests.support.synthetic_corpus import compute_brute_force_table, generate_topical_texts, read_table_rows

pytestmark = pytest.mark.kernels

SOURCES = [{"kind": "doc", "path": "docs.csv"}, {"kind": "note", "path": "notes.csv"}]


@pytest.mark.parametrize(("tile_size", "partition_rows"), [(768, 32_768), (96, 300)])
@pytest.mark.parametrize("top", [1, 20, 70])
def test_tables_equal_brute_force_with_ties_by_id(project, monkeypatch, tile_size, partition_rows, top):
    monkeypatch.setattr(all_pairs, "TILE_SIZE", tile_size)
    monkeypatch.setattr(vector_partitions, "MAX_PARTITION_ROWS", partition_rows)
    texts = generate_topical_texts(1100)
    copies = {f"{'zaé'[n % 3]}{n}": text for n, text in enumerate(list(texts.values())[:4] * 40)}
    documents = list((texts | copies | {f"unknown{n}": f"unheard{n}" for n in range(30)}).items())
    project.write_documents(dict(documents[n] for n in np.random.default_rng(0).permutation(len(documents))))
    project.write_documents(generate_topical_texts(50), "notes.csv")
    pairs = [(source, target) for source in ("doc", "note") for target in ("doc", "note")]
    tables = [{"from": source, "to": target, "top": top} for source, target in pairs]
    space = project.build_and_open(dimensions=13, sources=SOURCES, tables=tables)
    for source, target in pairs:
        rows = read_table_rows(space, source, target)
        assert rows == compute_brute_force_table(space, source, target, top)
        hits = space.similar(source, "d0-1", target, top)
        assert [(hit.id, hit.score) for hit in hits] == [(row[1], row[3]) for row in rows if row[0] == "d0-1"]


def test_plan_and_build_advise_an_approximate_table_only_for_a_slow_exact_one(project, monkeypatch, caplog):
    table = NeighborTableConfig(**{"from": "doc", "to": "doc"})
    assert re.fullmatch(
        r"The exact table from doc to doc takes about \d+ hours\. With .* about \d+ minutes\.",
        cost.estimate_table_cost(table, 10**7, 10**7, 300, 1.5e11).format_notice(),
    )
    assert not cost.estimate_table_cost(table, 50_000, 50_000, 300, 1.5e11).format_notice()
    assert not cost.estimate_table_cost(
        table.model_copy(update={"target": "job"}), 10**8, 900, 300, 1.5e11
    ).format_notice()

    for name in "SLOW_SECONDS", "_ROW_COST", "_APPROXIMATE_SOURCE_COST", "_APPROXIMATE_TARGET_COST":
        monkeypatch.setattr(cost, name, 1e-9)
    monkeypatch.setattr(stage, "MIN_ESTIMATED_PAIRS", 0)
    project.write_documents(generate_topical_texts(300))
    for is_approximate in False, True:
        settings = {"tables": [{"from": "doc", "to": "doc", "approximate": is_approximate}]}
        caplog.clear()
        project.run_build(**settings)
        notices = estimate_build(project.make_config(**settings), BuildOptions()).notices
        assert ["`approximate: true`" in text for text in (caplog.text, str(notices))] == [
            not is_approximate
        ] * 2
