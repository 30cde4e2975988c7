"""The same files as a web server, S3 and the Hugging Face Hub would serve them."""

import hashlib
import json
import re
import time
from collections import Counter
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

import pytest

from tests.storage.web_server import ranged

MODIFIED = "Fri, 01 Jan 2027 00:00:00 GMT"
PAGE = 2


def only(*kinds):
    """For a test that takes the fixture `site`."""
    return pytest.mark.parametrize("site", kinds, indirect=True)


def digest(value):
    return hashlib.sha1(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


class Site:
    def __init__(self):
        self.files = {}
        self.log = []
        self.script = []
        """For the next requests for a file's bytes: a status, a whole reply, "cut" or None."""
        self.denied = False
        self.sent = []
        """The size of each reply that held a file's bytes."""
        self.epoch = 0

    def __call__(self, request):
        url = urlsplit(request.path)
        self.log.append((request.path, request.headers.get("Authorization")))
        if self.denied:
            return 403, {}, b""
        return self.answer(request, unquote(url.path), dict(parse_qsl(url.query)))

    def faulty(self, status, headers, body):
        fault = self.script.pop(0) if self.script else None
        if fault == "cut":
            return status, headers | {"Content-Length": len(body)}, body[: len(body) // 2]
        if fault:
            return fault if isinstance(fault, tuple) else (fault, {}, b"")
        self.sent.append(len(body))
        return status, headers, body

    def signed(self, path):
        """An address that is good until `epoch` changes, and only exactly as it is written."""
        return f"{path}?Credential=key%2F{self.epoch}%2Fs3&Signature=SECRET%3D%7E"


class WebSite(Site):
    ranges = True
    validators = True

    def answer(self, request, path, query):
        if path.startswith("/moved/"):
            return 302, {"Location": self.signed(path.removeprefix("/moved"))}, b""
        if query and request.path != self.signed(path):
            return 403, {}, b""
        if (data := self.files.get(path[1:])) is None:
            return 404, {}, b""
        headers = {"ETag": f'"{digest(data)}"'} if self.validators else {}
        return self.faulty(
            *(ranged(request, data, headers) if self.ranges else (200, headers, data))
        )


class S3Site(Site):
    def answer(self, request, path, query):
        bucket, _, key = path[1:].partition("/")
        if bucket != "bucket":
            return self.error(404, "NoSuchBucket")
        if query.get("list-type") == "2":
            return self.listing(query)
        if not key:
            return 200, {}, b""
        if (data := self.files.get(key)) is None:
            return self.error(404, "NoSuchKey")
        headers = {"ETag": f'"{digest(data)}"', "Last-Modified": MODIFIED}
        if request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]:
            return self.error(412, "PreconditionFailed")
        reply = ranged(request, data, headers)
        return reply if request.command == "HEAD" else self.faulty(*reply)

    def error(self, status, code):
        return status, {}, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()

    def listing(self, query):
        prefix, rows = query.get("prefix", ""), {}
        for key, data in sorted(self.files.items()):
            if end := query.get("delimiter") and key.find("/", len(prefix)) + 1:
                key = key[:end]
                rows[key] = f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
            else:
                rows[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size>"
                    f'<ETag>"{digest(data)}"</ETag>'
                    "<LastModified>2027-01-01T00:00:00.000Z</LastModified></Contents>"
                )
        found = [row for key, row in rows.items() if key.startswith(prefix)]
        at = int(query.get("continuation-token", 0))
        page, more = found[at : at + PAGE], at + PAGE < len(found)
        page.append(f"<KeyCount>{len(page)}</KeyCount>")
        page.append(f"<IsTruncated>{str(more).lower()}</IsTruncated>")
        page.append(f"<NextContinuationToken>{at + PAGE}</NextContinuationToken>" * more)
        return 200, {}, f"<ListBucketResult>{''.join(page)}</ListBucketResult>".encode()


class HubSite(Site):
    """The dataset owner/name. Each state of `files` that is asked about becomes a commit.

    Files come from signed addresses at `cdn`, and requests count against the anonymous quotas.
    """

    def __init__(self):
        super().__init__()
        self.commits = {}
        self.cdn = ""
        self.gated = False
        self.clock = time
        self.quotas = {"api": 500, "resolvers": 3000}
        self.used = Counter()
        self.window = None
        self.calls = Counter()
        """By action, since the start."""
        self.page = PAGE

    def answer(self, request, path, query):
        if path.startswith("/cdn/"):
            return self.download(request, path)
        head = digest(sorted((name, hash(data)) for name, data in self.files.items()))
        self.commits[head] = dict(self.files)
        route = r"(?:/api)?/datasets/owner/name(?:/([\w-]+)/([^/]+)/?(.*))?"
        if path.startswith("/datasets/owner/renamed/"):
            return 307, {"Location": request.path.replace("renamed", "name")}, b""
        if not (match := re.fullmatch(route, path.replace("/renamed/", "/name/"))):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        action, revision, name = match.groups()
        if refusal := self.counted(action):
            return refusal
        commit = head if revision in (None, "main") else revision
        if (files := self.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if action in (None, "revision"):
            return 200, {}, json.dumps({"id": "owner/name", "sha": commit}).encode()
        if action == "resolve" and self.gated:
            message = "Access to dataset owner/name is restricted."
            return 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": message}, b""
        if action == "resolve" and name in files:
            return 302, {"Location": self.cdn + self.signed(quote(f"/cdn/{commit}/{name}"))}, b""
        if action == "tree" and (rows := self.tree(files, name, query["recursive"].lower())):
            stop = int(query.get("cursor", 0)) + self.page
            more = f"http://{request.headers['Host']}{request.path.split('&cursor')[0]}"
            link = {"Link": f'<{more}&cursor={stop}>; rel="next"'} if stop < len(rows) else {}
            return 200, link, json.dumps(rows[stop - self.page : stop]).encode()
        if action == "paths-info":
            wanted = dict(parse_qsl(request.body.decode()))["paths"]
            rows = [row for row in self.tree(files, "", "true") if row["path"] == wanted]
            return 200, {}, json.dumps(rows).encode()
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    def counted(self, action):
        now, quota = self.clock.time(), "resolvers" if action == "resolve" else "api"
        if self.window is None or now >= self.window + 300:
            self.window, self.used = now, Counter()
        self.used[quota] += 1
        if self.used[quota] > self.quotas[quota]:
            self.calls["refused"] += 1
            return 429, {"RateLimit": f'"{quota}";r=0;t={int(self.window + 300 - now)}'}, b""
        self.calls[action] += 1
        return None

    def download(self, request, path):
        if request.path != self.signed(quote(path)) or "Authorization" in request.headers:
            return 403, {}, b""
        _, _, commit, name = path.split("/", 3)
        return self.faulty(*ranged(request, self.commits[commit][name], {}))

    def tree(self, files, folder, recursive):
        prefix, rows = f"{folder}/" if folder else "", {}
        for name, data in files.items():
            rows[name] = {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
            while name := name.rpartition("/")[0]:
                rows[name] = {"type": "directory", "path": name, "oid": digest(name)}
        return [
            row
            for name, row in rows.items()
            if name.startswith(prefix) and (recursive == "true" or "/" not in name[len(prefix) :])
        ]
