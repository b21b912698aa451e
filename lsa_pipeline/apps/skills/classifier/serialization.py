"""The classifier file: a NumPy archive of float arrays and JSON settings. Loading it executes no code."""

import os
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, ZipFile

import msgspec
import numpy as np

from lsa_pipeline.apps.skills.classifier.base import Classifier
from lsa_pipeline.apps.skills.classifier.mlp import restore_mlp
from lsa_pipeline.encoders import Encoder
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.output_files import translate_write_errors

FORMAT_VERSION = 1
MAX_UNCOMPRESSED_BYTES = 200_000_000  # three times the size of the largest BiLSTM


class _StoredSettings(msgspec.Struct):
    format: Literal[1]
    model: Literal["light", "bilstm"]
    is_multilingual: bool = msgspec.field(name="foreign")
    vocabulary: list[str] = []
    encoder: str = ""
    fingerprint: str = ""  # the encoder's


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Raise InputError if `path` is a non-empty file that is not a classifier.

    Otherwise `lsa skills train *.csv` would overwrite the second table.
    """
    if os.path.isfile(path) and os.path.getsize(path):
        with suppress(OSError, BadZipFile), ZipFile(path) as archive:
            if "settings.npy" in archive.namelist():
                return
        raise InputError(f"The classifier would replace {path}, which is not one. Give it another name.")


def save_classifier(classifier: Classifier, path: str | os.PathLike[str]) -> None:
    """Write a classifier to a file.

    Args:
        classifier: A trained classifier.
        path: The file to create or overwrite. No extension is added.

    Raises:
        LsaError: If the file cannot be written.
    """
    settings = msgspec.json.encode(
        {"format": FORMAT_VERSION, "foreign": classifier.is_multilingual, **classifier.settings}
    )
    np.savez(
        buffer := BytesIO(),
        settings=np.frombuffer(settings, np.uint8),
        allow_pickle=False,
        **classifier.arrays,
    )
    with translate_write_errors(path):
        Path(path).write_bytes(buffer.getbuffer())


def load_classifier(path: str | os.PathLike[str], encoder: Encoder | str | None = None) -> Classifier:
    """Read a classifier that `save_classifier` wrote.

    Args:
        path: The classifier's file.
        encoder: The extractor's encoder. A "light" classifier uses it if it has the fingerprint of the
            encoder used in training, and loads that encoder otherwise.

    Returns:
        The classifier.

    Raises:
        InputError: If the file is missing, damaged or not a classifier, or its encoder has changed.
        ConfigError: If the extra that the model requires is not installed.
    """
    try:
        arrays = _read_arrays(path)
        settings = msgspec.json.decode(arrays.pop("settings").tobytes(), type=_StoredSettings)
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("its weights are not all finite float32 values")
        if settings.model == "light":
            return restore_mlp(
                settings.encoder, settings.fingerprint, settings.is_multilingual, arrays, encoder
            )
        from lsa_pipeline.apps.skills.classifier.bilstm import restore_bilstm  # needs an optional extra

        return restore_bilstm(settings.vocabulary, settings.is_multilingual, arrays)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (BadZipFile, KeyError, ValueError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a classifier that `lsa skills train` wrote ({error})."
        ) from error


def _read_arrays(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    with ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNCOMPRESSED_BYTES:
            raise ValueError(
                f"it has {size:,} uncompressed bytes, and the limit is {MAX_UNCOMPRESSED_BYTES:,}"
            )
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(
                BytesIO(archive.read(name)), allow_pickle=False
            )
            for name in archive.namelist()
        }
