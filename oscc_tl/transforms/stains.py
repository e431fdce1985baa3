"""The stain normalisations that --stain names."""

from collections.abc import Callable
from functools import partial

from oscc_tl.transforms.macenko import Macenko
from oscc_tl.transforms.normalisation import StainNormalisation
from oscc_tl.transforms.reinhard import Reinhard

STAINS: dict[str, Callable[[], StainNormalisation]] = {
    "reinhard": partial(Reinhard, guarded=True, name="reinhard"),
    "reinhard-plain": partial(Reinhard, guarded=False, name="reinhard"),
    "macenko": partial(Macenko, name="macenko"),
}
