"""Freeze a store once: `python -m tests.format.write [NAME]`. NAME defaults to the release's number.

It is built on an S3 server on loopback, so that its manifests name no local path.
"""

import json
import sys
import zipfile
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import pytest
import s3fs

from lsa_pipeline import __version__, build_space, open_space
from lsa_pipeline.api import erase_objects
from lsa_pipeline.config.loader import parse_config
from lsa_pipeline.errors import GateError
from lsa_pipeline.filesystem.factory import open_directory
from lsa_pipeline.store.events import AnyEvent
from lsa_pipeline.store.store import Store
from tests.format.answers import CALLS, collect_answers
from tests.support.servers import Moto
from tests.support.synthetic_inputs import INPUT, SETTINGS, create_encoder_files

STORES = Path(__file__).with_name("stores")
ROOT = "s3://made-up"


def create_config(**changes):
    s3_settings = {
        "store": f"{ROOT}/space",
        "sources": [source | {"path": f"{ROOT}/{source['path']}"} for source in SETTINGS["sources"]],
        "skills": SETTINGS["skills"] | {"taxonomy": f"{ROOT}/{SETTINGS['skills']['taxonomy']}"},
    }
    settings = SETTINGS | s3_settings | changes
    return parse_config(settings, Path()).model_copy(
        update={"encoder": settings["encoder"]}
    )  # stays relative


def record_every_event_type(root):
    for name, content in INPUT.items():
        root.write(name, content)
    config = create_config()
    store = Store(config.store)
    build_space(config)
    erase_objects(config, "person", "Erased")  # publishes version 2, and deletes 1
    store.tag("audit")
    # While an earlier build is running, a build of unchanged input writes a confirmation to the log.
    with store.begin_transaction():
        build_space(config)
    root.write("tasks.csv", INPUT["tasks.csv"] + b"T13,mechanic,Bleed the fuel lines of a tractor.\n")
    build_space(config, update=True, never_rebuild=True)
    changed_config = create_config(
        language="none",
        weighting="tf-idf",
        encoder=None,
        skills=None,
        tables=[{"from": "task", "to": "task", "top": 2, "approximate": True}],
        gates={"expect": [{"kind": "task", "id": "T1", "near": "T6", "within": 1}]},
    )
    with suppress(GateError):
        build_space(changed_config)
    build_space(changed_config, override_gates=True)
    store.tag("trial")
    store.untag("trial")
    store.rollback(3)
    manifests = [version.manifest for version in store.list_versions()]
    assert any(manifest.frame.rotation for manifest in manifests)
    assert set(map(type, store.commit_log.read_events())) == set(get_args(AnyEvent))
    assert {name for name in dir(open_space(store.url)) if name[0] != "_"} == set(CALLS)


def main(archive_name=__version__):
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        Moto(Path(directory)) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        server.create_bucket(patch)
        patch.setenv("LSA_CACHE_DIR", directory)
        s3fs.S3FileSystem().mkdir(ROOT)
        for name, content in (files := create_encoder_files()).items():
            open_directory(directory).write(name, content)
        record_every_event_type(root := open_directory(ROOT))
        names = [file.name for file in root.list_files() if not file.name.startswith("space.work/")]
        files |= zip(names, root.read_small_files(names), strict=True)
        files["space.yaml"] = json.dumps(SETTINGS, indent=1)
        files["answers.json"] = json.dumps(collect_answers(f"{ROOT}/space"))
    # "x", because the store of a release is never written again.
    with zipfile.ZipFile(STORES / f"{archive_name}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


if __name__ == "__main__":
    main(*sys.argv[1:])
