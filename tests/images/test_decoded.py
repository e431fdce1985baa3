from collections import Counter

import numpy as np
import pytest

import oscc_tl
from oscc_tl.data.named.demo import write_cohort
from oscc_tl.images import decoded, reading
from oscc_tl.images.decoded import decoding_once
from tests.data.pictures import save, texture
from tests.tiny import tiny_backbone


@pytest.fixture
def decodes(monkeypatch):
    counts, decode = Counter(), reading._decode

    def counting(content, path, how):
        counts[path.name] += 1
        return decode(content, path, how)

    monkeypatch.setattr(reading, "_decode", counting)
    monkeypatch.setattr(decoded, "FEWEST_PIXELS", 0)
    return counts


def test_a_kept_picture_is_the_same_until_its_file_changes(tmp_path, decodes):
    with decoding_once():
        for seed in (0, 1):
            path = save(tmp_path / "a.bmp", texture(seed))
            first, second = reading.read_image(path), reading.read_image(path)
            np.testing.assert_array_equal(second, texture(seed))
            assert (second.format, second.info) == (first.format, first.info)
    assert decodes == {"a.bmp": 2}


def test_pictures_beyond_the_room_are_decoded_again(tmp_path, decodes, monkeypatch):
    monkeypatch.setattr(decoded, "MOST_BYTES", texture(0).nbytes)
    with decoding_once():
        for seed in (0, 1, 0, 1):
            image = reading.read_image(save(tmp_path / f"{seed}.png", texture(seed)))
            np.testing.assert_array_equal(image, texture(seed))
    assert decodes == {"0.png": 1, "1.png": 2}


def test_without_a_scratch_folder_pictures_are_still_read(tmp_path, decodes, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(path := save(tmp_path / "a.png", texture(0))))
    with decoding_once():
        assert reading.read_image(path) == reading.read_image(path)
    assert decodes == {"a.png": 2}


@pytest.mark.slow
def test_each_command_decodes_a_photograph_once(tmp_path, decodes):
    write_cohort(cohort := tmp_path / "cohort", patients=8)
    (sheet,), run = cohort.rglob("*.csv"), tmp_path / "run"
    data = {"data": cohort, "labels": sheet, "label_column": "Diagnosis"}
    model = {"backbone": tiny_backbone(), "image_size": 32, "epochs": 0, "precision": "float32"}
    for command in (
        lambda: oscc_tl.train(out=run, folds=2, report=False, **data, **model),
        lambda: oscc_tl.predict(run, cohort, out=tmp_path / "scores.csv"),
        lambda: oscc_tl.evaluate(run, out=tmp_path / "scored", report=False, **data),
    ):
        decodes.clear()
        command()
        assert len(decodes) >= 8 and set(decodes.values()) == {1}
