import base64
import datetime
import json
import shutil
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from pyroaring import BitMap64

from lsa_pipeline.errors import ConfigError, InputError, MissingColumnError
from lsa_pipeline.filesystem.s3_client import get_s3_filesystem
from lsa_pipeline.sources import read_columns
from lsa_pipeline.utils import extras
from tests.support.lakehouse import create_iceberg_table
from tests.support.sources import plan_source, read_source

SETTINGS = {"id": "id", "text": "text"}
TASKS = pa.table(
    {
        "id": ["a", "b", "c", "d"],
        "text": ["Clean", "Drive", "Cook", "Weld"],
        "unit": ["A B/c", "50%", None, "007"],
        "level": pa.array([1, 2, 3, 4], pa.int32()),
    }
)
MANY_TASKS = pa.table({"id": [f"t{index}" for index in range(100)], "text": ["Some words"] * 100})


def read_rows(path, *keep, **settings):
    objects = read_source(path, keep=keep, **SETTINGS, **settings).objects
    return sorted(tuple(row[name] for name in ("id", "text", *keep)) for row in objects)


def list_rows(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


def get_input_fingerprints(path):
    return [(file.path, file.fingerprint) for file in plan_source(path, **SETTINGS).files]


def commit_delta_actions(root, *actions):
    version = DeltaTable(root).version() + 1
    (root / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def find_delta_action(root, name):
    lines = (root / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[name] for action in map(json.loads, lines) if name in action)


def append_delete_file(table, path, content, positions):
    """Delete rows of the only data file, with a deletion vector if `path` ends with `.puffin`."""
    [task] = table.scan().plan_files()
    if path.suffix == ".puffin":
        vector = b"\xd1\xd3\x39\x64" + BitMap64(positions).serialize()
        blob = struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
        metadata = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        metadata |= {
            "offset": 4,
            "length": len(blob),
            "properties": {"referenced-data-file": task.file.file_path},
        }
        footer = json.dumps({"blobs": [metadata]}).encode()
        path.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    else:
        pq.write_table(
            pa.table({"file_path": [task.file.file_path] * len(positions), "pos": positions}), path
        )
    delete_file = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=FileFormat(path.suffix[1:]),
        partition=Record(),
        record_count=len(positions),
        file_size_in_bytes=path.stat().st_size,
    )
    delete_file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(delete_file)


@pytest.mark.parametrize("mapping_mode", ["none", "name", "id"])
def test_delta_gives_the_live_rows_with_their_partition_values(tmp_path, mapping_mode):
    root = tmp_path / "the lake" / "tasks"
    configuration = {"delta.columnMapping.mode": mapping_mode}
    write_deltalake(root, TASKS, partition_by=["unit", "level"], configuration=configuration)
    DeltaTable(root).delete("id = 'd'")
    pq.write_table(TASKS, root / "uncommitted.parquet")
    assert read_rows(root, "unit", "level") == list_rows(TASKS[:3])
    assert plan_source(root).files[-1].snapshot == "delta:1"
    assert sorted(read_columns(root, ["id"])["id"].to_pylist()) == ["a", "b", "c"]


def test_a_delta_column_is_null_in_older_files(tmp_path):
    write_deltalake(tmp_path, TASKS.select(["id", "text"])[:1])
    write_deltalake(tmp_path, TASKS[1:2], mode="append", schema_mode="merge")
    assert read_rows(tmp_path, "level") == [("a", "Clean", None), ("b", "Drive", 2)]
    with pytest.raises(MissingColumnError, match="Did you mean 'level'"):
        read_rows(tmp_path, "levl")


def test_a_delta_deletion_vector_hides_rows_and_changes_only_their_shards(tmp_path):
    root = tmp_path / "the tasks"
    write_deltalake(root, MANY_TASKS, configuration={"delta.enableDeletionVectors": "true"})
    inputs, shards = get_input_fingerprints(root), plan_source(root, 100, **SETTINGS).shards
    bitmap = struct.pack("<i", 1681511377) + BitMap64([3, 77]).serialize()
    encoded = base64.z85encode(bitmap + bytes(-len(bitmap) % 4)).decode()
    vector = {"storageType": "i", "pathOrInlineDv": encoded, "sizeInBytes": len(bitmap), "cardinality": 2}
    add = find_delta_action(root, "add")
    commit_delta_actions(
        root, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}
    )
    for shard_bytes in 100, 10_000:
        assert set(MANY_TASKS["id"].to_pylist()) - read_source(root, shard_bytes).texts.keys() == {
            "t3",
            "t77",
        }
    assert get_input_fingerprints(root) != inputs
    changed = {shard.fingerprint for shard in plan_source(root, 100, **SETTINGS).shards} - {
        shard.fingerprint for shard in shards
    }
    assert len(changed) == 2 < len(shards)


def test_a_delta_commit_without_rows_keeps_the_fingerprints(tmp_path):
    write_deltalake(tmp_path, TASKS)
    before = get_input_fingerprints(tmp_path)
    DeltaTable(tmp_path).alter.set_table_description("Tasks")
    DeltaTable(tmp_path).create_checkpoint()
    assert get_input_fingerprints(tmp_path) == before


