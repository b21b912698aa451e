"""Queries of the test server's REST API."""

import json

import httpx


def query_server(client, resource, **filters):
    return (
        httpx.post(f"{str(client.api_url).rstrip('/')}/{resource}/filter", json=filters)
        .raise_for_status()
        .json()
    )


def list_flow_runs(client, directory):
    """Return the flow runs whose parameters contain `directory`."""
    runs = query_server(client, "flow_runs", sort="EXPECTED_START_TIME_ASC")
    return [run for run in runs if f"{directory}/" in json.dumps(run["parameters"])]


def read_log_messages(client, flow_run):
    return [
        log["message"]
        for log in query_server(client, "logs", logs={"flow_run_id": {"any_": [flow_run["id"]]}})
    ]


def read_events(client, resource_id):
    url = f"{str(client.api_url).rstrip('/')}/events/filter"
    event_filter = {"resource": {"id": [resource_id]}, "order": "ASC"}
    return httpx.post(url, json={"filter": event_filter}).raise_for_status().json()["events"]
