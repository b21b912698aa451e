"""A read-only mock of the Google Cloud Storage and Azure Blob APIs, and of a web server, on loopback."""

import json
import re
import threading
from contextlib import contextmanager
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from tests.support.servers import LOOPBACK

_DATE = "Fri, 01 Jan 2027 00:00:00 GMT"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        objects = self.server.objects
        if match := re.fullmatch("(/download)?/storage/v1/b/bucket(/o)?/?(.*)", path):
            is_metadata, is_listing, name = not match[1], match[2] and not match[3], match[3]
        else:
            name = path.removeprefix("/account").removeprefix("/bucket").removeprefix("/")
            is_metadata, is_listing = False, query.get("comp") == "list"
        if any(query.get("prefix", name).startswith(prefix) for prefix in self.server.failing_prefixes):
            self.send_body(403, b"denied")
        elif is_listing:
            self.send_listing(query.get("prefix", ""), query.get("delimiter"), is_json=bool(match))
        elif not name:
            self.send_body(200, b'{"name": "bucket"}', {"Last-Modified": _DATE})
        elif name not in objects:
            self.send_body(404, b"{}", {"x-ms-error-code": "BlobNotFound"})
        elif is_metadata:
            self.send_body(200, json.dumps(self.describe_object(name)).encode())
        else:
            self.send_object(name)

    do_HEAD = do_GET

    def describe_object(self, name):
        content = self.server.objects[name]
        generation = str(int(md5(content).hexdigest()[:12], 16))
        return {"bucket": "bucket", "name": name, "size": str(len(content)), "generation": generation}

    def send_object(self, name):
        content, status = self.server.objects[name], 200
        headers = {
            "ETag": self.describe_object(name)["generation"],
            "Last-Modified": _DATE,
            "x-ms-blob-type": "BlockBlob",
        }
        if byte_range := re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers["x-ms-range"] or self.headers["Range"] or ""
        ):
            start, stop = int(byte_range[1]), min(len(content), int(byte_range[2] or len(content)) + 1)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
            content, status = content[start:stop], 206
        self.send_body(status, content, headers)

    def send_listing(self, prefix, delimiter, is_json):
        names = sorted(name for name in self.server.objects if name.startswith(prefix))
        prefixes = sorted(
            {
                name[: name.index("/", len(prefix)) + 1]
                for name in names
                if delimiter and "/" in name[len(prefix) :]
            }
        )
        items = [self.describe_object(name) for name in names if not name.startswith(tuple(prefixes))]
        if is_json:
            return self.send_body(
                200, json.dumps({"kind": "storage#objects", "items": items, "prefixes": prefixes}).encode()
            )
        entries = [f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>" for name in prefixes] + [
            f"<Blob><Name>{escape(item['name'])}</Name><Properties><Etag>{item['generation']}</Etag>"
            f"<Content-Length>{item['size']}</Content-Length><BlobType>BlockBlob</BlobType>"
            "</Properties></Blob>"
            for item in items
        ]
        blobs = "".join(entries)
        body = f'<EnumerationResults ContainerName="bucket"><Blobs>{blobs}</Blobs></EnumerationResults>'
        self.send_body(200, body.encode(), {"Content-Type": "application/xml"})

    def send_body(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (
            {"Content-Length": len(body), "Content-Type": "application/json"} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def start_object_store():
    """Yield a server with one bucket, `bucket`. Set its `objects` by name, and its `failing_prefixes`."""
    with ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        server.objects, server.failing_prefixes = {}, []
        server.url = f"http://{LOOPBACK}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
