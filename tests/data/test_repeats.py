"""What a second load of a set takes from the cache, and what it never may."""

import os
import shutil
from collections import Counter

import imagecodecs
import numpy as np
import pandas as pd
import pytest

from oscc_tl.data import scan
from oscc_tl.images import reading
from oscc_tl.images.source import Case, key_of
from oscc_tl.messages.errors import UserError
from tests.data.pictures import load, save, texture, write_pyramid, write_set


@pytest.fixture
def folder(tmp_path):
    write_set(tmp_path / "set")
    return tmp_path / "set"


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    return lambda: [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*arguments):
            # A slide is known by its thumbnail, so it is always opened.
            counts.update([name] * (getattr(arguments[-1], "name", "") != "slide.tif"))
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(reading, "opened"), count(scan, "find_copies"), count(Case, "sample")
    return counts


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.table, other.table)
    pd.testing.assert_frame_equal(one.left_out, other.left_out)
    assert (one.tiling, one.reading, one.warnings) == (other.tiling, other.reading, other.warnings)
    rows = np.arange(len(one.table))
    assert [one.case(row).key for row in rows] == [other.case(row).key for row in rows]
    for name in ("colour", "signatures", "sizes"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    np.testing.assert_array_equal(one.images(rows), other.images(rows))


def test_a_repeat_decodes_and_searches_nothing_and_gives_the_same_set(folder, work):
    save(folder / "OSCC" / "copy.png", texture(0)[::-1])
    save(folder / "OSCC" / "large.png", texture(50, 128))
    save(folder / "OSCC" / "glass.png", np.full((128, 128, 3), 250, np.uint8))
    (folder / "OSCC" / "deep.png").write_bytes(
        imagecodecs.png_encode(texture(51).astype(np.uint16) * 16)
    )
    write_pyramid(folder / "OSCC" / "slide.tif", texture(52, 256), 0.5)
    plain = load(folder, feature_cache=False, microns_per_pixel=0.5)
    assert len(plain.cut) == 2 and len(plain.left_out) == 3 and plain.reading.camera_bits
    first = load(folder, microns_per_pixel=0.5)
    assert len(work) == 3
    work.clear()
    again = load(folder, microns_per_pixel=0.5)
    assert all(again.case(row).key for row in range(len(again.table))) and not work
    assert_same(plain, first), assert_same(plain, again)


def test_pixels_are_decoded_when_they_are_wanted_and_only_once(folder, work):
    load(folder)
    dataset = load(folder)
    work.clear()
    dataset.images([7, 3, 7])
    assert work["opened"] == 2
    for case in map(dataset.case, range(20)):
        assert key_of(case.sample(1)[0]) == case.key
    assert work["opened"] == 20


def test_a_file_changed_under_its_name_size_and_date_is_seen(folder):
    path = save(folder / "OSCC" / "x.bmp", texture(60))
    before, stale = path.stat(), (load(folder), load(folder))[1]
    save(path, texture(0))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_same(changed := load(folder), load(folder, feature_cache=False))
    assert str(path) in set(changed.left_out["path"])
    with pytest.raises(UserError, match=r"x\.bmp has changed since the run began"):
        stale.images(np.arange(21))


def test_the_cache_obeys_its_flags_and_names_no_file(folder, entries, work):
    load(folder, feature_cache=False)
    assert not entries()
    load(folder, feature_cache_gb=5e-6)
    assert 0 < sum(path.stat().st_size for path in entries()) <= 5000
    load(folder)
    kept = b"".join(path.name.encode() + path.read_bytes() for path in entries())
    assert b"OSCC" not in kept and b"Normal" not in kept
    work.clear()
    load(shutil.move(folder, folder.with_name("moved")))
    assert not work
