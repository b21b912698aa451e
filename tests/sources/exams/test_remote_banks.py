"""Recognizing exam banks on S3. The items are made up."""

from lsa_pipeline.config.loader import parse_config
from lsa_pipeline.filesystem.s3_client import get_s3_filesystem
from lsa_pipeline.pipeline.runner import run_build
from tests.support.servers import Moto


def test_an_unchanged_text_file_is_not_downloaded_to_recognize_its_format(tmp_path, monkeypatch):
    def build(**settings):
        sources = [{"kind": "item", "path": bucket, **settings}]
        return run_build(parse_config({"store": "space", "sources": sources}, tmp_path))

    with Moto(tmp_path) as server:
        bucket, paths = server.create_bucket(monkeypatch), []
        for name, text in {
            "a": "Jet engines",
            "b": "Oil pumps",
            "c": "Jet oil",
            "d": "Pumps {=oil ~engines}",
        }.items():
            get_s3_filesystem().pipe_file(f"{bucket}/{name}.txt", text.encode())
        assert {file.bank_format for file in build(format="text").manifest.inputs} == {""}
        assert [file.bank_format for file in build().manifest.inputs] == ["", "", "", "gift"]
        server.intercept = lambda request, serve: (paths.append(request.path), serve())[1]
        assert build().outcome == "unchanged"
    # The bank itself is split into shards, like any table.
    assert {path.rpartition("/")[2] for path in paths if path.endswith(".txt")} == {"d.txt"}
