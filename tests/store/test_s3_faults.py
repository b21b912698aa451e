"""Fault injection in the S3 server: during a commit, a listing and a download."""

import gzip

import pyarrow as pa
import pytest
from werkzeug import Response

from lsa_pipeline.errors import InputError, StoreError
from lsa_pipeline.store import Store
from lsa_pipeline.store.commit_log import OutcomeUnknownError
from lsa_pipeline.utils.arrow import serialize_parquet
from tests.support.servers import Moto
from tests.support.sources import read_source
from tests.support.transactions import publish_versions, stage_version


@pytest.fixture
def server(tmp_path):
    with Moto(tmp_path) as server:
        yield server


@pytest.fixture
def store(server, monkeypatch):
    bucket = server.create_bucket(monkeypatch)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    monkeypatch.setenv("AWS_RETRY_MODE", "standard")
    return Store(f"{bucket}/space")


def create_error_response(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


def is_commit(request):
    return request.method == "PUT" and "/log/" in request.path


def test_server_without_conditional_writes_is_rejected(server, store):
    publish_versions(store, "a")

    def drop_precondition(request, serve):
        request.environ.pop("HTTP_IF_NONE_MATCH", None)
        return serve()

    server.intercept = drop_precondition
    for operation in [lambda: publish_versions(store, "b"), lambda: store.tag("audit")]:
        with pytest.raises(StoreError, match="ignores If-None-Match"):
            operation()
    assert len(store.commit_log.read_events()) == 1


@pytest.mark.parametrize(
    ("takes_effect", "response"),
    [
        (True, create_error_response(500, "InternalError")),
        (False, create_error_response(409, "ConditionalRequestConflict")),
    ],
    ids=["the response is lost, so the retry is refused", "the server requests a retry"],
)
def test_one_failed_commit_still_publishes_exactly_once(server, store, takes_effect, response):
    def fail_once(request, serve):
        if not is_commit(request):
            return serve()
        del server.intercept
        if takes_effect:
            serve()
        return response

    server.intercept = fail_once
    assert publish_versions(store, "a").number == 1
    assert "intercept" not in vars(server)
    assert [version.verify_files() for version in store.list_versions()] == [[]]


@pytest.mark.parametrize("takes_effect", [True, False])
def test_an_unknown_outcome_is_reported_and_keeps_the_files(server, store, takes_effect):
    def fail_log_entry(request, serve):
        if is_commit(request) and takes_effect:
            serve()
        return create_error_response(500, "InternalError") if "/log/0" in request.path else serve()

    server.intercept = fail_log_entry
    with store.begin_transaction() as transaction, pytest.raises(OutcomeUnknownError, match="may or may not"):
        transaction.publish(stage_version(transaction, "a"))
    del server.intercept
    assert [version.verify_files() for version in store.list_versions()] == [[]] * takes_effect
    assert len(store.collect_garbage(delete=True).unfinished_builds) == (not takes_effect)


def test_failed_deletion_raises_store_error(server, store):
    response_body = (
        "<DeleteResult><Error><Key>space/file</Key><Message>Locked</Message></Error></DeleteResult>"
    )
    server.intercept = lambda request, serve: Response(response_body)
    with pytest.raises(StoreError, match="space/file: Locked"):
        store.directory.delete(["file"])


def test_listing_is_complete_after_throttling(server, store):
    names, throttled_requests = ["a", "b", "c"], []
    for name in names:
        store.directory.write(name, b"")

    def paginate_and_throttle(request, serve):
        request.environ["QUERY_STRING"] += "&max-keys=1"
        if (
            "continuation-token" in request.args and len(throttled_requests) < 2
        ):  # more than botocore itself retries
            throttled_requests.append(request)
            return create_error_response(503, "SlowDown")
        return serve()

    server.intercept = paginate_and_throttle
    assert [file.name for file in store.directory.list_files()] == names
    assert len(throttled_requests) == 2


def test_truncated_download_is_retried(server, store, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.default_block_size", 100)
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "small-blocks")  # a new setting gives a new client
    store.directory.write("file", content := bytes(range(256)))

    def truncate_response(request, serve):
        response = serve()
        if request.method == "GET":
            del server.intercept
            response.response = [response.get_data()[:10]]
        return response

    server.intercept = truncate_response
    assert store.directory.read("file").to_pybytes() == content
    assert "intercept" not in vars(server)


@pytest.mark.parametrize("name", ["in.parquet", "in.csv.gz"])
def test_source_that_cannot_be_fetched_is_not_rejected_as_corrupt(server, store, name):
    """A rejected file may be skipped, and the space would be published without the file."""
    table = serialize_parquet(pa.table({"text": ["Some words"]}))
    store.directory.write(name, table if name == "in.parquet" else gzip.compress(b"text\nSome words\n"))

    def reject_token(request, serve):
        return (
            create_error_response(400, "ExpiredToken")
            if request.method == "GET" and name in request.path
            else serve()
        )

    server.intercept = reject_token
    with pytest.raises(InputError, match=f"{name} cannot be read: ExpiredToken"):
        read_source(f"{store.url}/{name}", max_rejects=0.5)
