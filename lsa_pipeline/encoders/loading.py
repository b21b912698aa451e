"""Loading an encoder once per process. The libraries of the `encoders` extra are imported on first use."""

import json
import os
import re
import threading
from collections.abc import Hashable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from cachetools import LRUCache
from xxhash import xxh3_128_hexdigest

from lsa_pipeline.encoders.encoder import Encoder
from lsa_pipeline.encoders.model_files import get_file_versions, locate_model, read_model_spec
from lsa_pipeline.encoders.prefixes import select_prefixes
from lsa_pipeline.errors import ConfigError, InputError, LsaError, NotFoundError

INSTALL_HINT = 'run `pip install ".[encoders]"` in a clone of lsa-pipeline'
_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
_load_lock = threading.Lock()
_model_cache: LRUCache[Hashable, Encoder] = LRUCache(4)


def is_extra_installed() -> bool:
    """Return whether the `encoders` extra is installed."""
    return all(map(find_spec, _PACKAGES))


class EncoderRecord(Protocol):
    """What identifies the encoder of stored vectors, such as a manifest's `sentences`."""

    @property
    def model(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def prefixes(self) -> Mapping[str, str]: ...


def is_hub_name(name: str, base_directory: Path = Path()) -> bool:
    """Return whether `name` is `owner/model[@revision]`, and `base_directory` has no subdirectory `owner`."""
    match = re.fullmatch(r"(\w[\w.-]*)/[\w.-]+(@\w[\w.-]*(/\w[\w.-]*)*)?", name)
    return match is not None and not (base_directory / match[1]).is_dir()


def load_encoder(
    name_or_folder: str | os.PathLike[str],
    *,
    threads: int | None = None,
    prefixes: Mapping[str, str] | None = None,
) -> Encoder:
    """Load a sentence encoder, or return the cached one.

    Args:
        name_or_folder: A model's directory, or its `owner/model` name on the Hugging Face hub, from which it
            is downloaded once. `owner/model@revision` selects a commit hash, a tag or a branch.
        threads: The maximum number of threads of one `encode` call; by default the number of cores.
        prefixes: The text to put before each `query` and each `passage`. By default, the prompts in the
            model's files, or else the prefixes that are known for its name. With {}, only the former.

    Returns:
        The encoder.

    Raises:
        ConfigError: The `encoders` extra is not installed.
        NotFoundError: The model is not a directory and cannot be downloaded.
        InputError: The model's files are incomplete, corrupt or unsupported.
    """
    name = os.fspath(name_or_folder)
    with _load_lock:
        encoder = _load_model(name, _locate_directory(name))
    if prefixes := select_prefixes(name, encoder._spec, prefixes):
        encoder = replace(
            encoder, fingerprint=_add_prefixes(encoder.fingerprint, prefixes), prefixes=prefixes
        )
    return encoder.with_threads(threads)


def load_recorded_encoder(record: EncoderRecord, name: str | None = None) -> Encoder:
    """Load an encoder with the revision and the prefixes with which stored vectors were computed.

    Args:
        record: A manifest's `sentences`.
        name: A copy of the model to load instead of `record.model`.

    Returns:
        The encoder. Its fingerprint differs from `record.fingerprint` if the model's files do.

    Raises:
        LsaError: As for `load_encoder`.
    """
    name = name or record.model
    is_pinned = record.revision and name == record.model
    pinned_name = f"{name.partition('@')[0]}@{record.revision}" if is_pinned else name
    try:
        encoder = load_encoder(pinned_name, prefixes=record.prefixes)
    except NotFoundError:
        if pinned_name == name:
            raise
        # A machine without access to the hub may have the same files under another commit.
        encoder = load_encoder(name, prefixes=record.prefixes)
    is_legacy = not record.prefixes and record.fingerprint == encoder._spec.legacy_fingerprint
    return replace(encoder, name=name, fingerprint=record.fingerprint if is_legacy else encoder.fingerprint)


def load_classifier_body(name: str) -> Encoder:
    """Load a sequence classifier without its head, which reads the first token's hidden state."""
    with _load_lock:
        return _load_model(name, _locate_directory(name), pooling="cls")


def compute_encoder_fingerprint(name: str) -> str:
    """Return `load_encoder(name).fingerprint`, downloading the model but not loading it into memory."""
    with _load_lock:
        spec = read_model_spec(name, _locate_directory(name))
    return _add_prefixes(spec.fingerprint, select_prefixes(name, spec, None))


def _add_prefixes(fingerprint: str, prefixes: Mapping[str, str]) -> str:
    return xxh3_128_hexdigest(json.dumps([fingerprint, prefixes]).encode()) if prefixes else fingerprint


def _locate_directory(name: str) -> Path:
    if not is_extra_installed():
        raise ConfigError(f"The encoder {name} needs the `encoders` extra: {INSTALL_HINT}.")
    # Both libraries send telemetry unless these variables are set before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    return locate_model(name, is_hub_name(name))


def _load_model(name: str, directory: Path, pooling: str | None = None) -> Encoder:
    """Return the cached model of `directory`, which all of its names share."""
    revision = None if Path(name).expanduser().is_dir() else directory.name
    key = directory, pooling, get_file_versions(directory)  # a service or worker can outlive a model's files
    if key not in _model_cache:
        _model_cache[key] = _create_encoder(name, directory, pooling)
    return replace(_model_cache[key], name=name, revision=revision)


def _create_encoder(name: str, directory: Path, pooling: str | None) -> Encoder:
    from lsa_pipeline.encoders.conversion import get_onnx_model
    from lsa_pipeline.encoders.runtime import OnnxNetwork
    from lsa_pipeline.encoders.tokenizer import WindowTokenizer

    try:
        spec = read_model_spec(name, directory)
        if pooling:
            spec = replace(spec, pooling=pooling, fingerprint=f"{spec.fingerprint}-{pooling}")
        tokenizer = WindowTokenizer(spec)
        network = OnnxNetwork(
            get_onnx_model(spec, tokenizer), spec.pooling, tokenizer.generate_random_batch(1, 1)
        )
        return Encoder(name, spec.fingerprint, tokenizer, network, spec)
    except LsaError:
        raise
    except Exception as error:  # onnxruntime, tokenizers and safetensors share no narrower base class
        raise InputError(f"The encoder in {directory} cannot be loaded: {error!r}.") from error
