"""Tests of the interface that release 0.1.0 documents.

They use only the CLI, documented imports, HTTP and raw stored files, so no refactoring needs to edit them.
A snapshot lists facts about the release. Each must still hold; additions pass. To record a snapshot for a
new test, run it with LSA_RECORD_CONTRACT=1 and the released package installed. Never record over a failure.
"""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from tests.contract.support import CONFIG, run_json, write_files
from tests.support.synthetic_inputs import create_encoder_files

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples"

INPUT_FILES = {
    "pairs.csv": "first,second,rating\nengine,fuel,6\nengine,wound,1\npatient,wound,7\nnetwork,oil,2\n",
    "related.csv": "id,related\nmedic,nurse\njet-mechanic,crew-chief\n",
    "choices.csv": "question,A,B,answer\nengine,fuel,wound,A\npatient,router,wound,B\n",
    "marked.csv": "answer,mark\n"
    "Press on the wound and use a tourniquet.,5\nPut a tourniquet above the wound.,4\n"
    "Press a dressing on the wound.,3\nCheck the pulse.,1\nGive medication.,0\nRepair the engine.,0\n"
    "Stop the bleeding of the wound.,4\nScan the network.,0\n",
    "requirements.csv": "occupation,skill\nanalyst,SQL\nanalyst,JavaScript\n",
    "terms.csv": "term\nengine\nfuel\nwound\n",
}
INPUT_FILES["marked-and-new.csv"] = INPUT_FILES["marked.csv"] + "Use a tourniquet.,\n"


@pytest.fixture(scope="module", autouse=True)
def isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in "LSA_ENCODER", "LSA_TOKEN", "LSA_PASSWORD", "PREFECT_API_URL":
            patch.delenv(name, raising=False)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def assert_released(request):
    """Assert that `facts` includes those recorded under `case` in the test module's snapshot."""
    path = SNAPSHOT_DIRECTORY / f"{request.path.stem.removeprefix('test_')}.json"

    def assert_facts(case, facts):
        snapshot = json.loads(path.read_text("utf-8")) if path.exists() else {}
        if os.environ.get("LSA_RECORD_CONTRACT") and case not in snapshot:
            snapshot[case] = sorted(facts)
            lines = (f"{json.dumps(name)}: {json.dumps(snapshot[name])}" for name in sorted(snapshot))
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        assert snapshot[case], f"the snapshot of {case!r} is empty"
        # A path that was recorded without a type held null, and may now hold any type.
        untyped = {fact.rpartition(": ")[0] for fact in facts}
        missing = sorted(set(snapshot[case]) - set(facts) - untyped)
        assert not missing, f"{case} no longer has {missing}"

    return assert_facts


@pytest.fixture(scope="session")
def contract_directory(tmp_path_factory):
    """The example files, `space.yaml`, and the store `space` with two versions, the first tagged `first`."""
    directory = tmp_path_factory.mktemp("contract")
    shutil.copytree(EXAMPLE_DIRECTORY, directory, dirs_exist_ok=True)
    write_files(directory, INPUT_FILES)
    write_files(directory, create_encoder_files())
    (directory / "space.yaml").write_text(CONFIG, "utf-8")
    tasks = (directory / "tasks.csv").read_text("utf-8").splitlines()[1:]
    rows = [line.split(",")[:2] for line in tasks]
    (directory / "duties.csv").write_text(
        "duty_id,occupation_id,activity,task_id\n"
        + "".join(
            f"{occupation}:{index % 2},{occupation},activity {index % 2},{task}\n"
            for index, (task, occupation) in enumerate(rows)
        ),
        "utf-8",
    )
    with chdir(directory), pytest.MonkeyPatch.context() as patch:
        patch.delenv("PREFECT_API_URL", raising=False)
        run_json("build space.yaml")
        run_json("tag space first")
        with open("tasks.csv", "a", encoding="utf-8") as file:
            file.write("T999,medic,Treat a burn and dress the wound.\n")
        run_json("build space.yaml")
    return directory


@pytest.fixture
def shared_workspace(contract_directory, monkeypatch):
    """The working directory of a test that does not change the store or its sources."""
    monkeypatch.chdir(contract_directory)
    return contract_directory


@pytest.fixture
def private_workspace(contract_directory, tmp_path, monkeypatch):
    """The working directory of a test that builds its own store: the same sources, without `space`."""
    directory = tmp_path / "workspace"
    shutil.copytree(contract_directory, directory, ignore=shutil.ignore_patterns("space", "space.work"))
    monkeypatch.chdir(directory)
    return directory
