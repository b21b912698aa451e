"""What a rebuild reuses, what an update keeps, and what the gates stop."""

import shutil

import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.errors import ConfigError, GateError, StoreError
from lsa_pipeline.pipeline.progress import Progress
from lsa_pipeline.pipeline.stages import compute_svd, count_terms, select_vocabulary
from lsa_pipeline.pipeline.stages.neighbors import incremental
from lsa_pipeline.pipeline.stages.neighbors import stage as neighbors_stage
from lsa_pipeline.store.store import Store
from tests.support.synthetic_corpus import compute_brute_force_table, generate_topical_texts, read_table_rows

MULTIPLE_FILES = {"sources": [{"kind": "doc", "path": "*.csv"}], "dimensions": 12, "shard_size": "30KB"}
TABLE = {"dimensions": 12, "tables": [{"from": "doc", "to": "doc", "top": 5}]}
UPDATE = {"update": True, "never_rebuild": True}


@pytest.fixture
def record_calls(monkeypatch):
    """Wrap a module's function, and return the list that collects the arguments of its calls."""

    def wrap_function(module, name):
        calls, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
        return calls

    return wrap_function


def test_unchanged_input_publishes_nothing_even_when_touched(project):
    project.write_documents(generate_topical_texts(100))
    assert project.run_build().outcome == "published"
    project.write_documents(generate_topical_texts(100))
    assert project.run_build(shard_size="2KB").outcome == "unchanged"
    assert project.run_build(dimensions=7).version == 2
    assert project.run_build({"force": True}, dimensions=7).version == 3


def test_only_changed_shards_are_read_and_the_result_is_that_of_a_fresh_build(
    project, other_project, record_calls
):
    for seed in range(4):
        project.write_documents(generate_topical_texts(200, seed=seed), f"{seed}.csv")
    project.run_build(**MULTIPLE_FILES)
    project.write_documents(generate_topical_texts(190, seed=2), "2.csv")
    read_calls = record_calls(count_terms, "read_shard")
    incremental_space = project.build_and_open(**MULTIPLE_FILES)
    assert len(read_calls) == 1
    for file in project.directory.glob("*.csv"):
        shutil.copy(file, other_project.directory)
    assert np.array_equal(
        incremental_space.vectors("doc"), other_project.build_and_open(**MULTIPLE_FILES).vectors("doc")
    )
    assert len(list(project.directory.glob("space.work/*"))) == len(
        list(other_project.directory.glob("space.work/*"))
    )


def test_interrupted_build_resumes_and_recomputes_a_damaged_cache_file(project, record_calls):
    project.write_documents(generate_topical_texts(200))

    class InterruptingProgress(Progress):
        def start_stage(self, stage):
            if stage == "gates":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.run_build({"progress": InterruptingProgress()}, **TABLE)
    damaged = next(path for path in project.directory.glob("space.work/vocabulary-*/*") if not path.suffix)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"!")
    stage_calls = [
        record_calls(count_terms, "count_shard"),
        record_calls(select_vocabulary, "compute_vocabulary"),
        record_calls(compute_svd, "compute_decomposition"),
        record_calls(neighbors_stage, "compute_exact_table"),
    ]
    assert project.run_build(**TABLE).version == 1
    assert list(map(len, stage_calls)) == [0, 1, 0, 0]


def test_updates_keep_the_basis_and_exact_tables(project, record_calls):
    texts, random = generate_topical_texts(700), np.random.default_rng(0)
    texts |= {f"copy{n}": texts["d0-0"] for n in range(12)}
    tables = [
        {"from": source, "to": target, "top": 5}
        for source, target in [("doc", "doc"), ("note", "doc"), ("doc", "note")]
    ]
    sources = [{"kind": "doc", "path": "docs.csv"}, {"kind": "note", "path": "notes.csv"}]
    settings = {"dimensions": 12, "tables": tables, "sources": sources}
    project.write_documents(texts)
    project.write_documents(generate_topical_texts(40, seed=99), "notes.csv")
    first = project.build_and_open(**settings)
    full_computations = (
        record_calls(incremental, "compute_exact_table"),
        record_calls(neighbors_stage, "compute_exact_table"),
        record_calls(compute_svd, "compute_decomposition"),
    )
    for step in range(1, 7):
        selected_ids = random.choice(list(texts), 24, replace=False)
        texts |= dict(
            zip(
                selected_ids[:6],
                [*generate_topical_texts(5, seed=step + 50).values(), "unheard"],
                strict=True,
            )
        )
        texts = {
            id: text for id, text in texts.items() if id not in selected_ids[6:]
        } | generate_topical_texts(10, seed=step)
        project.write_documents(texts := texts | {f"a-copy{step}": generate_topical_texts(1)["d0-0"]})
        space = project.build_and_open(UPDATE, **settings)
        assert (space.basis_id, space.ids("doc")) == (first.basis_id, list(texts))
        assert np.abs(first.embed(list(texts.values())) - space.vectors("doc")).max() < 1e-5
        for table in tables:
            kinds = table["from"], table["to"]
            assert read_table_rows(space, *kinds) == compute_brute_force_table(space, *kinds, 5)
    assert not any(full_computations)
    assert space.manifest.drift.folded_in_share == pytest.approx(6 * 35 / 700, rel=0.1)
    assert project.run_build(UPDATE, **settings).outcome == "unchanged"
    assert project.build_and_open(**settings).manifest.drift is None


