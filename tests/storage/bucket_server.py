"""`bucket_api` on a loopback port, with latency and faults. `Bucket` runs it as a process.

It takes pickled calls on standard input, answers them on standard output, and ends with its input.
"""

import asyncio
import pickle
import random
import sys
import threading
import time
from collections import Counter

from tests.storage.bucket_api import Api, parse, refusal

FAULTS = ("503", "429", "cut", "lost", "flip")


class Server(Api):
    def __init__(self):
        super().__init__()
        self.latency = 0.0
        self.fault_rate = 0.0
        self.faults = FAULTS
        self.seed = 0
        self.script = []
        """(kind of request or name, fault or None) pairs, each spent on the next such request."""
        self.log = []
        self.seen = Counter()
        self.in_flight = self.most_in_flight = self.connections = 0

    def reset(self):
        self.__init__()

    def configure(self, **settings):
        assert set(settings) <= set(vars(self)), settings
        vars(self).update(settings)

    def get(self, name):
        return getattr(self, name)

    def contents(self, prefix):
        return {name: data for name, (data, _) in self.objects.items() if name.startswith(prefix)}

    def names(self, prefix):
        return sorted(self.contents(prefix))

    def remove(self, prefix):
        for name in self.names(prefix):
            del self.objects[name]

    def serve(self, request, transport):
        fault = self._fault(request)
        if fault == "flip" and _carries_data(request):
            # In a multipart body the object's bytes come last, before the closing boundary.
            end = request.body.rindex(b"\r\n--") if request.kind == "upload" else len(request.body)
            request = request._replace(body=_flipped(request.body, end - 1))
        if fault == "lapse":
            self.sessions.clear()
        kept, self.chunk_kept = self.chunk_kept, 2**18 if fault == "part" else self.chunk_kept
        if fault == "wait":
            reply = refusal(request.kind, 429, "Slow down.")._replace(headers={"Retry-After": 150})
        elif fault in ("503", "429", "401"):
            reply = refusal(request.kind, int(fault), "Try again later.")
        else:
            reply = self.answer(request)
        body, self.chunk_kept = reply.body, kept
        if fault == "flip" and request.kind == "download" and reply.status < 300 and body:
            body = _flipped(body, random.Random(self.seed + len(self.log)).randrange(len(body)))
        entry = {"kind": request.kind, "name": request.name or request.query.get("prefix", "")}
        entry |= {"status": reply.status, "bytes": len(body), "fault": fault, "at": time.time()}
        entry["received"] = len(request.body)
        self.log.append(entry | {"query": request.query, "token": request.headers.get(_AUTH)})
        headers = {**reply.headers, "Content-Length": len(body)}
        lines = [f"HTTP/1.1 {reply.status} -", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        head = "\r\n".join(lines).encode()
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        asyncio.get_running_loop().call_later(
            self.latency, self._send, transport, head, body, fault
        )

    def _send(self, transport, head, body, fault):
        self.in_flight -= 1
        if fault != "lost" and not transport.is_closing():
            body = body[: len(body) // 2] if fault == "cut" else body
            for part in [head + body] if len(body) < 2**16 else [head, body]:
                transport.write(part)
        if fault in ("cut", "lost"):
            transport.close()

    def _fault(self, request):
        for at, (kind, _) in enumerate(self.script):
            if kind in (request.kind, request.name):
                return self.script.pop(at)[1]
        if not self.fault_rate:
            return None
        # Drawn by what is asked and how often, so that the order of requests matters little.
        key = request.kind, request.name, request.headers.get("range")
        self.seen[key] += 1
        draw = random.Random(f"{self.seed} {key} {self.seen[key]}")
        flips = request.kind == "download" or _carries_data(request)
        faults = [fault for fault in self.faults if flips or fault != "flip"]
        return draw.choice(faults) if faults and draw.random() < self.fault_rate else None


_AUTH = "authorization"


def _carries_data(request):
    multipart = request.query.get("uploadType") == "multipart"
    chunk = request.kind == "chunk" and bool(request.body)
    return chunk or (multipart and b"\r\n\r\n\r\n--" not in request.body[-99:])


def _flipped(data, at):
    data = bytearray(data)
    data[at] ^= 1
    return bytes(data)


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server = server
        self.parts, self.size, self.head = [], 0, None

    def connection_made(self, transport):
        self.transport = transport
        self.server.connections += 1

    def data_received(self, data):
        if self.head is None:
            head, found, data = b"".join([*self.parts, data]).partition(b"\r\n\r\n")
            self.parts = [] if found else [head]
            if not found:
                return
            first, *lines = head.decode().split("\r\n")
            headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
            self.head = *first.split()[:2], headers
        self.parts.append(data)
        self.size += len(data)
        if self.size >= int(self.head[2].get("content-length", 0)):
            request = parse(*self.head, b"".join(self.parts))
            self.parts, self.size, self.head = [], 0, None
            self.server.serve(request, self.transport)


def main():
    loop, server = asyncio.new_event_loop(), Server()
    listening = loop.create_server(lambda: _Connection(server), "127.0.0.1", 0, backlog=1024)
    port = loop.run_until_complete(listening).sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def obey(method, arguments, options):
        return pickle.dumps(getattr(server, method)(*arguments, **options))

    answer = pickle.dumps(port)
    while True:
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
        try:
            call = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        answer = asyncio.run_coroutine_threadsafe(obey(*call), loop).result()


if __name__ == "__main__":
    main()
