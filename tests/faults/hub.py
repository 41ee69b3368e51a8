"""A model hub on loopback, which can fall silent or hang up."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    """Every repository holds `files`. Those in `cut` break off halfway."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.cut, self.silent, self.requests = files, set(), False, []
        self.address, self.closing = f"http://127.0.0.1:{self.server_port}", threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server, self.path.partition("/resolve/main/")[2]
        hub.requests.append((self.command, self.path, self.headers["User-Agent"]))
        if hub.silent:
            hub.closing.wait()
            return
        listing = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in hub.files]}
        body = hub.files.get(name) if name else json.dumps(listing).encode()
        missing = "RepoNotFound" if "/nobody/" in self.path else body is None and "EntryNotFound"
        body = b"" if missing else body
        self.send_response(404 if missing else 200)
        self.send_header("X-Error-Code", missing or "")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            with suppress(OSError):  # The client left.
                self.wfile.write(body[: len(body) // 2] if name in hub.cut else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
