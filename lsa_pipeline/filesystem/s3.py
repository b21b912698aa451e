"""The backend for S3 and compatible servers: put-if-absent by conditional write (If-None-Match)."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched

import pyarrow as pa
from botocore.exceptions import ClientError

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem.base import Directory, FileInfo
from lsa_pipeline.filesystem.s3_client import iter_listing_entries, open_s3_filesystem

MAX_KEYS_PER_DELETE = 1000  # the limit of one DeleteObjects request
_READ_THREAD_COUNT = 10


def get_error_code(error: BaseException) -> str:
    """Return the S3 error code that s3fs translated into `error`, or ""."""
    cause = error.__cause__
    return cause.response["Error"].get("Code", "") if isinstance(cause, ClientError) else ""


class S3Directory(Directory):
    """A key prefix in a bucket."""

    def read(self, name: str) -> pa.Buffer:
        return pa.py_buffer(self._get_object(name))

    def read_small_files(self, names: Sequence[str]) -> Sequence[bytes]:
        with ThreadPoolExecutor(_READ_THREAD_COUNT) as pool:
            return list(pool.map(self._get_object, names))

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[pa.Buffer]:
        with ThreadPoolExecutor(_READ_THREAD_COUNT) as pool:
            return list(pool.map(lambda byte_range: pa.py_buffer(self._get_object(*byte_range)), ranges))

    def put_if_absent(self, name: str, data: bytes) -> None:
        from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

        retrying = Retrying(
            # AWS returns this code when two conditional writes of one key overlap, and expects a retry.
            retry=retry_if_exception(lambda error: get_error_code(error) == "ConditionalRequestConflict"),
            stop=stop_after_attempt(8),
            wait=wait_random_exponential(0.1),
            reraise=True,
        )
        with open_s3_filesystem(url := self._get_url(name), "write", FileExistsError) as filesystem:
            try:
                retrying(filesystem.pipe_file, url, data, mode="create")
            except OSError as error:
                # s3fs recognizes only AWS's own message for a failed precondition.
                if get_error_code(error) == "PreconditionFailed":
                    raise FileExistsError(url) from error
                raise

    def exists(self, name: str) -> bool:
        with open_s3_filesystem(url := self._get_url(name), "read") as filesystem:
            return bool(filesystem.exists(url))

    def list_files(self, prefix: str = "") -> list[FileInfo]:
        url, root = self._get_url(prefix), self.url.removeprefix("s3://") + "/"
        with open_s3_filesystem(url, "list") as filesystem, suppress(FileNotFoundError):
            return [
                FileInfo(key.removeprefix(root), details["size"], details["LastModified"].timestamp())
                for key, details in filesystem.find(url, detail=True).items()
                if details["type"] == "file" and key.startswith(root) and not key.endswith("/")
            ]
        return []

    def list_names(self, start_after: str = "") -> Sequence[str]:
        with open_s3_filesystem(self.url, "list") as filesystem, suppress(FileNotFoundError):
            entries = iter_listing_entries(filesystem, f"{self.url}/", start_after=start_after)
            return [url.removeprefix(f"{self.url}/") for url, entry in entries if "Key" in entry]
        return []

    def delete(self, names: Iterable[str]) -> None:
        # The `rm` of s3fs expands wildcards and does not report keys that it could not delete.
        bucket = self.url.split("/")[2]
        objects = [{"Key": self._get_url(name).split("/", 3)[3]} for name in names]
        for batch in batched(objects, MAX_KEYS_PER_DELETE, strict=False):
            with open_s3_filesystem(self.url, "delete from") as filesystem:
                response = filesystem.call_s3(
                    "delete_objects", Bucket=bucket, Delete={"Objects": list(batch), "Quiet": True}
                )
            for error in response.get("Errors", []):
                raise StoreError(f"Cannot delete s3://{bucket}/{error['Key']}: {error['Message']}")

    def sync(self, names: Iterable[str]) -> None:
        """Do nothing: an object is durable once its write is acknowledged."""

    def remove_empty_directories(self) -> None:
        """Do nothing: S3 has no directories."""

    def has_versioning(self) -> bool:
        # GetBucketVersioning would require a permission that builds do not otherwise need.
        self._put(name := f"probe-{os.urandom(16).hex()}", b"")
        with open_s3_filesystem(url := self._get_url(name), "delete") as filesystem:
            bucket, key, _ = filesystem.split_path(url)
            return bool(filesystem.call_s3("delete_object", Bucket=bucket, Key=key).get("DeleteMarker"))

    def _get_object(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        with open_s3_filesystem(url := self._get_url(name), "read", FileNotFoundError) as filesystem:
            # One request. With concurrent range requests, s3fs does not retry a truncated response.
            return filesystem.cat_file(url, start=start, end=stop, max_concurrency=1)

    def _put(self, name: str, data: bytes | pa.Buffer) -> None:
        with open_s3_filesystem(url := self._get_url(name), "write") as filesystem:
            filesystem.pipe_file(url, bytes(data))
