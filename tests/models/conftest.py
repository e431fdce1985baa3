import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from oscc_tl.models.pretrained import sources

COMMIT = "c0ffee" + "0" * 34


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, with the headers by which the hub names commits, gaps and gates."""

    def send_head(self):
        self.server.asked.append(self.path)
        if "/gated/" in self.path:
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        return super().send_head()

    def end_headers(self):
        file, revision = Path(self.translate_path(self.path)), self.path.split("/")[-2]
        self.send_header("X-Repo-Commit", COMMIT if revision == "main" else revision)
        if file.is_file():
            self.send_header("ETag", hashlib.sha1(file.read_bytes()).hexdigest())
        elif "/gated/" not in self.path:
            self.send_header("X-Error-Code", "EntryNotFound")
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local stand-in for Keras's storage and for the hub, with an empty cache for each."""
    from huggingface_hub import constants

    folder = tmp_path / "served"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as running:
        running.folder, running.asked = folder, []
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{running.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(sources, "KERAS_STORAGE", f"{address}/keras/")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("KERAS_HOME", str(tmp_path))
        yield running
        running.shutdown()