@pytest.mark.parametrize("added", [generate_topical_texts(40, seed=1), {"odd": "novel " * 300}])
def test_update_falls_back_to_a_full_build_past_the_drift_limits(project, added):
    texts = generate_topical_texts(200)
    project.write_documents(texts)
    first = project.build_and_open({"update": True}, **TABLE)
    project.write_documents(texts := texts | generate_topical_texts(2, seed=2))
    assert project.build_and_open({"update": True}, **TABLE).basis_id == first.basis_id
    project.write_documents(texts | added)
    rebuilt = project.build_and_open({"update": True}, **TABLE)
    assert rebuilt.basis_id != first.basis_id
    assert rebuilt.manifest.drift is None


def test_an_update_refuses_settings_that_need_a_new_basis(project):
    project.write_documents(generate_topical_texts(50))
    project.run_build()
    with pytest.raises(ConfigError, match="dimensions changed"):
        project.run_build(UPDATE, dimensions=4)


def test_a_rollback_holds_until_the_input_changes(project):
    for size in 50, 51:
        project.write_documents(generate_topical_texts(size))
        project.run_build()
    Store(project.store).rollback(1)
    assert project.run_build().outcome == "unchanged"
    project.write_documents(generate_topical_texts(52))
    assert project.run_build().version == 4


def shuffle_texts(texts):
    return dict(zip(texts, np.random.default_rng(0).permutation(list(texts.values())), strict=True))


@pytest.mark.parametrize(
    ("texts", "settings", "gate"),
    [
        (generate_topical_texts(100), {}, "size of doc"),
        (generate_topical_texts(300), {"sources": [{"kind": "renamed", "path": "docs.csv"}]}, "size of doc"),
        (shuffle_texts(generate_topical_texts(300)), {}, "neighbours of doc"),
        (
            generate_topical_texts(301),
            {"gates": {"expect": [{"kind": "doc", "id": "d0-0", "near": "d0-1"}]}},
            "d0-1 is near",
        ),
        (
            generate_topical_texts(301),
            {"gates": {"expect": [{"kind": "doc", "id": "d0-0", "near": "typo"}]}},
            "no doc 'typo'",
        ),
    ],
)
def test_a_failed_gate_keeps_the_old_version_unless_overridden(project, texts, settings, gate):
    project.write_documents(generate_topical_texts(300))
    project.run_build(
        dimensions=12, gates={"expect": [{"kind": "doc", "id": "d0-0", "near": "d0-12", "within": 25}]}
    )
    project.write_documents(texts)
    with pytest.raises(GateError, match=f"(?s)Version 1 stays current.*{gate}"):
        project.run_build(dimensions=12, **settings)
    assert open_space(project.store).version == 1
    overridden = project.run_build({"override_gates": True}, dimensions=12, **settings)
    assert overridden.version == 2
    assert not all(result.passed for result in overridden.manifest.gates)


def test_an_svd_that_has_not_converged_is_not_published(project, monkeypatch):
    monkeypatch.setattr("lsa_pipeline.linalg.lanczos.MAX_STEPS", 1)
    project.write_documents(generate_topical_texts(900))
    with pytest.raises(GateError, match="converged SVD"):
        project.run_build(dimensions=20, tolerance=1e-4)


def test_vectors_that_are_not_finite_are_not_published(project, monkeypatch):
    monkeypatch.setattr(
        "lsa_pipeline.pipeline.stages.project_vectors.normalize_projections",
        lambda rows, _: rows * np.float32("nan"),
    )
    project.write_documents(generate_topical_texts(50))
    with pytest.raises(GateError, match="finite vectors"):
        project.run_build(dimensions=5)


@pytest.mark.parametrize("directory", ["vectors", "objects", "keywords"])
def test_unchanged_input_over_a_corrupt_version_fails(project, directory):
    project.write_documents(generate_topical_texts(50))
    project.run_build()
    path = next(project.store.glob(f"builds/*/{directory}/doc/*"))
    path.write_bytes(path.read_bytes()[:100] + b"XXXX" + path.read_bytes()[104:])
    with pytest.raises(StoreError, match="does not match its checksum"):
        project.run_build()
    assert project.run_build({"force": True, "override_gates": True}).version == 2
    assert project.run_build().outcome == "unchanged"


@pytest.mark.parametrize("missing_file", ["manifest.json", "vectors/doc/part-00000.arrow"])
def test_damaged_version_is_replaced_with_force_and_override_gates(project, missing_file):
    project.write_documents(generate_topical_texts(50))
    project.run_build()
    next(project.store.glob(f"builds/*/{missing_file}")).unlink()
    with pytest.raises(StoreError, match="damaged"):
        project.run_build()
    with pytest.raises(GateError, match="comparison with version 1"):
        project.run_build({"force": True})
    assert len(project.build_and_open({"force": True, "override_gates": True}).vectors("doc")) == 50
