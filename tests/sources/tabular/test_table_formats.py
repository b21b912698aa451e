import bz2
import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsa_pipeline.errors import InputError
from lsa_pipeline.sources import input_files, limits
from tests.support.sources import plan_source, read_source, write_file, write_workbook

CLEAN = 'id,text\n007,Fix the café pump\n1E5,"Oil, and grease"\n11-1011.00,Tow it\n'
TEXTS = {"007": "Fix the café pump", "1E5": "Oil, and grease", "11-1011.00": "Tow it"}
RECORDS = [{"id": key, "text": text} for key, text in TEXTS.items()]
CONTENT_BY_NAME = {
    "clean.csv": CLEAN,
    "marked.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "titled.csv": "Task list\n\nsep=,\n" + CLEAN.replace("id,text", " ID ,Text ") + ",\n  \n\n",
    "semicolons.csv": "id;text\n007;Fix the café pump\n1E5;Oil, and grease\n11-1011.00;Tow it\n",
    "spaced.csv": 'id, text\n007, Fix the café pump\n1E5, "Oil, and grease"\n11-1011.00, Tow it\n',
    "trailing.csv": CLEAN.replace("\n", ",\n").replace("text,", "text"),
    "tabs.tsv": "text\tid\tage\n" + "".join(f"{text}\t{key}\t3\n" for key, text in TEXTS.items()),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "joined.csv.gz": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "uniform.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "packed.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lines.jsonl": "\ufeff" + "\r\n\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("shard_bytes", [10, 10_000])
@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_all_formats_and_dialects_give_equal_records(tmp_path, name, shard_bytes):
    result = read_source(write_file(tmp_path / name, CONTENT_BY_NAME[name]), shard_bytes)
    assert (result.texts, result.read_count, result.rejects) == (TEXTS, 3, [])
    assert set(result.objects[0]) == {"id", "text", "_file", "_row"}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab é,;\t"\r\n', max_size=8).map("x{}x".format), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.integers(1, 200),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_quoted_cells_round_trip_at_any_shard_size(tmp_path_factory, texts, separator, size, quoting):
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=quoting).writerows([("id", "text"), *enumerate(texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(input_files, "BLOCK_BYTES", 23)
        result = read_source(write_file(tmp_path_factory.getbasetemp() / "cut.csv", content.getvalue()), size)
    assert (result.get_column("text"), result.rejects) == (texts, [])
    assert result.get_column("_row") == list(range(2, len(texts) + 2))


def test_other_encodings_must_be_named(tmp_path):
    for encoding in "cp1252", "utf-16":
        path = write_file(tmp_path / "old.csv", CLEAN.encode(encoding))
        assert read_source(path, 20, encoding=encoding).texts == TEXTS
        [reject] = read_source(path).rejects
        assert "old.csv, line" in reject
        assert "`encoding`" in reject


def test_quotes_are_text_in_a_tab_separated_file_that_does_not_quote(tmp_path):
    texts = ['"Open quote', "Plain", "More"]
    path = write_file(
        tmp_path / "tasks.txt", "id\ttask\n" + "".join(f"{i}\t{t}\n" for i, t in enumerate(texts))
    )
    assert read_source(path, text="task").get_column("text") == texts


def test_bad_rows_are_rejected_by_row_and_all_rows_are_accounted_for(tmp_path):
    result = read_source(
        write_file(tmp_path / "t.csv", 'id,text\n1,a,b\n\n2,\n,lost\n3,good\n4,"open\n5,swallowed\n')
    )
    assert (result.texts, result.dropped, result.read_count) == ({"3": "good"}, {"empty text": 1}, 5)
    locations = [reject.split("t.csv, ")[1][:20] for reject in result.rejects]
    assert locations == ["row 2: expected 2 ce", "row 5: the id (id) i", "row 7: a quote is le"]


def test_short_rows_are_rejected_with_their_row_numbers(tmp_path):
    rows = "".join(f"{n},text {n}\n" if n % 7 else f"{n}\n" for n in range(2, 30))
    result = read_source(write_file(tmp_path / "t.csv", "id,text\n" + rows))
    assert [reject.split("row ")[1].split(":")[0] for reject in result.rejects] == ["7", "14", "21", "28"]
    assert result.get_column("id") == list(map(str, result.get_column("_row")))


@pytest.mark.parametrize("character", ["\r\n", "\0", '"', "\ufeff"])
def test_special_characters_are_preserved_at_block_boundaries(tmp_path, monkeypatch, character):
    monkeypatch.setattr(input_files, "BLOCK_BYTES", 101)
    texts = [f"{'a' * (n % 23 + 20)}{character}{'b' * (n % 7)}." for n in range(400)]
    csv.writer(content := io.StringIO(), quoting=csv.QUOTE_ALL).writerows([["text"], *zip(texts)])
    assert read_source(write_file(tmp_path / "t.csv", content.getvalue())).get_column("text") == texts


@pytest.mark.parametrize("line_index", [0, 1])
@pytest.mark.parametrize(
    "line",
    [
        '{"id": 3, "text": " c\\u00e9 ", "note": null}',
        '{"id": 3.10, "text": "c", "note": "x"}',
        '{"id": 123456789012345678901234567890, "text": "c", "note": "x"}',
        '{"id": "03", "text": "2024-01-01", "note": "x"}',
        '{"id": 3, "Text": "c", "note": "x"}',
        '{"id": 3, "text": null, "note": "x"}',
        '{"id": 3, "text": "c", "note": NaN}',
        '{"id": 3, "text": "c"} {"id": 4, "text": "d"}',
        '{"id": 3, "text": "c',
        "null",
    ],
)
def test_json_lines_read_the_same_with_and_without_an_empty_line(tmp_path, line, line_index):
    lines = ['{"id": 1, "text": "a", "note": "x"}'] * 2
    lines.insert(line_index, line)
    text = "\n".join(lines) + "\n"
    assert read_source(write_file(tmp_path / "t.jsonl", text)) == read_source(
        write_file(tmp_path / "t.jsonl", text + "\n")
    )


def test_a_corrupt_gzip_file_is_rejected(tmp_path):
    compressed = gzip.compress(CLEAN.encode())
    for damaged in (
        compressed[:-8] + bytes(4) + compressed[-4:],
        compressed[:10] + b"\xff" * 9 + compressed[19:],
        compressed[:-9],
    ):
        assert "is damaged" in read_source(write_file(tmp_path / "t.csv.gz", damaged)).rejects[0]


def test_generated_ids_ignore_title_rows_and_blank_rows(tmp_path):
    result = read_source(write_file(tmp_path / "notes.csv", "Notes\n\ntext,by\nfirst,a\n\nsecond,b\n"), 5)
    assert (result.texts, result.get_column("_row")) == ({"notes:1": "first", "notes:2": "second"}, [4, 6])


def test_missing_columns_of_all_files_are_named_with_a_suggestion(tmp_path):
    for name in "ab":
        write_file(tmp_path / f"{name}.csv", "Task ID,Task\n1,Tow\n")
    with pytest.raises(InputError, match=r"(?s)a\.csv.*Did you mean 'Task'.*b\.csv"):
        plan_source(tmp_path, id="task id", text="Taks")


def test_json_numbers_keep_their_spelling_and_bad_lines_are_rejected(tmp_path):
    lines = '{"id": 11.10, "text": "a"}\n{"id": 7, "Text": "b"}\n{"id":\n' + '{"a":' * 50_000
    result = read_source(write_file(tmp_path / "t.jsonl", lines))
    assert result.texts == {"11.10": "a", "7": "b"}
    assert [reject.split(", ")[1][:5] for reject in result.rejects] == ["row 3", "row 4"]


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    rows = [[], ["Tasks"], ["ID", "Text"], [8823, "Tow"], [], ["007", "Park"], [9, "#N/A"]]
    path = write_workbook(tmp_path / "t.xlsx", Notes=[["About"]], Data=rows)
    result = read_source(path, 5)
    assert (result.texts, result.get_column("_row")) == ({"8823": "Tow", "007": "Park"}, [4, 6])
    assert result.rejects == [f"{path}, row 7: column 'text' contains #N/A"]
    path = write_workbook(tmp_path / "two.xlsx", Old=rows, New=[["text"], ["Fly"]])
    assert read_source(path, sheet="new").texts == {"two:1": "Fly"}
    with pytest.raises(InputError, match="'Old', 'New' all have"):
        plan_source(path)


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_parquet_types_are_preserved_at_any_shard_size(tmp_path, group_rows):
    table = pa.table({"id": [1e10 + n for n in range(300)], "text": [f"text {n}" for n in range(300)]})
    pq.write_table(
        table.append_column("score", [range(300)]), tmp_path / "t.parquet", row_group_size=group_rows
    )
    columns = {"id": "id", "text": "text", "keep": "score"}
    expected = read_source(tmp_path, **columns)
    assert [expected.objects[5][name] for name in ("id", "text", "score")] == ["10000000005", "text 5", 5]
    assert len(plan_source(tmp_path, 900, **columns).shards) > 5
    assert read_source(tmp_path, 900, **columns) == expected


def test_where_filters_rows_and_id_columns_are_joined(tmp_path):
    path = write_file(tmp_path / "t.csv", "a,b,type,text\n1,e\u0301,Core,one\n1,y,Other,two\n")
    result = read_source(path, id=["a", "b"], text="text", where={"type": "core"}, group_by={"group": "type"})
    assert (result.texts, result.dropped) == ({"1|é": "one"}, {"not chosen by `where`": 1})
    assert result.links == [("group", "Core", "1|é", 1)]


@pytest.mark.parametrize(
    "name", ["t.parquet", "t.xlsx", "t.xls", "t.ods", "t.csv.gz", "t.csv.bz2", "t.json", "t.docx", "t.pdf"]
)
def test_a_damaged_file_is_a_reject(tmp_path, name):
    result = read_source(write_file(tmp_path / name, b"PK\x03\x04 not really"))
    assert (result.objects, result.read_count, len(result.rejects)) == ([], 1, 1)
    assert name in result.rejects[0]


def test_long_records_and_decompression_bombs_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1000)
    assert (
        "row 2: the record's length"
        in read_source(write_file(tmp_path / "t.csv", "text\n" + "a" * 2000)).rejects[0]
    )
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1000)
    assert "decompressed size" in read_source(write_workbook(tmp_path / "t.xlsx", Data=[["text"]])).rejects[0]
    assert (
        "decompressed size"
        in read_source(write_file(tmp_path / "t.txt.gz", gzip.compress(b"a" * 2000))).rejects[0]
    )


@pytest.mark.parametrize("last_text", [" padded", "padded\u2003", "padded"])
def test_values_are_trimmed_in_large_shards_too(tmp_path, last_text):
    pq.write_table(pa.table({"text": ["é" * 600_000, "", last_text]}), tmp_path / "t.parquet")
    assert read_source(tmp_path).get_column("text") == ["é" * 600_000, "padded"]


def test_a_first_record_of_several_megabytes_is_read(tmp_path):
    path = write_file(tmp_path / "t.jsonl", json.dumps({"text": "a" * 5_000_000}) + '\n{"text": "b"}\n')
    assert list(map(len, read_source(path).get_column("text"))) == [5_000_000, 1]
    path = write_file(tmp_path / "t.csv", "id;text\n1;" + "a" * 5_000_000 + "\n2;b\n")
    assert list(map(len, read_source(path).get_column("text"))) == [5_000_000, 1]


def test_a_very_long_header_is_read(tmp_path):
    names = [f"Task {number} " + "described at length " * 20 + "here" for number in range(500)]
    path = write_file(tmp_path / "t.csv", f"id,{','.join(names)}\nP1{',' * 500}2\n")
    result = read_source(path, id="id", parts="task", wide=True)
    assert (result.links, result.rejects) == ([("thing", "P1", names[-1], 2)], [])


def test_a_span_of_one_quote_is_blank_in_a_file_with_initial_spaces(tmp_path):
    result = read_source(write_file(tmp_path / "t.csv", 'id, text\n"'))
    assert (result.objects, result.rejects) == ([], [])
