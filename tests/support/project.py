"""A temporary directory with CSV sources and a store, for tests that run builds."""

import csv

from lsa_pipeline import build_space, open_space
from lsa_pipeline.config import parse_config


class Project:
    """The sources in `directory`, and their store. `settings` are configuration keys."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.directory, self.store = directory, directory / "space"

    def write_csv(self, name, header, rows):
        with (self.directory / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header.split(","), *rows])

    def write_documents(self, texts, name="docs.csv"):
        self.write_csv(name, "id,text", texts.items() if isinstance(texts, dict) else enumerate(texts))

    def make_config(self, **settings):
        sources = [{"kind": "doc", "path": "docs.csv", "id": "id", "text": "text"}]
        return parse_config({"store": "space", "sources": sources, **settings}, self.directory)

    def run_build(self, options=None, **settings):
        return build_space(self.make_config(**settings), **options or {})

    def build_and_open(self, options=None, **settings):
        self.run_build(options, **settings)
        return open_space(self.store)

    def read_stored_bytes(self, pattern="space*/**/*"):
        return b"".join(path.read_bytes() for path in self.directory.glob(pattern) if path.is_file())
