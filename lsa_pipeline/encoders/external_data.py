"""The files in which an ONNX model keeps tensors outside its own file, as any model over 2 GB must."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from lsa_pipeline.errors import InputError


def list_external_data(model_path: Path) -> tuple[Path, ...]:
    """Return the sorted paths that the model refers to, whether or not they exist.

    Raises InputError if the model cannot be parsed, or refers to a file outside its directory.
    """
    if model_path.suffix != ".onnx":
        return ()
    status = model_path.stat()
    return _read_external_paths(model_path, status.st_size, status.st_ctime_ns)


@lru_cache(8)
def _read_external_paths(model_path: Path, *_file_version: int) -> tuple[Path, ...]:
    import onnx  # part of the optional extra

    try:
        model = onnx.load(model_path, load_external_data=False)
    except Exception as error:  # protobuf's DecodeError has no narrower base class
        raise InputError(f"The encoder in {model_path} cannot be loaded: {error!r}.") from error
    locations = sorted(set(map(PurePosixPath, _iter_locations(model))))
    for location in locations:
        if location.is_absolute() or ".." in location.parts:
            raise InputError(f"{model_path} refers to data outside its directory: {str(location)!r}.")
    return tuple(model_path.parent / location for location in locations)


def _iter_locations(message: Any) -> Iterator[str]:
    """Yield the location of every external tensor: in initializers, attributes, subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in value if descriptor.is_repeated else [value]:
                yield from _iter_locations(child)
