"""Serving patients' images to one user of a machine that may have many."""

import html
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

import waitress
from flask import Flask, Response, abort, request, send_from_directory
from xstatic.pkg import leaflet

from oscc_tl.messages.errors import UserError
from oscc_tl.terminal.console import say
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.routes import routes

LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_MOST_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The address holds the token.
    "Referrer-Policy": "no-referrer",
    # No tissue stays in the browser's cache.
    "Cache-Control": "no-store",
}
# Windows takes types from its registry, which may call a script plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css"}


def application(cohort: Cohort, token: str) -> Flask:
    """All lies below /TOKEN/. A cookie would also be sent to other users' ports."""
    app = Flask(__name__, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    # Any port will do, since a tunnel's may differ.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.register_blueprint(routes(cohort), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that oscc-tl view printed.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get(f"/{token}/")
    @app.get(f"/{token}/<any(static, leaflet):folder>/<name>")
    def page(folder: str = "static", name: str = "index.html") -> Response:
        home = _STATIC if folder == "static" else leaflet.BASE_DIR
        return send_from_directory(home, name, mimetype=_TYPES.get(Path(name).suffix))

    return app


def _listening(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserError(f"--port must be from 1 to 65535, not {port}.")
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another --port, "
            "or none to get a free one."
        ) from error


def _open_in_browser(address: str, private: Path) -> None:
    """By way of a private file, since other users can read a browser's command line."""
    # Without a display, a browser for text would take over the terminal.
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
        return
    door = private / "open.html"
    door.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">')
    threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()


def serve(cohort: Cohort, port: int, browser: bool) -> None:
    """Until Ctrl-C."""
    token = secrets.token_urlsafe(24)
    # A page asks for many pieces at once, and that they queue is no news.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listening(port) as listener, tempfile.TemporaryDirectory() as private:
        port = listener.getsockname()[1]
        server = waitress.create_server(
            application(cohort, token),
            sockets=[listener],
            threads=8,
            max_request_body_size=_MOST_BYTES,
        )
        address = f"http://{LOOPBACK}:{port}/{token}/"
        say(f"Open {address}\nThe address is the key to these images. Stop with Ctrl-C.")
        if "SSH_CONNECTION" in os.environ:
            tunnel = f"ssh -N -L {port}:{LOOPBACK}:{port} {socket.gethostname()}"
            say(f"On your own computer, first run: {tunnel}")
        if browser:
            _open_in_browser(address, Path(private))
        server.run()
