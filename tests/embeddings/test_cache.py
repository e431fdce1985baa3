import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oscc_tl.embeddings.store import VectorStore
from oscc_tl.images.source import Case, Source

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 4, 4, 3), np.uint8)


class TopRow:
    """An encoder that counts its work."""

    width, batch_size, seen = 12, 4, 0

    def __init__(self, key="a"):
        self.key = key

    def __call__(self, images):
        self.seen += len(images)
        return images[:, 0].reshape(-1, 12).astype("float32")


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path))
    return lambda: sorted(path for path in tmp_path.rglob("*") if path.is_file())


def vectors_of(images, store):
    cases = (Case(Source("", ""), None, 4, whole=image) for image in images)
    return np.concatenate([tiles.vectors for _, tiles in store.each(cases)])


def work(images=IMAGES, key="a", limit=10**6, views=1):
    encoder = TopRow(key)
    vectors = vectors_of(images, VectorStore(encoder, limit / 1e9, views))
    if views == 1:
        np.testing.assert_array_equal(vectors, images[:, 0].reshape(-1, 12))
    return encoder.seen


def test_a_vector_is_computed_once_for_each_network_image_and_view():
    assert [work(IMAGES[:6]), work(IMAGES[::-1]), work(), work(key="b")] == [6, 4, 0, 10]
    assert [work(views=8), work(views=8)] == [80, 0]


def test_a_pass_says_when_the_cache_spared_more_than_a_stray_copy():
    def cut_short(images):
        vectors_of(images, store := VectorStore(TopRow(), 1))
        return store.cut_short_by_cache

    images = np.random.default_rng(1).integers(0, 256, (60, 4, 4, 3), np.uint8)
    with_a_copy = images[[*range(30), 0]]
    assert [cut_short(with_a_copy), cut_short(images), cut_short(images)] == [False, True, True]


def test_damaged_entries_are_computed_again(entries):
    work()
    empty, cut, flipped, *_ = entries()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-4])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x7f")
    assert [work(), work()] == [3, 0]


def test_the_limit_drops_what_was_used_longest_ago(entries):
    work(key="old"), work(key="used")
    for path in entries():
        os.utime(path, (1, 1))
    work(key="used")
    size = entries()[0].stat().st_size
    work(key="new", limit=20.5 * size)
    assert sum(path.stat().st_size for path in entries()) == 20 * size
    assert [work(key="used"), work(key="new"), work(key="old")] == [0, 0, 10]


def test_several_writers_leave_whole_entries(entries):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: work(), range(4)))
    assert len(entries()) == 10 and work() == 0


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, capsys):
    (tmp_path / "features").mkdir()
    (tmp_path / "features" / "a").touch()
    assert [work(), work()] == [10, 10]
    assert "no more vectors are kept" in capsys.readouterr().err
