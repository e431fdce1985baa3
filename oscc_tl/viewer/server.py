"""Serving patients' images to one user of a machine that may have many."""

import html
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import waitress
from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from pydantic import ValidationError
from xstatic.pkg import leaflet

from oscc_tl.messages.errors import UserError
from oscc_tl.terminal.console import say

LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_MOST_BYTES = 100_000
# Long enough for a browser's first start.
_DOOR_SECONDS = 60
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


def static_file(name: str, folder: Path = _STATIC) -> Response:
    return send_from_directory(folder, name, mimetype=_TYPES.get(Path(name).suffix))


def _is_from_elsewhere() -> bool:
    """Another site may only lead here, as the file that opens the browser does."""
    headers, own = request.headers, request.host_url.rstrip("/")
    site = headers.get("Sec-Fetch-Site", "none")
    # Where a page sends no referrer, a browser may give its origin as null.
    origins = (own, "null") if site == "same-origin" else (own,)
    leads_here = request.method == "GET" and headers.get("Sec-Fetch-Mode") == "navigate"
    is_ours = site in ("none", "same-origin")
    return headers.get("Origin", own) not in origins or not (is_ours or leads_here)


def application(site: Blueprint, token: str) -> Flask:
    """All lies below /TOKEN/. A cookie would also be sent to other users' ports."""
    app = Flask(__name__, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    # Any port will do, since a tunnel's may differ.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.register_blueprint(site, url_prefix=f"/{token}")

    @app.before_request
    def admit() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that the command printed.")
        if _is_from_elsewhere():
            abort(403, "Only this server's own pages may ask it.")

    @app.after_request
    def restrict(response: Response) -> Response:
        for name, value in _HEADERS.items():
            # A report has a policy of its own, under which it runs no script.
            if name != "Content-Security-Policy" or name not in response.headers:
                response.headers[name] = value
        return response

    @app.errorhandler(ValidationError)
    def malformed(_: ValidationError) -> tuple[str, int]:
        return "The request is malformed.", 400

    @app.errorhandler(UserError)
    def problem(error: UserError) -> dict[str, str]:
        return {"problem": str(error)}

    @app.get(f"/{token}/<any(static, leaflet):folder>/<name>")
    def asset(folder: str, name: str) -> Response:
        return static_file(name, _STATIC if folder == "static" else Path(leaflet.BASE_DIR))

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


def _open_in_browser(address: str) -> None:
    """By way of a private file, since other users can read a browser's command line.

    A browser that is packaged as a snap sees neither the temporary folder nor hidden ones.
    """
    # Without a display, a browser for text would take over the terminal.
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
        return
    # If the home cannot be written, the address has been printed.
    with suppress(OSError), tempfile.TemporaryDirectory(prefix="oscc-tl-", dir=Path.home()) as own:
        door = Path(own, "open.html")
        door.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">')
        webbrowser.open(door.as_uri())
        time.sleep(_DOOR_SECONDS)


def serve(site: Blueprint, port: int, browser: bool) -> None:
    """Until Ctrl-C."""
    token = secrets.token_urlsafe(24)
    # A page asks for many pieces at once, and that they queue is no news.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listening(port) as listener:
        port = listener.getsockname()[1]
        server = waitress.create_server(
            application(site, token),
            sockets=[listener],
            threads=8,
            max_request_body_size=_MOST_BYTES,
        )
        address = f"http://{LOOPBACK}:{port}/{token}/"
        say(f"Open {address}\nThe address is the key to these files. Stop with Ctrl-C.")
        if "SSH_CONNECTION" in os.environ:
            tunnel = f"ssh -N -L {port}:{LOOPBACK}:{port} {socket.gethostname()}"
            say(f"On your own computer, first run: {tunnel}")
        if browser:
            threading.Thread(target=_open_in_browser, args=[address], daemon=True).start()
        server.run()
