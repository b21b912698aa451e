"""Revisions, prefixes, ONNX external data, and TensorFlow's names for weights."""

import json
import os
import shutil
from fnmatch import fnmatch
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file

from lsa_pipeline import build_space, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.encoders import compute_encoder_fingerprint, load_encoder, load_recorded_encoder
from lsa_pipeline.encoders.model_files import locate_model, read_model_spec
from lsa_pipeline.errors import ConfigError, InputError, NotFoundError
from lsa_pipeline.store.manifest import Embeddings
from tests.support.models import download_encoder

TEXTS = ["Weld the steel pipe.", "Bake the bread.", "Weld the bread oven.", "Bake the steel."]
E5_PREFIXES = {"query": "query: ", "passage": "passage: "}
FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40


@pytest.fixture
def write_model(english):
    """Writes an ONNX model that looks up a random vector for each token, in an external data file."""
    tokenizer_path = locate_model(english.name, may_download=True) / "tokenizer.json"

    def write_files(directory, seed=0):
        (directory / "onnx").mkdir(parents=True, exist_ok=True)
        shutil.copy(tokenizer_path, directory)
        (directory / "config.json").write_text('{"model_type": "lookup"}')
        table = np.random.default_rng(seed).standard_normal((30522, 16), np.float32)
        graph = helper.make_graph(
            [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
            "lookup",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
            [helper.make_tensor_value_info("states", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(table, "table")],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        (directory / "onnx/table[0].bin").unlink(missing_ok=True)
        onnx.save(model, directory / "onnx/model.onnx", save_as_external_data=True, location="table[0].bin")
        return directory

    return write_files


class FakeHub:
    """A repository with two commits, downloaded as the hub client does: as symbolic links to blobs."""

    def __init__(self, directory):
        self.directory, self.head = directory, FIRST_COMMIT

    def download_snapshot(self, repository, *, revision, allow_patterns, local_files_only=False):
        commit = {None: self.head, "v1": FIRST_COMMIT}.get(revision, revision)
        source, snapshot = self.directory / commit, self.directory / "cache/snapshots" / commit
        if not (snapshot if local_files_only else source).exists():
            raise LocalEntryNotFoundError(f"{repository} has no revision {revision}")
        patterns = [allow_patterns] if isinstance(allow_patterns, str) else allow_patterns
        for file in () if local_files_only else filter(Path.is_file, source.rglob("*")):
            link = snapshot / (name := file.relative_to(source).as_posix())
            if any(fnmatch(name, pattern) for pattern in patterns) and not link.exists():
                blob = self.directory / "cache/blobs" / os.urandom(8).hex()
                for path in link, blob:
                    path.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(shutil.copy(file, blob))
        return str(snapshot)


@pytest.fixture
def hub(write_model, tmp_path, monkeypatch):
    hub = FakeHub(tmp_path / "hub")
    for seed, commit in enumerate([FIRST_COMMIT, SECOND_COMMIT]):
        write_model(hub.directory / commit, seed)
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.download_snapshot)
    return hub


def build_with_encoder(directory, encoder, **settings):
    (directory / "docs.csv").write_text("id,text\n" + "".join(f"d{i},{t}\n" for i, t in enumerate(TEXTS)))
    sources = [{"kind": "doc", "path": str(directory / "docs.csv")}]
    config = {"store": str(directory / "space"), "sources": sources, "encoder": str(encoder)}
    return build_space(config | settings)


def test_version_keeps_its_revision_after_the_default_branch_moves(hub, tmp_path):
    summary = build_with_encoder(tmp_path, "owner/model")
    assert summary.manifest.sentences.revision == FIRST_COMMIT
    hub.head = SECOND_COMMIT
    shutil.rmtree(hub.directory / "cache")  # as on a new machine
    space = open_space(summary.store)
    np.testing.assert_allclose(space.encode(TEXTS), space.sentence_vectors("doc"), atol=1e-6)
    assert build_with_encoder(tmp_path, "owner/model").manifest.sentences.revision == SECOND_COMMIT
    assert build_with_encoder(tmp_path, "owner/model@v1").manifest.sentences.revision == FIRST_COMMIT
    with pytest.raises(NotFoundError, match="no revision v9"):
        build_with_encoder(tmp_path, "owner/model@v9")


def test_unavailable_revision_is_replaced_by_the_cached_model(hub):
    encoder = load_encoder("owner/model")
    record = Embeddings("owner/model", encoder.fingerprint, 16, 0, {}, revision="c" * 40)
    assert load_recorded_encoder(record).fingerprint == encoder.fingerprint


def test_interrupted_download_of_external_data_is_completed(hub):
    expected = load_encoder("owner/model").encode(TEXTS)
    (hub.directory / "cache/snapshots" / FIRST_COMMIT / "onnx/table[0].bin").unlink()
    assert np.array_equal(load_encoder("owner/model").encode(TEXTS), expected)


def test_real_hub_model_loads_by_its_commit_hash(english):
    pinned = download_encoder(f"{english.name}@{english.revision}")
    assert (len(pinned.revision), pinned.fingerprint) == (40, english.fingerprint)


def test_external_data_is_fingerprinted_and_required(write_model, tmp_path):
    first = load_encoder(directory := write_model(tmp_path / "model"))
    first_vectors = first.encode(TEXTS)
    assert first.revision is None
    second = load_encoder(write_model(directory, seed=1))
    assert second.fingerprint != first.fingerprint
    assert not np.allclose(second.encode(TEXTS), first_vectors)
    legacy_fingerprint = read_model_spec("model", directory).legacy_fingerprint
    record = Embeddings(str(directory), legacy_fingerprint, 16, 0, {})
    assert load_recorded_encoder(record).fingerprint == legacy_fingerprint != second.fingerprint
    (directory / "onnx/table[0].bin").unlink()
    with pytest.raises(InputError, match=r"has no onnx/table\[0\].bin"):
        load_encoder(directory)


def test_external_data_outside_the_model_directory_is_rejected(write_model, tmp_path):
    path = write_model(tmp_path / "model") / "onnx/model.onnx"
    path.write_bytes(path.read_bytes().replace(b"table[0].bin", b"../../ab.bin"))
    with pytest.raises(InputError, match="outside its directory"):
        load_encoder(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "model_card", "expected"),
    [
        ("e5-small-v2", "", E5_PREFIXES),
        ("multilingual-e5-large", "", E5_PREFIXES),
        ("copy", "---\nmodel-index:\n- name: e5-base-v2\n", E5_PREFIXES),
        ("multilingual-e5-large-instruct", "", {}),
        ("e5-small/tuned5-small", "Better than e5-small.", {}),
    ],
)
def test_prefixes_are_known_by_the_model_name(write_model, tmp_path, name, model_card, expected):
    (write_model(tmp_path / name) / "README.md").write_text(model_card)
    encoder, unprefixed = load_encoder(tmp_path / name), load_encoder(tmp_path / name, prefixes={})
    assert encoder.prefixes == expected
    assert encoder.fingerprint == compute_encoder_fingerprint(str(tmp_path / name))
    for role, key in ("query", "query"), ("document", "passage"), (None, "query"):
        prefixed_text = expected.get(key, "") + "weld"
        assert np.array_equal(encoder.encode(["weld"], role=role), unprefixed.encode([prefixed_text]))


def test_version_built_without_prefixes_is_read_and_erased_without_them(write_model, tmp_path, monkeypatch):
    directory = write_model(tmp_path / "e5-small-v2")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("lsa_pipeline.encoders.prefixes._KNOWN_PREFIXES", {})
        summary = build_with_encoder(tmp_path, directory)
    legacy_fields = json.loads(msgspec.json.encode(summary.manifest.sentences))
    del legacy_fields["revision"], legacy_fields["prefixes"]
    assert msgspec.convert(legacy_fields, Embeddings) == summary.manifest.sentences
    unprefixed = load_encoder(directory, prefixes={})
    erase_objects(summary.manifest.config, "doc", ["d3"])
    space = open_space(summary.store)
    np.testing.assert_allclose(space.encode(TEXTS), unprefixed.encode(TEXTS), atol=1e-6)
    np.testing.assert_allclose(space.sentence_vectors("doc"), unprefixed.encode(TEXTS[:3]), atol=1e-6)

    assert build_with_encoder(tmp_path, directory).manifest.sentences.prefixes == E5_PREFIXES
    expected = unprefixed.encode([f"passage: {text}" for text in TEXTS[:3]])
    np.testing.assert_allclose(open_space(summary.store).sentence_vectors("doc"), expected, atol=1e-6)


def test_configured_prefixes_reach_the_build_and_the_reader(write_model, tmp_path):
    directory = write_model(tmp_path / "model")
    build_with_encoder(tmp_path, directory)
    summary = build_with_encoder(tmp_path, directory, encoder_prefixes={"query": "ask", "passage": "text:"})
    assert summary.manifest.sentences.prefixes == {"query": "ask ", "passage": "text: "}
    space, expected = open_space(summary.store), load_encoder(directory).encode([f"text: {TEXTS[0]}"])
    np.testing.assert_allclose(space.sentence_vectors("doc")[:1], expected, atol=1e-6)
    assert space.search("weld")
    with pytest.raises(InputError, match="leaves no room"):
        build_with_encoder(tmp_path, directory, encoder_prefixes={"passage": "word " * 600})
    with pytest.raises(ConfigError, match="needs `encoder`"):
        build_with_encoder(tmp_path, "none", encoder_prefixes={"query": "ask"})


def test_weights_named_gamma_and_beta_give_the_same_vectors(english, model_copy, tmp_path, monkeypatch):
    monkeypatch.setattr("lsa_pipeline.encoders.conversion.cached_assets_path", lambda *_: tmp_path)
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(model_copy / "model.safetensors").items()
    }
    (model_copy / "model.safetensors").unlink()
    save_file(tensors, model_copy / "model.safetensors")
    assert np.vecdot(load_encoder(model_copy).encode(TEXTS), english.encode(TEXTS)).min() > 0.995
