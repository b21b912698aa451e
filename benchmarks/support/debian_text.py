"""English text from Debian 12 packages, which `apt-get download` fetches into the scratch directory."""

import gzip
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from selectolax.lexbor import LexborHTMLParser

# Each package, with the glob pattern of the files that are read.
MANUALS = {"linux-doc-6.1": "*.rst.txt", "python3.11-doc": "*.rst.txt", "perl-doc": "*.pod"}
DICTIONARIES = {"dict-wn": "*.dict.dz", "dict-foldoc": "*.dict.dz"}
REFERENCES = dict.fromkeys(
    ["openjdk-17-doc", "qtbase5-doc-html", "erlang-doc", "postgresql-doc-15"], "*.html"
)
ALL_PACKAGES = MANUALS | DICTIONARIES | REFERENCES


def read_paragraphs(packages, scratch_directory):
    """Return the distinct paragraphs of `packages` in reading order, with whitespace collapsed."""
    paragraphs = {}
    for package, pattern in packages.items():
        path = scratch_directory / "debian" / f"{package}.parquet"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(
                pa.table({"text": _download_paragraphs(package, pattern)}), path.with_suffix(".tmp")
            )
            path.with_suffix(".tmp").rename(path)
        paragraphs |= dict.fromkeys(pq.read_table(path)["text"].to_pylist())
    return list(paragraphs)


def _download_paragraphs(package, pattern):
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["apt-get", "-qq", "download", package], cwd=directory, check=True)
        subprocess.run(["dpkg-deb", "-x", *Path(directory).glob("*.deb"), directory], check=True)
        files = [file for file in sorted(Path(directory).rglob(pattern)) if "translations" not in file.parts]
        paragraphs = (text.split() for file in files if file.is_file() for text in _split_paragraphs(file))
        return list(dict.fromkeys(" ".join(words) for words in paragraphs if words))


def _split_paragraphs(file):
    if file.suffix == ".html":
        return [node.text() for node in LexborHTMLParser(file.read_bytes()).css("p, div.block:not(:has(p))")]
    if file.suffix == ".dz":  # an entry is an unindented headword, followed by indented lines
        text = gzip.decompress(file.read_bytes()).decode(errors="replace")
        return text.replace("\n\n ", " ").replace("\n ", " ").split("\n")
    return file.read_text(errors="replace").split("\n\n")
