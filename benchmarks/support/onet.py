"""Spaces and queries from O*NET 29.0."""

from pathlib import Path

from benchmarks.support.corpora import write_background_passages
from benchmarks.support.harness import reset_directory, time_lsa
from lsa_pipeline.apps.synthetic import generate_dataset
from tests.support.retrieval_data import read_onet_rows


def get_onet_directory(data_directory):
    return data_directory / "onet" / "db_29_0_excel"


def create_occupation_sources(data_directory):
    """Return the sources of a space of tasks, and of occupations composed of them."""
    path = str(get_onet_directory(data_directory) / "Task Statements.xlsx")
    return [
        {"kind": "task", "path": path, "id": "Task ID", "text": "Task"},
        {"kind": "occupation", "path": path, "id": "O*NET-SOC Code", "parts": "task", "part_id": "Task ID"},
    ]


def load_new_task_queries(data_directory):
    """Return (text, {occupation id}) for each emerging task that is new."""
    return [(row[2], {row[0]}) for row in read_onet_rows(data_directory, "Emerging Tasks") if row[3] == "New"]


def generate_people(options, directory, person_count):
    """Empty `directory`, write a synthetic workforce there, and return the path of its configuration."""
    return generate_dataset(
        get_onet_directory(options.data),
        reset_directory(directory),
        person_count=person_count,
        manuals=options.data / "manuals" / "*" / "*",
        background=write_background_passages(options.data, options.scratch),
    ).config


def build_people_store(options, person_count, encoder=None):
    """Return the directory of a store of `person_count` synthetic people, which later runs reuse."""
    directory = options.scratch / f"people-store-{person_count}{'-' + Path(encoder).name if encoder else ''}"
    if not (directory / "space" / "log").exists():
        config_path = Path(generate_people(options, directory, person_count))
        if encoder:
            config_path.write_text(f"{config_path.read_text('utf-8')}encoder: {encoder}\n", "utf-8")
        timing = time_lsa("build", config_path)
        print(f"Build of {person_count:,} people: {timing}")
    return directory / "space"
