"""An update analyzes only new texts, and gives the result of counting all of them."""

import shutil

import numpy as np
import pytest

from lsa_pipeline.api import erase_objects
from lsa_pipeline.store import Store
from lsa_pipeline.text import term_counts
from tests.support.synthetic_corpus import generate_topical_texts

SETTINGS = {"sources": [{"kind": "doc", "path": "*.csv"}], "dimensions": 12, "shard_size": "20KB"}
UPDATE = {"update": True, "never_rebuild": True}


@pytest.fixture
def analyzed_texts(monkeypatch):
    texts, count_terms = [], term_counts.count_terms

    def record_texts(batch, *arguments, **keywords):
        texts.extend(map(str, batch))
        return count_terms(batch, *arguments, **keywords)

    monkeypatch.setattr(term_counts, "count_terms", record_texts)
    return texts


def edit_every_shard(texts, step):
    """Return `texts` with some removed, edited and inserted throughout, and the new texts."""
    edited = {}
    for index, (id, text) in enumerate(texts.items()):
        if index % 50 == step:
            edited |= {id: f"{text} Edited{step}", f"new{step}-{index}": f"Café F-16 x{step}y{index} {text}"}
        elif index % 50 != step + 20:
            edited[id] = text
    return edited, set(edited.values()) - set(texts.values())


def get_checksums(project):
    files = Store(project.store).get_version().manifest.kinds["doc"]
    return [file.checksum for file in (*files.vectors, *files.keywords, *files.objects)]


@pytest.mark.parametrize("phrases", [[], ["café f-16"]])
def test_scattered_updates_analyze_only_new_texts(project, other_project, analyzed_texts, phrases):
    project.write_documents(texts := generate_topical_texts(600))
    project.run_build(**SETTINGS, phrases=phrases)
    shutil.copytree(project.store, other_project.store)
    for step in range(2):
        texts, new_texts = edit_every_shard(texts, step)
        next(project.directory.glob("*.csv")).unlink()
        project.write_documents(texts, f"renamed{step}.csv")
        analyzed_texts.clear()
        project.run_build(UPDATE, **SETTINGS, phrases=phrases)
        # The sample can miss the few texts that move across a shard boundary.
        assert new_texts <= set(analyzed_texts)
        assert len(analyzed_texts) < len(new_texts) + len(texts) / 20

    other_project.write_documents(texts, "renamed1.csv")
    other_project.run_build(UPDATE, **SETTINGS, phrases=phrases)
    assert len(get_checksums(project)) > 3 * 3
    assert get_checksums(project) == get_checksums(other_project)

    actual, expected = (item.build_and_open(**SETTINGS, phrases=phrases) for item in (project, other_project))
    assert actual.basis_id == expected.basis_id
    assert np.array_equal(actual.vectors("doc"), expected.vectors("doc"))


@pytest.mark.parametrize("workers", [None, 1])
def test_composed_objects_with_unchanged_parts_keep_their_vectors(project, workers):
    texts = generate_topical_texts(300)
    ids = list(texts)
    links = [(f"p{person}", ids[part]) for person in range(40) for part in range(person, 300, 40)]
    project.write_csv("links.csv", "id,doc", links)
    person = {"kind": "person", "path": "links.csv", "id": "id", "parts": "doc", "part_id": "doc"}
    settings = SETTINGS | {"sources": [{"kind": "doc", "path": "docs.csv"}, person]}
    project.write_documents(texts)
    first = project.build_and_open(**settings)
    project.write_documents(texts | {ids[0]: texts[ids[1]] + " edited"})
    space = project.build_and_open(UPDATE | {"workers": workers}, **settings)
    is_changed = (space.vectors("person") != first.vectors("person")).any(axis=1)
    assert np.array(space.ids("person"))[is_changed].tolist() == ["p0"]


@pytest.mark.parametrize("pattern", ["count-*/*", "countindex-*/*"])
@pytest.mark.parametrize("damage", ["deleted", "corrupt"])
def test_damaged_cache_files_are_not_reused(project, analyzed_texts, pattern, damage):
    project.write_documents(texts := generate_topical_texts(200))
    first = project.build_and_open(**SETTINGS)
    for path in project.directory.glob(f"space.work/{pattern}"):
        if path.suffix != ".json":
            path.unlink() if damage == "deleted" else path.write_bytes(path.read_bytes()[:-1] + b"!")
    project.write_documents(texts := edit_every_shard(texts, 0)[0])
    analyzed_texts.clear()
    space = project.build_and_open(UPDATE, **SETTINGS)
    assert len(analyzed_texts) == len(texts)
    np.testing.assert_allclose(space.vectors("doc"), first.embed(list(texts.values())), atol=1e-5)


def test_reused_counts_keep_no_term_of_a_removed_or_erased_text(project):
    texts = generate_topical_texts(200)
    project.write_documents({"removed": "zzremovedzz", "erased": "zzerasedzz"} | texts)
    project.run_build(**SETTINGS)
    project.write_documents({"erased": "zzerasedzz"} | texts)
    project.run_build(UPDATE, **SETTINGS)
    cached_bytes = b"".join(path.read_bytes() for path in project.directory.glob("space.work/*/*"))
    assert (b"zzremovedzz" in cached_bytes, b"zzerasedzz" in cached_bytes) == (False, True)

    erase_objects(project.make_config(**SETTINGS), "doc", "erased")
    project.write_documents({"erased": "zzerasedzz"} | edit_every_shard(texts, 0)[0])
    project.run_build(UPDATE, **SETTINGS)
    assert b"zzerasedzz" not in project.read_stored_bytes()
