"""The release's number, and a digest that tells two commits of one release apart."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.4.0"


@cache
def source_digest(package: Path = Path(__file__).parent) -> str:
    """The same for a checkout and its wheel, whatever their line endings."""
    sources = {file.relative_to(package).as_posix(): file for file in package.rglob("*.py")}
    digest = hashlib.sha256()
    for name in sorted(name for name in sources if "/." not in f"/{name}"):
        digest.update(f"{name}\0{sources[name].read_text('utf-8')}\0".encode())
    return digest.hexdigest()
