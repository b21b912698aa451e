"""The documented examples must return correct results, not only succeed."""

import duckdb
import numpy as np
import pytest

from lsa_pipeline import open_space
from tests.docs.pages import list_blocks
from tests.docs.runner import run_blocks, run_line

pytestmark = pytest.mark.usefixtures("built_example")


def test_exported_vectors_give_the_same_ranking_as_the_reader():
    namespace = run_blocks(list_blocks("docs/export.md"))
    hits = open_space("spaces/example").search("worn brakes and tires", "task", 5, ranking="cosine")
    assert (
        [row[0] for row in namespace["duckdb_rows"]] == namespace["nearest_ids"] == [hit.id for hit in hits]
    )
    assert namespace["predicted"].tolist() == ["medical"]


def test_duckdb_and_polars_examples_read_the_current_version():
    run_line("lsa build examples/manual --store spaces/example --override-gates")
    run_line("lsa rollback spaces/example 1")
    run_line("lsa tag spaces/example last-entry")
    space = open_space("spaces/example")

    (sql,) = list_blocks("docs/store-format.md", "sql")
    table = space.table("task", "passage").to_pylist()
    rows = duckdb.connect().sql(sql.code).fetchall()
    assert [row[:3] for row in rows] == sorted((row["source"], row["rank"], row["target"]) for row in table)
    namespace = run_blocks(list_blocks("docs/store-format.md"))
    assert namespace["tasks"]["id"].to_list() == space.ids("task")
    np.testing.assert_array_equal(namespace["vectors"], space.vectors("task"))


def test_example_roles_are_all_filled():
    output = run_line("lsa people staff spaces/example examples/roles.csv")
    assert output.count("posts filled") == 3
    assert "unfilled" not in output
