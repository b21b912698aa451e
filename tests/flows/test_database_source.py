"""The nightly flow with a database source, against real Prefect and PostgreSQL servers."""

import json

import pytest
from lsa_pipeline.flows.nightly import nightly

from lsa_pipeline import LsaError
from tests.flows.support import list_flow_runs, query_server, read_log_messages
from tests.support.postgres import PASSWORD
from tests.support.servers import wait_until

QUERY = "SELECT * FROM (VALUES ('a', 'weld pipe'), ('b', 'weld oven'), ('c', 'oven pipe')) AS t (id, text)"


def test_prefect_never_sees_the_password_of_a_source(client, postgres_url, tmp_path, capfd):
    def run_nightly(url):
        source = {"kind": "task", "database": url, "query": QUERY}
        (tmp_path / "lsa.yaml").write_text(json.dumps({"store": "space", "sources": [source]}))
        return nightly(str(tmp_path / "lsa.yaml"), retry_seconds=0)

    with pytest.raises(LsaError, match="authentication failed"):
        run_nightly(postgres_url.replace(PASSWORD, f"1/?@{PASSWORD}"))
    assert run_nightly(postgres_url) == 1

    runs = list_flow_runs(client, tmp_path)
    assert [run["state_type"] for run in runs] == ["FAILED", "COMPLETED"]
    wait_until(lambda: "Completed" in "".join(read_log_messages(client, runs[1])[-1:]), "the logs")
    records = [query_server(client, name) for name in ("flow_runs", "task_runs", "artifacts")]
    records += [read_log_messages(client, run) for run in runs]
    assert PASSWORD not in json.dumps(records) + "".join(capfd.readouterr())
