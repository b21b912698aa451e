"""Helpers that write input files, and that plan and read one source."""

from collections import Counter
from dataclasses import dataclass, field

import openpyxl

from lsa_pipeline.sources import Source, plan_sources, read_shard


@dataclass
class ReadResult:
    objects: list = field(default_factory=list)
    links: list = field(default_factory=list)  # (kind, id, part, weight)
    rejects: list = field(default_factory=list)
    dropped: dict = field(default_factory=dict)
    read_count: int = 0
    omitted: Counter = field(default_factory=Counter)

    @property
    def texts(self):
        return {row["id"]: row["text"] for row in self.objects}

    def get_column(self, name):
        return [row[name] for row in self.objects]


def plan_source(path, shard_bytes=16_000_000, exclude=(), **settings):
    """`path` is None if `settings` has `database` or `data`."""
    if path is not None:
        settings["path"] = list(map(str, path)) if isinstance(path, list) else str(path)
    source = Source(kind="thing", **settings)
    return plan_sources([source], shard_bytes=shard_bytes, exclude=exclude)


def read_source(path, shard_bytes=16_000_000, **settings):
    result = ReadResult()
    for shard in plan_source(path, shard_bytes, **settings).shards:
        records = read_shard(shard)
        result.objects += [] if records.objects is None else records.objects.to_pylist()
        for links in records.links:
            result.links += [
                (links.kind, row["id"], row["part_id"], row["weight"]) for row in links.table.to_pylist()
            ]
        result.rejects += map(str, records.rejects)
        result.read_count += records.read_count
        result.omitted.update(records.omitted)
        for reason, count in records.dropped.items():
            result.dropped[reason] = result.dropped.get(reason, 0) + count
    return result


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path
