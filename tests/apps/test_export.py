import pickle

import numpy as np
import pytest
from sklearn.base import clone

from lsa_pipeline import build_space, open_space
from lsa_pipeline.apps.export import export
from lsa_pipeline.apps.transformer import LsaTransformer
from lsa_pipeline.apps.words import embed_words
from lsa_pipeline.errors import InputError
from tests.support.topic_corpus import create_settings, run_cli_json, write_csv


def get_stored_vectors(space, ids):
    return space.vectors("note")[space.rows("note", ids)]


def test_word2vec_export_round_trips_word_vectors(topic_store, topic_space, tmp_path):
    summary = run_cli_json("export", topic_store, tmp_path / "words.txt", "--format", "word2vec")
    header, *rows = (line.split(" ") for line in (tmp_path / "words.txt").read_text().splitlines())
    assert header == [str(len(rows)), "6"] == [str(summary["rows"]), "6"]
    assert "nurses" in (names := [row[0] for row in rows])
    vectors = np.array([row[1:] for row in rows], np.float32)
    assert vectors == pytest.approx(embed_words(topic_space, names), abs=1e-6)


def test_numpy_and_projector_exports_are_exact(topic_space, tmp_path):
    assert export(topic_space, tmp_path / "notes.npz", "numpy", "note").left_out == 1
    with np.load(tmp_path / "notes.npz") as saved:
        assert np.array_equal(saved["vectors"], get_stored_vectors(topic_space, saved["ids"].tolist()))
    export(topic_space, tmp_path / "projector", "projector", "note")
    header, *rows = (
        line.split("\t") for line in (tmp_path / "projector/metadata.tsv").read_text().splitlines()
    )
    assert header == ["id", "text", "topic"]
    vectors = np.loadtxt(tmp_path / "projector/vectors.tsv", np.float32)
    assert np.array_equal(vectors, get_stored_vectors(topic_space, [row[0] for row in rows]))


def test_whitespace_in_ids_and_texts_corrupts_no_file(build_store, tmp_path):
    rows = [["a b", "oven\tflour\nsugar"], ["a_b", "oven flour"], ["c", "sugar flour"]]
    space = open_space(
        build_store(sources=[{"kind": "note", "path": write_csv(tmp_path / "n.csv", "id text", rows)}])
    )
    with pytest.raises(InputError, match="two ids would become 'a_b'"):
        export(space, tmp_path / "out.txt", "word2vec", "note")
    with pytest.raises(InputError, match="Cannot write"):
        export(space, tmp_path / "absent" / "out.npz", "numpy")
    export(space, tmp_path, "projector", "note")
    assert "a b\toven flour sugar\n" in (tmp_path / "metadata.tsv").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "metadata.tsv",
        "n.csv",
        "vectors.tsv",
        "vectors.tsv.lsa.json",
    ]


def test_fitted_transformer_is_pinned_to_its_version(tmp_path):

    build_space(create_settings(tmp_path), tmp_path / "space")
    fitted = LsaTransformer(tmp_path / "space").fit([])
    before, saved = fitted.transform(["oven"]), pickle.dumps(fitted)
    build_space(create_settings(tmp_path, dimensions=4), tmp_path / "space")
    assert np.array_equal(pickle.loads(saved).transform(["oven"]), before)
    assert len(fitted.get_feature_names_out()) == 6
    assert clone(fitted).fit_transform(["oven"]).shape == (1, 4)
    with pytest.raises(InputError, match="list of texts"):
        fitted.transform("oven")
