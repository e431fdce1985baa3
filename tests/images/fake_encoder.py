"""`embed` without a network: a vector is the mean colour of each quarter of a tile."""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from oscc_tl.data.scenes import given_scales, list_scenes
from oscc_tl.jobs.embedding import job
from oscc_tl.outputs import adding


def quarters(images):
    return np.reshape(images, (-1, 2, 16, 2, 16, 3)).mean((2, 4)).reshape(-1, 12).astype("f4")


class Quarters:
    width, batch_size, image_size, precision = 12, 5, 32, "float32"

    def __init__(self, model="quarters", **_):
        self.key, self.source, self.seen = f"key of {model}", {"model": str(model)}, 0
        self.stored_key = self.key
        weights = SimpleNamespace(sha256=None, licence="none")
        self.record = SimpleNamespace(name=str(model), image_size=32, weights=weights)

    def key_in(self, precision):
        return self.key

    def __call__(self, images):
        self.seen += len(images)
        return quarters(images)


class Meeting(Quarters):
    """Holds its first batch until another process has one too."""

    def __init__(self, meeting):
        super().__init__()
        self._meeting = meeting

    def __call__(self, images):
        (self._meeting / str(os.getpid())).touch()
        deadline = time.monotonic() + 100
        while len(list(self._meeting.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return super().__call__(images)


if __name__ == "__main__":
    data, out, meeting = map(Path, sys.argv[1:])
    flags = job.TilingFlags(32, None, None, None, None, False, True, None, None)
    listing, encoder = list_scenes(data, None), Meeting(meeting)
    with adding(out, "embed", job.NAMES, shared=True) as output:
        job.run_embedding(
            listing, given_scales(listing.table, None), encoder, 0, flags, output, out
        )
    print(encoder.seen)
