"""The part of Google Cloud Storage's JSON API that corpusops uses, strictly. The rest gets 501."""

import base64
import datetime
import gzip
import itertools
import json
import re
import time
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

_ROUTES = {
    ("GET", r"/download/storage/v1/b/([^/]+)/o/([^/]+)"): ("download", "alt ifGenerationMatch"),
    ("GET", r"/storage/v1/b/([^/]+)/o/([^/]+)"): ("stat", ""),
    ("GET", r"/storage/v1/b/([^/]+)/o()"): ("list", "prefix delimiter pageToken fields maxResults"),
    ("DELETE", r"/storage/v1/b/([^/]+)/o/([^/]+)"): ("delete", ""),
    ("POST", r"/upload/storage/v1/b/([^/]+)/o()"): ("upload", "uploadType ifGenerationMatch"),
    ("PUT", r"/upload/storage/v1/b/([^/]+)/o()"): ("chunk", "upload_id"),
}


class Request(NamedTuple):
    kind: str
    bucket: str
    name: str
    query: dict
    headers: dict
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}  # noqa: RUF012


class Refusal(Exception):
    """A status and a message."""


def parse(method, target, headers, body):
    url = urlsplit(target)
    query = dict(parse_qsl(url.query))
    for (verb, pattern), (kind, parameters) in _ROUTES.items():
        match = verb == method and re.fullmatch(pattern, url.path)
        if match and set(query) <= {"projection", "prettyPrint", *parameters.split()}:
            return Request(kind, match[1], unquote(match[2]), query, headers, body)
    return Request("unknown", "", f"{method} {target}", query, headers, body)


def refusal(kind, status, message):
    if kind == "download":
        return Reply(status, message.encode(), {"Content-Type": "text/html"})
    return _json({"error": {"code": status, "message": message}}, status)


