"""Web servers on loopback: Python's own, which ignores Range, and one with the habits of others."""

import contextlib
import functools
import gzip
import http.server
import os
import re
import threading
from pathlib import Path


class Plain(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(self.path)
        if code := self.server.fault(self):
            self.send_error(code)
        else:
            self.answer()

    def answer(self):
        super().do_GET()


class Ranged(Plain):
    """Each of the server's `habits` changes one thing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self):
        self.send_error(403)

    def answer(self):
        habits, path = self.server.habits, Path(self.translate_path(self.path))
        if "redirects" in habits and path.is_file() and "moved" not in self.path:
            return self.reply(302, {"Location": f"{self.path.partition('?')[0]}?moved=1", "Content-Length": 0}, b"")
        if not path.is_file():
            return super().answer()
        body, code = path.read_bytes(), 200
        headers = {"ETag": f'"{os.stat(path).st_mtime_ns}"', "Content-Type": self.guess_type(path)}
        if "encodes" in habits:
            body, headers["Content-Encoding"] = gzip.compress(body, 1, mtime=0), "gzip"
        if "calls .gz an encoding" in habits and path.suffix == ".gz":
            headers["Content-Encoding"] = "gzip"
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        ignores = "ignores ranges now and then" in habits and len(self.server.requests) % 3 == 0
        if asked and not ignores and not habits & {"chunked", "no length"}:
            start, stop = int(asked[1]), min(int(asked[2]) + 1, len(body))
            if start >= len(body):
                return self.reply(416, {"Content-Range": f"bytes */{len(body)}", "Content-Length": 0}, b"")
            if "short ranges" in habits:
                stop = min(stop, start + 30_000)
            if "wrong ranges" in habits and start:
                start, stop = 0, min(start, stop - start)
            if "no Content-Range" not in habits:
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
            body, code = body[start:stop], 206
        if "chunked" in habits:
            headers["Transfer-Encoding"] = "chunked"
            body = b"%x\r\n%s\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n"
        elif "no length" in habits:
            headers["Connection"] = "close"
        else:
            headers["Content-Length"] = len(body)
        if self.server.cuts and len(body) > 70_000:
            self.server.cuts -= 1
            body, self.close_connection = body[: len(body) // 2], True
        return self.reply(code, headers, body)

    def reply(self, code, headers, body):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64
    # How many more long replies are to be cut short.
    cuts = 0

    def fault(self, request):
        """An error status to answer with, if any."""

    def handle_error(self, *_):
        """A client may hang up once it has what it needs."""


@contextlib.contextmanager
def served(folder, habit="ranges"):
    handler = Plain if habit == "http.server" else Ranged
    with Server(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        server.habits, server.requests, server.url = {habit}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
