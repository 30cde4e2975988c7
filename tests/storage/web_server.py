"""A loopback HTTP server for small stand-ins of web servers, S3, the Hub and a token service."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(answer, tls=None):
    """Yields the address. `answer(request)` returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(OSError):
                super().handle()

        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            headers = {"Content-Length": len(body), **headers}
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
            self.close_connection |= len(body) < headers["Content-Length"]

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def ranged(request, data, headers):
    """The reply that honours the request's Range."""
    span = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not span:
        return 200, headers, data
    start, stop = int(span[1]), min(int(span[2]) + 1, len(data))
    if start >= stop:
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    sent = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
    return 206, headers | sent, data[start:stop]
