"""The cached S3 client follows credentials that appear or change while the process runs."""

import json
import sys

import pytest
from botocore.exceptions import NoCredentialsError

from lsa_pipeline.filesystem.s3_client import get_s3_filesystem
from tests.support.servers import ACCESS_KEY, SECRET_KEY, Moto


@pytest.fixture
def server(tmp_path):
    with Moto(tmp_path) as server:
        yield server


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    """A bucket with one object, in an environment without credentials."""
    url = server.create_bucket(monkeypatch)
    get_s3_filesystem().pipe_file(f"{url}/input/note.txt", b"A note.")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    return url


def write_credentials(directory, access_key=ACCESS_KEY):
    content = f"[default]\naws_access_key_id = {access_key}\naws_secret_access_key = {SECRET_KEY}\n"
    (directory / "credentials").write_text(content)


def test_credentials_that_appear_later_are_used_and_the_client_is_then_cached(bucket, tmp_path):
    with pytest.raises(NoCredentialsError):
        get_s3_filesystem()
    write_credentials(tmp_path)
    assert get_s3_filesystem().cat_file(f"{bucket}/input/note.txt") == b"A note."
    assert get_s3_filesystem() is get_s3_filesystem()


def test_a_credential_process_that_failed_is_run_again(bucket, tmp_path, monkeypatch):
    output = tmp_path / "keys.json"
    command = f"{sys.executable} -c \"print(open('{output}').read())\""
    (tmp_path / "config").write_text(f"[default]\ncredential_process = {command}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    with pytest.raises(Exception, match="Error when retrieving credentials"):
        get_s3_filesystem()
    output.write_text(json.dumps({"Version": 1, "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}))
    assert get_s3_filesystem().cat_file(f"{bucket}/input/note.txt") == b"A note."


def test_a_rotated_key_signs_the_next_request(server, bucket, tmp_path):
    signatures = []

    def record_signature(request, serve):
        signatures.append(request.headers["Authorization"])
        return serve()

    server.intercept = record_signature
    for access_key in "dummy-old-key", "dummy-rotated-key":
        write_credentials(tmp_path, access_key)
        get_s3_filesystem().cat_file(f"{bucket}/input/note.txt")
        assert access_key in signatures[-1]
