"""Locating or downloading a model's files, and parsing its sentence-transformers configuration."""

import glob
import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from lsa_pipeline.encoders.external_data import list_external_data
from lsa_pipeline.errors import InputError, NotFoundError

# Increment when the same files would give other vectors: it invalidates fingerprints and converted models.
REVISION = 3
# The architectures that graph.py builds. Any other model must include an ONNX file.
CONVERTIBLE_TYPES = ("bert", "camembert", "roberta", "xlm-roberta")
SAFETENSORS_FILE, ONNX_FILE = "model.safetensors", "onnx/model.onnx"
WORD_EMBEDDINGS = "word_vectors"  # the input of a converted model, and the name of the table's file
_CONFIG_FILES = [
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
_POOLING_MODES = {
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",
    "cls_token": "cls",
    "max_tokens": "max",
}


@dataclass(frozen=True)
class ModelSpec:
    """The files and settings with which a model is run."""

    directory: Path
    weights_path: Path
    fingerprint: str  # of the files
    legacy_fingerprint: str  # without external data, as release 0.1.0 recorded it
    architecture: dict[str, Any]  # config.json
    pooling: str  # "mean", "cls" or "max"
    pools_prompt: bool
    max_tokens: int
    lowercase: bool
    prompts: dict[str | None, str]  # the prefix of a "query", of a "document", and of any other text (None)


def locate_model(name: str, may_download: bool) -> Path:
    """Return the directory of a model's files. The hub is contacted only for a model that is not cached.

    A hub name may end in `@revision`. The directory of a hub model is named by its commit hash.
    """
    if (path := Path(name).expanduser()).is_dir():
        return path.resolve()
    if not may_download:
        raise NotFoundError(
            f"The encoder {name} is not a directory. Give a model's directory, or its full name on the "
            "Hugging Face hub, as in sentence-transformers/all-MiniLM-L6-v2."
        )
    from huggingface_hub import errors, snapshot_download  # part of the optional extra

    repository, _, revision = name.partition("@")
    download = partial(snapshot_download, repository, revision=revision or None)
    with suppress(errors.LocalEntryNotFoundError):
        directory = Path(download(allow_patterns=_CONFIG_FILES, local_files_only=True))
        if _find_weights(directory) and not _list_missing_data(directory):
            return directory
    try:
        # The weights are downloaded last, so their presence implies a complete download.
        directory = Path(download(allow_patterns=_CONFIG_FILES))
        download = partial(download, revision=directory.name)  # a branch can move between two requests
        for weights_name in _list_supported_weights(directory):
            if not _find_weights(directory):
                download(allow_patterns=weights_name)
        if missing_names := _list_missing_data(directory):
            download(allow_patterns=list(map(glob.escape, missing_names)))
    except InputError:
        raise
    except Exception as error:  # the hub's client propagates its HTTP library's errors
        raise NotFoundError(
            f"The encoder {name} is not a directory and could not be downloaded: {str(error).strip()}"
        ) from error
    return directory


def get_file_versions(directory: Path) -> tuple[tuple[int, int], ...]:
    """Return each file's size and ctime: a cheap substitute for the fingerprint within one process."""
    paths = [directory / name for name in (SAFETENSORS_FILE, *_CONFIG_FILES)]
    paths += sorted((directory / ONNX_FILE).parent.rglob("*"))  # with any external data
    return tuple(
        (status.st_size, status.st_ctime_ns) for status in map(Path.stat, filter(Path.is_file, paths))
    )


def read_model_spec(name: str, directory: Path) -> ModelSpec:
    """Parse the model in `directory`. Raises InputError if it is incomplete or unsupported."""
    architecture = _read_json(directory / "config.json")
    for file_name in ("config.json", "tokenizer.json"):
        if not (directory / file_name).is_file():
            raise InputError(f"The encoder {name} has no {file_name}, in {directory}.")
    if not (weights_path := _find_weights(directory)):
        raise InputError(
            f"The encoder {name} is of type {architecture.get('model_type')!r} and has no "
            f"{' or '.join(_list_supported_weights(directory))}. The types {', '.join(CONVERTIBLE_TYPES)} "
            f"run from {SAFETENSORS_FILE}; export any other to {ONNX_FILE} first."
        )
    if missing_names := _list_missing_data(directory):
        raise InputError(f"The encoder {name} has no {missing_names[0]}, to which {weights_path} refers.")
    for module in _read_json(directory / "modules.json"):
        if (module_type := module["type"].rpartition(".")[2]) not in ("Transformer", "Pooling", "Normalize"):
            raise InputError(f"The encoder {name} has a {module_type} module, which is not supported.")
    sentence_config = _read_json(directory / "sentence_bert_config.json")
    default_max_tokens = min(
        architecture.get("max_position_embeddings", 512) - get_position_offset(architecture),
        _read_json(directory / "tokenizer_config.json").get("model_max_length", 512),
    )
    prompts = _parse_prompts(_read_json(directory / "config_sentence_transformers.json"))
    pooling_config = _read_json(directory / "1_Pooling/config.json")
    hasher = xxhash.xxh3_128(str(REVISION).encode())
    legacy_fingerprint = _hash_files(hasher, [weights_path, *map(directory.joinpath, _CONFIG_FILES)])
    return ModelSpec(
        directory=directory,
        weights_path=weights_path,
        fingerprint=_hash_files(hasher, list_external_data(weights_path)),
        legacy_fingerprint=legacy_fingerprint,
        architecture=architecture,
        pooling=_parse_pooling(name, pooling_config, any(prompts.values())),
        pools_prompt=pooling_config.get("include_prompt", True),
        max_tokens=int(sentence_config.get("max_seq_length") or default_max_tokens),
        lowercase=sentence_config.get("do_lower_case", False),
        prompts=prompts,
    )


def get_position_offset(architecture: dict[str, Any]) -> int:
    """Return the first position id. In RoBERTa and related models, it follows the padding token's id."""
    follows_padding = architecture.get("model_type") in ("camembert", "mpnet", "roberta", "xlm-roberta")
    return architecture.get("pad_token_id", 1) + 1 if follows_padding else 0


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _list_supported_weights(directory: Path) -> list[str]:
    is_convertible = _read_json(directory / "config.json").get("model_type") in CONVERTIBLE_TYPES
    return [SAFETENSORS_FILE, ONNX_FILE] if is_convertible else [ONNX_FILE]


def _find_weights(directory: Path) -> Path | None:
    return next(filter(Path.is_file, map(directory.joinpath, _list_supported_weights(directory))), None)


def _list_missing_data(directory: Path) -> list[str]:
    paths = list_external_data(weights_path) if (weights_path := _find_weights(directory)) else ()
    return [path.relative_to(directory).as_posix() for path in paths if not path.is_file()]


def _parse_prompts(config: dict[str, Any]) -> dict[str | None, str]:
    prompts = config.get("prompts") or {}
    default = prompts.get(config.get("default_prompt_name"), "")
    document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return {None: default, "query": prompts.get("query") or default, "document": document or default}


def _parse_pooling(name: str, config: dict[str, Any], has_prompt: bool) -> str:
    flags = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True]
    modes = [_POOLING_MODES.get(flag, flag) for flag in flags if flag != "include_prompt"]
    mode = str(config.get("pooling_mode") or " and ".join(modes) or "mean")
    if has_prompt and not config.get("include_prompt", True):
        mode += " without the prompt"
    if mode not in _POOLING_MODES.values():
        raise InputError(f"The encoder {name} pools by {mode}; only mean, cls and max are supported.")
    return mode


def _hash_files(hasher: xxhash.xxh3_128, paths: Iterable[Path]) -> str:
    """Add those of `paths` that exist to `hasher`, and return its digest."""
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, xxhash.xxh3_128).digest())
    return hasher.hexdigest()
