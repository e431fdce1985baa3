"""Self-contained HTML pages. Every value is escaped, so that users' text stays text."""

import base64
import io

import jinja2
import numpy as np
from PIL import Image

from oscc_tl.messages.words import counted, plural
from oscc_tl.report.wording.scores import BASELINE_NAMES, shown, shown_interval, shown_p

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("oscc_tl.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.globals.update(
    counted=counted,
    plural=plural,
    shown=shown,
    shown_interval=shown_interval,
    shown_p=shown_p,
    BASELINE_NAMES=BASELINE_NAMES,
)


def render(template_name: str, **context: object) -> str:
    return _ENVIRONMENT.get_template(template_name).render(**context)


def uri(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode('ascii')}"


def data_uri(image: np.ndarray) -> str:
    """A uint8 RGB image as the `src` of an <img>."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=90, subsampling=0)
    return uri(buffer.getvalue(), "jpeg")
