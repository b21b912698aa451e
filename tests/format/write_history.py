"""Freeze a store of the newest format, once: `python -m tests.format.write_history`.

It has an erasure, a tag and a rollback that still holds its input back, and comes with a
`structure.sqlite`. Only the CLI and HTTP write it. It is built on an S3 server on loopback, so that no
manifest names a local path.
"""

import json
import zipfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import s3fs

from lsa_pipeline import __version__
from lsa_pipeline.store.manifest import SPELLING_FORMAT
from tests.contract.support import open_client, run_json, sign_in
from tests.format.answers import collect_answers
from tests.support.servers import Moto
from tests.support.synthetic_inputs import INPUT, SETTINGS

ARCHIVE_DIRECTORY = Path(__file__).with_name("histories")
BUCKET = "s3://made-up"
PASSWORD = "made-up password"
REJECTED_ROW = b"T13,mechanic,Bleed the fuel lines of a tractor.\n"
RESPONSES = [("Zoë", "expert", "7117"), ("Kim", "learner", "2653")]  # the ratings repeat over the pairs


def create_settings(format_number):
    skills = SETTINGS["skills"] | {"taxonomy": f"{BUCKET}/skills.csv"}
    return SETTINGS | {
        "store": f"{BUCKET}/space",
        "sources": [source | {"path": f"{BUCKET}/{source['path']}"} for source in SETTINGS["sources"]],
        "encoder": None,
        "skills": skills if format_number >= 2 else None,
        "shard_size": "16MB",
    }


def build_history(filesystem):
    """Leave versions 2 (tagged `audit`), 3 (with REJECTED_ROW) and 4 (the rollback to 2)."""
    filesystem.pipe({f"{BUCKET}/{name}": content for name, content in INPUT.items()})
    run_json("build s3.yaml")
    run_json("erase s3.yaml person Erased")
    run_json(f"tag {BUCKET}/space audit")
    filesystem.pipe(f"{BUCKET}/tasks.csv", INPUT["tasks.csv"] + REJECTED_ROW)
    run_json("build s3.yaml")
    run_json(f"rollback {BUCKET}/space 2")


def record_structure_test():
    """Write `state/structure.sqlite`, and return the links to it with what they show."""
    with open_client(f"{BUCKET}/space", PASSWORD, state="state") as client:
        form = {"title": "Engines", "terms": "fuel\nengine\nwound\npatient", "groups": "expert, learner"}
        client.post("/tests", data=form | {"occasions": "before", "csrf_token": sign_in(client, PASSWORD)})
        cohort_url = "/tests/cohort?test=1"
        take_url = "/take/" + client.get(cohort_url).text.split("/take/")[1][:32]
        result_urls = {}
        for person, group, ratings in RESPONSES:
            form = {"receipt": group.ljust(32, "0"), "person": person, "group": group, "occasion": "before"}
            form |= {f"pair{index}": ratings[index % len(ratings)] for index in range(6)}
            result_urls[person] = client.post(take_url, data=form, follow_redirects=False).headers["location"]
        ratings_csv = client.get(f"{cohort_url}&view=ratings&download=csv").content.decode("utf-8-sig")
    return {"take_url": take_url, "result_urls": result_urls, "ratings_csv": ratings_csv}


def write_archive(format_number):
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        Moto(Path(directory)) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        server.create_bucket(patch)
        patch.setenv("LSA_CACHE_DIR", directory)
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        filesystem.mkdir(BUCKET)
        Path("s3.yaml").write_text(json.dumps(create_settings(format_number), indent=1))
        build_history(filesystem)
        files = {
            name.partition("/")[2]: filesystem.cat(name)
            for name in filesystem.find(BUCKET)
            if "/space.work/" not in name
        }
        files["answers.json"] = json.dumps(collect_answers(f"{BUCKET}/space"))
        files["structure.json"] = json.dumps(record_structure_test())
        files |= {name: Path(name).read_bytes() for name in ("s3.yaml", "state/structure.sqlite")}
        filesystem.rm(BUCKET, recursive=True)  # moto shares its objects among the servers of a process
    # Mode "x": the archive of a release is never written again.
    path = ARCHIVE_DIRECTORY / f"{__version__}-format-{format_number}.zip"
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


if __name__ == "__main__":
    write_archive(SPELLING_FORMAT)
