"""A session fixture: 9,000 synthetic people with O*NET's tasks, the manuals and 8,600 background passages."""

import pyarrow.parquet as pq
import pytest

import lsa_pipeline
from lsa_pipeline.apps.synthetic import generate_dataset


@pytest.fixture(scope="session")
def workforce_store(shared_data, tmp_path_factory):
    """Kinds: task, occupation, duty, person, passage, manual. The CSV files are in the parent directory."""
    directory = tmp_path_factory.mktemp("walkthrough")
    background = pq.read_table(shared_data / "general" / "general-00000.parquet", columns=["id", "text"])
    pq.write_table(background.slice(0, 8600), directory / "reading.parquet")
    dataset = generate_dataset(
        shared_data / "onet" / "db_29_0_excel",
        directory / "workforce",
        manuals=shared_data / "manuals" / "*" / "*",
        background=directory / "reading.parquet",
    )
    lsa_pipeline.build_space(dataset.config)
    return directory / "workforce" / "space"
