"""A loopback server, for the tests of downloads."""

import contextlib
import functools
import http.server
import threading

import pytest


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, notes what was asked for, and cuts short a file whose name says so."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path.lstrip("/"))
        super().do_GET()

    def copyfile(self, source, output):
        with contextlib.suppress(ConnectionError):
            output.write(source.read(3 if "cut" in self.path else -1))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves its `folder` at its `address`."""
    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.folder, server.asked, server.address = folder, [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
