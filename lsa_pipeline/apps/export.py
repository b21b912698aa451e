"""Export of a space's vectors to the formats of other tools."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lsa_pipeline.apps.words import scale_word_vectors
from lsa_pipeline.errors import InputError, suggest_name
from lsa_pipeline.reporting.output_files import translate_write_errors
from lsa_pipeline.space import Space
from lsa_pipeline.utils.arrow import to_vector_column

type _Metadata = dict[str, str | int | bool]
type _WrittenFiles = tuple[list[Path], Path | None]  # the data files, and the metadata file

_METADATA_SUFFIX = ".lsa.json"
_BATCH_ROWS = 4096
_MAX_CELL_CHARACTERS = 300  # the Embedding Projector displays no more
_WHITESPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f]+")


@dataclass(frozen=True)
class ExportResult:
    """The result of `export`.

    Attributes:
        version: The space's version number.
        basis_id: The space's `basis_id`.
        rows: The number of exported vectors.
        dimensions: Their number of dimensions.
        left_out: The number of zero vectors, which are not exported.
        files: The paths of the written data files.
        frame_id: The space's `frame_id`.
        aligned: Whether the vectors are in that frame, as opposed to the basis.
        metadata_file: The JSON file that describes a text format's files. The other formats need none.
    """

    version: int
    basis_id: str
    rows: int
    dimensions: int
    left_out: int
    files: list[str]
    frame_id: str | None
    aligned: bool
    metadata_file: str | None


def export(
    space: Space, path: str | os.PathLike[str], format: str, kind: str | None = None, *, aligned: bool = False
) -> ExportResult:
    """Write the unit vectors of objects or of words, with their version, basis and frame.

    Each file is written atomically.

    Args:
        space: The space.
        path: The output file; for "projector", the output directory.
        format: "word2vec", "numpy", "parquet" or "projector".
        kind: The kind to export. The default is the vocabulary's word vectors.
        aligned: Write the vectors in the store's reference frame, where they are comparable across versions.

    Returns:
        A summary of what was written.

    Raises:
        InputError: `format` is unknown or cannot represent the data, or `path` cannot be written.
        NotFoundError: `kind` is unknown.
    """
    if format not in _WRITERS:
        raise InputError(f"Unknown format {format!r}. {suggest_name(format, _WRITERS)}")
    if kind is None:
        table = space.terms.select(["word", "term", "documents"]).rename_columns({"word": "id"})
        vectors = scale_word_vectors(space, space.term_vectors)
    else:
        table, vectors = space.objects(kind), space.vectors(kind)
    is_nonzero = np.asarray(vectors.any(axis=1))
    if not is_nonzero.all():
        table, vectors = table.filter(is_nonzero), vectors[is_nonzero]
    if aligned:
        vectors = space.align(vectors)
    metadata: _Metadata = {
        "version": space.version,
        "basis_id": space.basis_id,
        "frame_id": space.frame_id or "",
        "aligned": aligned,
        "kind": kind or "",
    }
    with translate_write_errors(path):
        files, metadata_path = _WRITERS[format](Path(path), table, vectors, metadata)
    zero_count = len(is_nonzero) - len(vectors)
    return ExportResult(
        space.version,
        space.basis_id,
        len(vectors),
        vectors.shape[1],
        zero_count,
        list(map(str, files)),
        space.frame_id,
        aligned,
        str(metadata_path) if metadata_path else None,
    )


@contextmanager
def _create_staged_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` on success."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as staging_directory:
        yield (staged_path := Path(staging_directory) / path.name)
        staged_path.replace(path)


def _write_lines(path: Path, lines: Iterable[str]) -> Path:
    with (
        _create_staged_path(path) as staged_path,
        staged_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.writelines(f"{line}\n" for line in lines)
    return path


@contextmanager
def _describe_text_files(path: Path, metadata: _Metadata) -> Iterator[None]:
    """Write `metadata` to `path` after the block. An interrupted export leaves no stale description."""
    path.unlink(missing_ok=True)
    yield
    _write_lines(path, [msgspec.json.encode(metadata).decode()])


def _format_vectors(vectors: np.ndarray, separator: str) -> Iterator[str]:
    """Yield a line for each vector, with the shortest decimals that round-trip to each float32."""
    for start in range(0, len(vectors), _BATCH_ROWS):
        rows = to_vector_column(vectors[start : start + _BATCH_ROWS]).cast(pa.list_(pa.string()))
        yield from pc.binary_join(rows, separator).to_pylist()


def _write_word2vec(path: Path, table: pa.Table, vectors: np.ndarray, metadata: _Metadata) -> _WrittenFiles:
    names = [_WHITESPACE_OR_CONTROL.sub("_", id) for id in table["id"].to_pylist()]
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        raise InputError(
            f"word2vec allows no spaces, so two ids would become {duplicate!r}. Use another format."
        )
    lines = map(" ".join, zip(names, _format_vectors(vectors, " "), strict=True))
    with _describe_text_files(metadata_path := Path(f"{path}{_METADATA_SUFFIX}"), metadata):
        _write_lines(path, chain([f"{len(vectors)} {vectors.shape[1]}"], lines))
    return [path], metadata_path


def _write_numpy(path: Path, table: pa.Table, vectors: np.ndarray, metadata: _Metadata) -> _WrittenFiles:
    with _create_staged_path(path) as staged_path, staged_path.open("wb") as file:
        np.savez(
            file, ids=np.array(table["id"].to_pylist(), str), vectors=vectors, allow_pickle=False, **metadata
        )
    return [path], None


def _write_parquet(path: Path, table: pa.Table, vectors: np.ndarray, metadata: _Metadata) -> _WrittenFiles:
    if "vector" in table.column_names:
        raise InputError("The kept column 'vector' conflicts with the column of vectors. Use another format.")
    table = table.append_column("vector", to_vector_column(vectors)).replace_schema_metadata(
        {
            key: value if isinstance(value, str) else msgspec.json.encode(value)
            for key, value in metadata.items()
        }
    )
    with _create_staged_path(path) as staged_path:
        pq.write_table(table, staged_path)
    return [path], None


def _write_projector(
    directory: Path, table: pa.Table, vectors: np.ndarray, metadata: _Metadata
) -> _WrittenFiles:
    def format_cell(cell: object) -> str:
        # The Embedding Projector supports no quoting, and skips blank lines.
        return "" if cell is None else _WHITESPACE_OR_CONTROL.sub(" ", str(cell)[:_MAX_CELL_CHARACTERS])

    directory.mkdir(exist_ok=True)
    rows = [table.column_names, *zip(*table.to_pydict().values(), strict=True)]
    with _describe_text_files(metadata_path := directory / f"vectors.tsv{_METADATA_SUFFIX}", metadata):
        files = [
            _write_lines(directory / "vectors.tsv", _format_vectors(vectors, "\t")),
            _write_lines(directory / "metadata.tsv", ("\t".join(map(format_cell, row)) for row in rows)),
        ]
    return files, metadata_path


_WRITERS: dict[str, Callable[[Path, pa.Table, np.ndarray, _Metadata], _WrittenFiles]] = {
    "word2vec": _write_word2vec,
    "numpy": _write_numpy,
    "parquet": _write_parquet,
    "projector": _write_projector,
}