def _json(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def _crc32c(data):
    return base64.b64encode(google_crc32c.value(data).to_bytes(4)).decode()


class Api:
    """One bucket, named `bucket`."""

    def __init__(self):
        self.objects = {}
        self.sessions = {}
        self.generations = itertools.count(time.time_ns() // 1000)
        self.page_size = 1000
        self.preconditions = True
        """False makes the server act as if the client had sent none."""
        self.checksums = True
        """False makes it act as if uploads came with none."""
        self.denied = ()
        """The kinds of request that get 403."""
        self.write_gap = 0.0
        """The least time between two writes to one name. The real service has a second."""
        self.chunk_kept = None
        """The most bytes that it keeps of one chunk. The real service may keep only some."""

    def answer(self, request):
        try:
            if request.kind == "unknown":
                raise Refusal(501, f"Not modelled: {request.name}")
            if request.bucket != "bucket":
                raise Refusal(404, "The specified bucket does not exist.")
            if request.kind in self.denied:
                raise Refusal(403, "The caller does not have access to the object.")
            return getattr(self, f"_{request.kind}")(request)
        except Refusal as refused:
            return refusal(request.kind, *refused.args)

    def put(self, name, data, sized=True, **fields):
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        resource = {
            "updated": now.replace("+00:00", "Z"),
            **fields,
            "bucket": "bucket",
            "name": name,
            **({"size": str(len(data))} if sized else {}),
            "generation": str(next(self.generations)),
            "crc32c": _crc32c(data),
        }
        self.objects[name] = data, resource
        return resource

    def _found(self, name):
        if name not in self.objects:
            raise Refusal(404, f"No such object: bucket/{name}")
        return self.objects[name]

    def _require(self, name, query):
        generation = self.objects[name][1]["generation"] if name in self.objects else "0"
        if self.preconditions and query.get("ifGenerationMatch", generation) != generation:
            raise Refusal(412, "At least one of the pre-conditions you specified did not hold.")

    def _stat(self, request):
        return _json(self._found(request.name)[1])

    def _delete(self, request):
        self._found(request.name)
        del self.objects[request.name]
        return Reply(204)

    def _list(self, request):
        prefix, delimiter = request.query.get("prefix", ""), request.query.get("delimiter")
        after = bytes.fromhex(request.query.get("pageToken", "")).decode()
        keys = {}
        for name in self.objects:
            if name.startswith(prefix):
                end = name.find(delimiter, len(prefix)) + 1 if delimiter else 0
                keys[name[:end] or name] = bool(end)
        rest = sorted(key for key in keys if key > after)
        page = rest[: min(self.page_size, int(request.query.get("maxResults", 1000)))]
        items = [self.objects[key][1] for key in page if not keys[key]]
        result = {"items": items, "prefixes": [key for key in page if keys[key]]}
        if len(rest) > len(page):
            result["nextPageToken"] = page[-1].encode().hex()
        if fields := request.query.get("fields"):
            named = set(re.findall(r"\w+", fields))
            result["items"] = [{key: one[key] for key in named & set(one)} for one in items]
            result = {key: value for key, value in result.items() if key in named}
        return _json({key: value for key, value in result.items() if value})

    def _download(self, request):
        data, resource = self._found(request.name)
        self._require(request.name, request.query)
        headers = {"x-goog-generation": resource["generation"]}
        if resource.get("contentEncoding") == "gzip":
            if "gzip" not in request.headers.get("accept-encoding", ""):
                return Reply(200, gzip.decompress(data), headers)
            headers["Content-Encoding"] = "gzip"
        if "range" not in request.headers:
            return Reply(200, data, headers | {"x-goog-hash": f"crc32c={resource['crc32c']}"})
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["range"])):
            raise Refusal(501, f"Not modelled: {request.headers['range']}")
        start, stop = int(span[1]), min(int(span[2]) + 1, len(data))
        if start >= stop:
            raise Refusal(416, "Request range not satisfiable")
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        return Reply(206, memoryview(data)[start:stop], headers)

    def _upload(self, request):
        if request.query.get("uploadType") == "multipart":
            boundary = re.search(r'boundary="(.+)"', request.headers["content-type"])[1]
            parts = request.body.split(f"--{boundary}".encode())[1:3]
            fields, data = (part.partition(b"\r\n\r\n")[2][:-2] for part in parts)
            return self._finish(json.loads(fields), data, request.query)
        if request.query.get("uploadType") != "resumable":
            raise Refusal(501, f"Not modelled: {request.query}")
        fields, session = json.loads(request.body), str(next(self.generations))
        self._require(fields["name"], request.query)
        self.sessions[session] = fields, request.query, []
        url = f"http://{request.headers['host']}/upload/storage/v1/b/bucket/o?upload_id={session}"
        return Reply(200, b"", {"Location": url})

    def _chunk(self, request):
        if request.query["upload_id"] not in self.sessions:
            raise Refusal(404, "No such upload.")
        if isinstance(session := self.sessions[request.query["upload_id"]], Reply):
            return session
        fields, query, chunks = session
        wanted = request.headers["content-range"]
        if not (span := re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+)", wanted)):
            raise Refusal(501, f"Not modelled: {wanted}")
        if span[1]:
            if (stored := sum(map(len, chunks)) - int(span[1])) < 0:
                raise Refusal(400, "The chunk starts after the end of the last one.")
            # The real service passes over bytes that it has already.
            chunks.append(request.body[stored:][: self.chunk_kept])
        if (size := sum(map(len, chunks))) < int(span[2]):
            if size % 2**18:
                raise Refusal(400, "A chunk must be a multiple of 256 KiB.")
            return Reply(308, b"", {"Range": f"bytes=0-{size - 1}"} if size else {})
        del self.sessions[request.query["upload_id"]]
        reply = self._finish(fields, b"".join(chunks), query)
        self.sessions[request.query["upload_id"]] = reply
        return reply

    def _finish(self, fields, data, query):
        if not set(fields) <= {"name", "crc32c", "metadata", "contentType"}:
            raise Refusal(501, f"Not modelled: {fields}")
        name = fields.pop("name")
        self._require(name, query)
        if self.write_gap and name in self.objects:
            last = datetime.datetime.fromisoformat(self.objects[name][1]["updated"])
            if time.time() - last.timestamp() < self.write_gap:
                raise Refusal(429, "The object exceeded the rate limit for mutation operations.")
        if self.checksums and "crc32c" in fields and fields["crc32c"] != _crc32c(data):
            raise Refusal(400, "Provided CRC32C doesn't match calculated CRC32C.")
        return _json(self.put(name, data, **fields))
