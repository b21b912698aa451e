"""The walkthrough, and ranking quality, on O*NET with 9,000 synthetic people.

The held-out descriptions are queries that no constant was tuned on: never tune on them. The other quality
tests use the tuning data, so they detect regressions only and do not measure generalization.
"""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps.synthetic import generate_dataset
from lsa_pipeline.apps.workforce import Workforce
from lsa_pipeline.errors import InputError
from tests.docs.pages import list_blocks
from tests.docs.runner import run_blocks, run_line
from tests.support import workforce_cases as cases


@pytest.fixture(scope="module")
def workforce(workforce_store):
    return Workforce(open_space(workforce_store))


@pytest.fixture
def onet_directory(shared_data):
    return shared_data / "onet" / "db_29_0_excel"


def is_better_than_baselines(metrics_by_method, *metric_names):
    ours = metrics_by_method.pop("ours")
    return all(
        ours[name] > baseline[name] for baseline in metrics_by_method.values() for name in metric_names
    )


def test_walkthrough_commands_run(workforce_store, shared_data, onet_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("onet").symlink_to(onet_directory)
    Path("manuals").symlink_to(shared_data / "manuals")
    first_block, *other_blocks = list_blocks("docs/walkthrough.md")
    synthesize_command, (build_command, _) = first_block.list_commands()
    run_line(*synthesize_command)
    assert build_command == "lsa build workforce/config.yaml"  # the fixture has built identical files
    for path in Path("workforce").glob("*.csv"):
        assert path.read_bytes() == (workforce_store.parent / path.name).read_bytes()
    Path("workforce/space").symlink_to(workforce_store)
    assert len(other_blocks) >= 6
    run_blocks(replace(block, skip_reason=None) for block in other_blocks)


def test_synthetic_space_has_expected_object_counts(workforce):
    manifest = workforce.space.manifest
    counts = {kind: files.count for kind, files in manifest.kinds.items()}
    assert counts.items() >= {"task": 18_796, "occupation": 923, "duty": 2530, "person": 9000}.items()
    assert counts["manual"] >= 10
    assert [source.kept for source in manifest.sources if source.kind == "reading"] == [8600]
    assert workforce.has_record.all()


def test_generate_dataset_rejects_invalid_arguments(onet_directory, tmp_path):
    with pytest.raises(InputError, match="not an empty directory"):
        generate_dataset(onet_directory, onet_directory)
    with pytest.raises(InputError, match=r"has no Task Statements\.xlsx"):
        generate_dataset(tmp_path, tmp_path / "new")
    with pytest.raises(InputError, match="Expected from 1"):
        generate_dataset(onet_directory, tmp_path, person_count=0)


def test_emerging_tasks_rank_their_occupation(workforce, onet_directory):
    assert (
        cases.evaluate_occupation_ranking(workforce, cases.load_emerging_tasks(onet_directory))["ours"]["MRR"]
        >= 0.36
    )


def test_held_out_descriptions_rank_their_occupation(onet_store, shared_data):
    """The space has the occupations' tasks, and neither their titles nor their descriptions."""
    workforce = Workforce(open_space(onet_store))
    ids = set(workforce.space.ids("occupation"))
    path = shared_data / "onet" / "db_30_2_text" / "Occupation Data.txt"
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row[cases.CODE_COLUMN] in ids]
    descriptions = [cases.Case(row["Description"], {row[cases.CODE_COLUMN]}) for row in rows[::3]]
    assert len(descriptions) > 300
    metrics_by_method = cases.evaluate_occupation_ranking(workforce, descriptions)
    assert metrics_by_method["ours"]["MRR"] >= max(0.755, metrics_by_method["BM25"]["MRR"])


def test_plain_roles_find_their_occupation_or_stay_open(workforce, shared_data):
    roles = cases.load_roles(shared_data / "onet" / "roles.tsv", workforce.space.ids("occupation"))
    metrics = cases.evaluate_roles(workforce, roles)
    assert metrics["precision@5"] >= 0.62
    assert metrics["filled without the right people"] <= 0.2 < 0.5 <= metrics["filled"]


def test_long_descriptions_do_not_drift_to_one_occupation(workforce, shared_data):
    with (shared_data / "onet" / "air_force" / "afsc_clean.csv").open(encoding="utf-8", newline="") as file:
        texts = [
            row["description"] for row in csv.DictReader(file) if "Specialty Summary" in row["description"]
        ]
    counts = Counter(hits[0].id for hits in workforce.space.search_many(texts, "occupation", 1))
    assert max(counts.values()) <= 0.1 * len(texts)
    assert counts["25-9021.00"] <= 3  # Farm and Home Management Educators, whose tasks are the most general


def test_resume_matching_beats_keyword_baselines(workforce, onet_directory, shared_data):
    resumes = cases.load_titled_documents(
        onet_directory, shared_data / "people" / "jobresqa_resumes.csv", "resume"
    )
    assert is_better_than_baselines(
        cases.evaluate_occupation_ranking(workforce, resumes), "MRR", "hit@1", "hit@10"
    )


def test_find_beats_keyword_baselines_on_unseen_tasks(workforce_store, build_store, tmp_path):
    for path in workforce_store.parent.glob("*.csv"):
        shutil.copy(path, tmp_path)
    held_out = cases.hold_out_tasks(tmp_path, 1000)
    sources = [
        source | {"path": str(tmp_path / Path(source["path"][0]).name)}
        for source in open_space(workforce_store).manifest.config["sources"]
        if source["kind"] in ("task", "occupation", "person")
    ]
    workforce = Workforce(open_space(build_store(sources=sources)))
    assert not {case.text for case in held_out} & set(workforce.inventory.texts)
    assert is_better_than_baselines(cases.evaluate_person_ranking(workforce, held_out), "precision@10")


def test_downsizing_beats_simple_baselines(workforce):
    cosines = cases.evaluate_downsizing(workforce)
    assert 1 - cosines.pop("ours") < (1 - max(cosines.values())) / 4
