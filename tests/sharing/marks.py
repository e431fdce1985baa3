"""Marked values to plant in a sheet and in paths, and a search for them in files, unpacked."""

import base64
import io
import re
import zipfile
import zlib
from contextlib import suppress

import pandas as pd

MARK = "ZQX"
# Names and paths, hospital numbers, and birth dates.
_MARKS = re.compile(rb"(?i:zqx[a-z]{4})|\b7704\d\d1\b|1951-0")
# The files of a run, a comparison or a study that the manual says can be sent.
SENDABLE = ("report.html", "methods.md", "references.bib", "figures/*", "tables/*")
# For a subprocess: it ends before ONNX Runtime could start with telemetry, or a socket be used.
GUARD = """
import os, sys
def guard(event, details):
    starts = event == "import" and details[0].startswith("onnxruntime")
    if (starts and os.environ.get("ORT_DISABLE_TELEMETRY") != "1") or event in (
        "socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"
    ):
        print("It would report home:", event, details, flush=True)
        os._exit(1)
sys.addaudithook(guard)
"""


def marked_sheet(patients=12):
    return pd.DataFrame(
        {
            "patient": f"{MARK}case{n}",
            "label": ("normal", "tumour")[n % 2],
            "Who": f"{MARK}name {'ABCDEFGHIJKLMNOP'[n]}",
            "UR": f"7704{n * 7 % 90 + 10}1",
            "Geb": f"1951-0{n % 3 + 1}-04",
            "Bemerkung": {1: f"{MARK}twin", 4: f"{MARK}moved away"}.get(n, ""),
            "surgeon": f"{MARK}surgeon{n % 2}",
            "age": str(31 + 4 * n) if n else f"{MARK}asked",
            "smoking": ("pipe", "never")[n % 2] if n else f"{MARK}quit",
        }
        for n in range(patients)
    )


def unpacked(content):
    """The bytes themselves, and whatever is zipped, deflated or in base64 inside them."""
    yield content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))
    for text in re.findall(rb"base64,([\w+/=\s]+)", content):
        yield from unpacked(base64.b64decode(text))
    if content.startswith(b"%PDF"):
        for stream in re.findall(rb"stream\n(.*?)endstream", content, re.S):
            with suppress(zlib.error):
                # Text is in two bytes a letter, and is cut wherever two letters are kerned.
                yield re.sub(rb"\0|\)\s*-?[\d.]+\s*\(", b"", zlib.decompress(stream))


def marks_in(*files, paths=()):
    """Each marked value, or one of `paths`, with the name of the file that holds it."""
    assert files
    found = set()
    for file in files:
        for part in unpacked(file.read_bytes()):
            part = re.sub(rb"base64,[\w+/=\s]+", b"", part)
            marks = _MARKS.findall(part) + [p for p in map(bytes, paths) if p in part]
            found |= {(file.name, mark) for mark in marks}
    return found


def sendable(folder):
    return [file for pattern in SENDABLE for file in folder.glob(pattern)]


def files_in(path):
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
