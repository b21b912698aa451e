"""Time the reader of each file format beside its parsing library, and a build from many small files."""

import csv
import gzip
import json
import zipfile
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pypdfium2
import pyromark
from isal import igzip
from lxml import etree
from python_calamine import CalamineWorkbook
from selectolax.lexbor import LexborHTMLParser

from benchmarks.support.corpora import read_general
from benchmarks.support.harness import reset_directory, time_call, time_lsa, write_config
from benchmarks.support.onet import get_onet_directory
from lsa_pipeline.sources import Source, clear_parse_cache, plan_sources, read_shard
from lsa_pipeline.sources.plan import run_serially


def measure_best_ms(function, *arguments, run_count=3):
    seconds = []
    for _ in range(run_count):
        clear_parse_cache()
        seconds.append(time_call(function, *arguments))
    return 1000 * min(seconds)


def parse_csv(file):
    return pyarrow.csv.read_csv(
        file, pyarrow.csv.ReadOptions(use_threads=False), pyarrow.csv.ParseOptions(newlines_in_values=True)
    )


def parse_docx(path):
    with zipfile.ZipFile(path) as archive:
        return "".join(etree.fromstring(archive.read("word/document.xml")).itertext())


def parse_pdf(path):
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path)]


def parse_workbook(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def write_text_formats(data_directory, directory):
    """Write `general` as CSV, gzipped CSV, JSON Lines and plain text, and return the four paths."""
    general = read_general(data_directory).select(["id", "text"])
    paths = [directory / f"general.{suffix}" for suffix in ("csv", "csv.gz", "jsonl", "txt")]
    csv_path, gzip_path, jsonl_path, text_path = paths
    with open(csv_path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text"), *zip(*general.to_pydict().values(), strict=True)])
    gzip_path.write_bytes(gzip.compress(csv_path.read_bytes(), 1))
    jsonl_path.write_text("".join(json.dumps(row) + "\n" for row in general.to_pylist()))
    text_path.write_text("\n\n".join(general["text"][:8000].to_pylist()), encoding="utf-8")
    return paths


def create_cases(data_directory, directory):
    """Return (format, paths, source settings, {library: its shortest call from a path to the text})."""
    csv_path, gzip_path, jsonl_path, text_path = write_text_formats(data_directory, directory)
    columns = {"id": "id", "text": "text"}
    json_options = pyarrow.json.ReadOptions(use_threads=False)
    json_parsers = {
        "msgspec": lambda path: msgspec.json.Decoder().decode_lines(path.read_bytes()),
        "Arrow": lambda path: pyarrow.json.read_json(path, json_options),
    }
    parquet_parsers = {"Arrow": lambda path: pq.ParquetFile(path).read(["id", "text"], use_threads=False)}
    gzip_parsers = {"Arrow": parse_csv, "ISA-L and Arrow": lambda path: parse_csv(igzip.open(path))}
    workbook_path = get_onet_directory(data_directory) / "Task Statements.xlsx"
    document_parsers = {
        "pdf": {"pypdfium2": parse_pdf},
        "docx": {"lxml": parse_docx},
        "html": {"selectolax": lambda path: LexborHTMLParser(path.read_text()).text()},
        "markdown": {"pyromark": lambda path: pyromark.html(path.read_text())},
    }
    return [
        ("parquet", sorted(data_directory.glob("general/*.parquet")), columns, parquet_parsers),
        ("xlsx", [workbook_path], {"id": "Task ID", "text": "Task"}, {"calamine": parse_workbook}),
        ("jsonl", [jsonl_path], columns, json_parsers),
        ("csv", [csv_path], columns, {"Arrow": parse_csv}),
        ("csv.gz", [gzip_path], columns, gzip_parsers),
        *(
            (name, sorted(data_directory.glob(f"manuals/{name}/*")), {}, parsers)
            for name, parsers in document_parsers.items()
        ),
        ("text", [text_path], {}, {"str.split": lambda path: path.read_text("utf-8").split("\n\n")}),
    ]


def read_shards(shards):
    return list(map(read_shard, shards))


def time_formats(options):
    """Time one thread with a warm file cache. Planning hashes, validates and splits the files.

    The parse cache is cleared for each run, so both times of a workbook include parsing it.
    """
    print(f"{'format':9} {'MB':>5} {'plan ms':>8} {'read ms':>8}  library ms")
    directory = reset_directory(options.scratch / "formats")
    for name, paths, settings, parsers in create_cases(options.data, directory):
        source = Source(kind="text", path=list(map(str, paths)), **settings)
        plan_source = partial(plan_sources, [source], shard_bytes=16_000_000, run=run_serially)
        plan_ms, read_ms = measure_best_ms(plan_source), measure_best_ms(read_shards, plan_source().shards)
        library_times = (
            f"{library} {sum(measure_best_ms(parser, path) for path in paths):.1f}"
            for library, parser in parsers.items()
        )
        size_mb = sum(path.stat().st_size for path in paths) / 1e6
        print(f"{name:9} {size_mb:5.1f} {plan_ms:8.1f} {read_ms:8.1f}  {', '.join(library_times)}")


def time_small_files(options):
    """Time whole `lsa build` processes on the same texts in one file and in many, best of two runs."""
    texts = read_general(options.data)["text"][: options.files].to_pylist()
    ids = [f"{index:05}" for index in range(len(texts))]
    directory = reset_directory(options.scratch / "small-files")
    parquet_path = options.scratch / "small-files.parquet"
    for id, text in zip(ids, texts, strict=True):
        (directory / f"{id}.txt").write_text(text, encoding="utf-8")
    pq.write_table(pa.table({"id": ids, "text": texts}), parquet_path, row_group_size=2500)
    tables = [{"from": "document", "to": "document"}]
    for name, source in {
        "one Parquet file": {"path": str(parquet_path)},
        "text files, whole": {"path": str(directory), "id": "$file"},
        "text files, split": {"path": str(directory)},
    }.items():
        settings = {"sources": [{"kind": "document", **source}], "tables": tables}
        runs = [time_lsa("build", write_config(options.scratch / "readers", **settings)) for _ in range(2)]
        print(f"{name:18} {min(runs, key=lambda run: run.seconds)}")


PARTS = {"formats": time_formats, "small-files": time_small_files}


def add_arguments(parser):
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--files", type=int, default=20_000, help="the number of small files")


def run_benchmark(options):
    for name in options.only:
        PARTS[name](options)
