import os

import h5py
import numpy as np
import pytest

import oscc_tl
from oscc_tl.images import stamps
from tests.data.pictures import save, texture


@pytest.mark.parametrize("quickly_read", [0, 2**25])
def test_any_edit_shows_though_size_and_date_are_kept(tmp_path, monkeypatch, quickly_read):
    monkeypatch.setattr(stamps, "_QUICKLY_READ", quickly_read)
    (tmp_path / "a").mkdir()
    (slide := tmp_path / "a.mrxs").write_bytes(bytes(10**6))
    (part := tmp_path / "a/Data0000.dat").write_bytes(bytes(10**6))
    seen = {stamps.content_stamp(slide)}
    for file in (slide, part):
        status = file.stat()
        file.write_bytes(bytes(200_000) + b"x" + bytes(799_999))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        seen |= {stamps.content_stamp(slide), stamps.content_stamp(slide)}
    assert len(seen) == 3


@pytest.mark.slow
@pytest.mark.parametrize("treat_as", ["bags", "tiles"])
def test_an_edited_picture_is_embedded_again(tmp_path, tiny_run, treat_as):
    def vectors(pixels, out):
        flags = {"model": tiny_run, "out": tmp_path / out, "treat_as": treat_as}
        oscc_tl.embed(save(tmp_path / "in/a.tif", pixels), **flags)
        if treat_as == "tiles":
            return np.load(tmp_path / out / "embeddings.npz")["features"]
        with h5py.File(tmp_path / out / "bags/a.h5") as bag:
            return bag["features"][:]

    pixels = texture(0, 448)
    before, sampled = vectors(pixels, "out"), stamps.sampled_stamp(tmp_path / "in/a.tif")
    pixels[70:200] = texture(1, 448)[70:200]
    after = vectors(pixels, "out")
    assert stamps.sampled_stamp(tmp_path / "in/a.tif") == sampled
    assert not np.allclose(after, before) and np.allclose(after, vectors(pixels, "fresh"))