def test_a_delta_table_that_cannot_be_read_whole_is_an_error(tmp_path):
    write_deltalake(tmp_path, TASKS, partition_by=["level"])
    shutil.rmtree(tmp_path / "level=2")
    with pytest.raises(InputError, match=r"level=2/.* does not exist, but snapshot delta:0"):
        plan_source(tmp_path)
    features = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
    commit_delta_actions(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    with pytest.raises(InputError, match="future"):
        plan_source(tmp_path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_deltalake(tmp_path, TASKS)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[delta\]"'):
        plan_source(tmp_path)


def test_iceberg_follows_deletes_and_schema_changes(tmp_path):
    with create_iceberg_table(tmp_path, TASKS.schema) as table:
        with table.update_spec() as spec:
            spec.add_identity("unit")
        table.append(TASKS)
        first_metadata = table.metadata_location
        table.delete("id = 'd'")
        with table.update_schema() as schema:
            schema.rename_column("level", "grade").add_column("note", StringType())
        with table.update_schema() as schema:
            schema.update_column("grade", LongType()).add_column("level", StringType())
    expected = [(*row, None, None) for row in list_rows(TASKS[:3])]
    assert read_rows(tmp_path, "unit", "grade", "level", "note") == expected
    assert plan_source(tmp_path).files[-1].snapshot == f"iceberg:{table.current_snapshot().snapshot_id}"
    assert read_rows(first_metadata, "unit", "level") == list_rows(TASKS)


@pytest.mark.parametrize("name", ["deletes.parquet", "deletes.puffin"])
def test_a_moved_iceberg_table_applies_its_position_deletes(tmp_path, name):
    with create_iceberg_table(tmp_path / "old", MANY_TASKS.schema) as table:
        table.append(MANY_TASKS)
        append_delete_file(table, tmp_path / "old/data" / name, DataFileContent.POSITION_DELETES, [0, 99])
    (tmp_path / "old").rename(tmp_path / "new")
    assert read_rows(tmp_path / "new") == list_rows(MANY_TASKS[1:99])


def test_a_renamed_field_in_a_list_is_not_read_as_null(tmp_path):
    rows = pa.table({"id": ["a"], "text": ["Weld"], "tools": [[{"name": "Torch"}]]})
    with create_iceberg_table(tmp_path, rows.schema) as table:
        table.append(rows)
        assert read_rows(tmp_path, "tools") == list_rows(rows)
        table.update_schema().rename_column("tools.element.name", "label").commit()
    [reject] = read_source(tmp_path, keep="tools", **SETTINGS).rejects
    assert "column 'tools' has mapped or changed nested fields" in reject


def test_iceberg_equality_deletes_are_refused(tmp_path):
    with create_iceberg_table(tmp_path, TASKS.schema) as table:
        table.append(TASKS)
        append_delete_file(table, tmp_path / "deletes.parquet", DataFileContent.EQUALITY_DELETES, [0])
    with pytest.raises(InputError, match="equality deletes"):
        plan_source(tmp_path)


def test_iceberg_reads_uuids_dates_and_imported_files(tmp_path):
    id, day = uuid.uuid4(), datetime.date(2026, 5, 1)
    rows = pa.table({"id": pa.array([id.bytes], pa.uuid()), "text": ["Weld"], "day": [day]})
    pq.write_table(rows, tmp_path / "imported.parquet")
    with create_iceberg_table(tmp_path / "tasks", rows.schema) as table:
        table.add_files([str(tmp_path / "imported.parquet")])
        table.update_schema().rename_column("day", "since").commit()
    assert read_rows(tmp_path / "tasks", "since") == [(str(id), "Weld", day)]


def test_the_metadata_of_a_dropped_iceberg_table_is_not_taken_for_the_current_one(tmp_path):
    for batches in [TASKS[:1], TASKS[1:2]], [TASKS[2:]]:
        with create_iceberg_table(tmp_path, TASKS.schema) as table:
            for batch in batches:
                table.append(batch)
    with pytest.raises(InputError, match="the metadata file that the catalog names"):
        plan_source(tmp_path)
    assert read_rows(table.metadata_location, "unit", "level") == list_rows(TASKS[2:])


def test_tables_are_read_from_s3(tmp_path, s3_bucket):
    write_deltalake(tmp_path / "delta", TASKS, partition_by=["unit"])
    with create_iceberg_table(tmp_path / "iceberg", TASKS.schema) as table:
        table.append(TASKS)
    get_s3_filesystem().put(f"{tmp_path}/", f"{s3_bucket}/lake/", recursive=True)
    for name in "delta", "iceberg":
        assert read_rows(f"{s3_bucket}/lake/{name}", "unit", "level") == list_rows(TASKS)


def test_hive_partitions_are_columns(tmp_path):
    pq.write_to_dataset(TASKS, tmp_path, partition_cols=["unit", "level"])
    assert read_rows(tmp_path, "unit", "Level") == [(*row[:3], str(row[3])) for row in list_rows(TASKS)]
    assert read_rows(tmp_path, where={"unit": "50%"}) == [("b", "Drive")]
    assert read_rows(tmp_path / "unit=007", "unit") == [("d", "Weld", "007")]


def test_a_partition_column_is_not_a_part_of_a_wide_table(tmp_path):
    pq.write_to_dataset(pa.table({"id": ["p"], "t1": [2], "year": [2026]}), tmp_path, partition_cols=["year"])
    assert read_source(tmp_path, id="id", parts="task", wide=True).links == [("thing", "p", "t1", 2)]
