"""Against files that PyTorch 2.13 wrote: see make_torch_files.py."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from oscc_tl.storage.torch_files import NotPlainArrays, read_arrays

FILES = Path(__file__).with_name("torch_files")
VALUES = np.arange(12.0).reshape(3, 4)
VIEWS = {"turned": VALUES.T, "part": VALUES[1:, 1::2], "scalar": 7}
VIEWS |= {"inner.brain": VALUES, "inner.parameter": VALUES}
STATE = {"weight": [1, 1], "bias": [0, 0], "running_mean": [0, 0], "running_var": [1, 1]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clam", {"": VALUES}),
        ("trident", {"": VALUES}),
        ("named", {"features": VALUES, "coords": 256 * np.arange(6).reshape(3, 2)}),
        ("state", STATE | {"num_batches_tracked": 0}),
        *((name, VIEWS) for name in ("views", "views-old", "views-4")),
    ],
)
def test_what_pytorch_wrote(name, expected):
    arrays = read_arrays(FILES / f"{name}.pt")
    assert set(arrays) == set(expected)
    for key, stored in arrays.items():
        assert stored.shape == np.shape(expected[key])
        np.testing.assert_array_equal(stored.read(), expected[key])


def test_nothing_that_a_file_asks_for_is_done(tmp_path):
    class Wish:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"features": Wish()}, 2))
    for file in (tmp_path / "a.pt", FILES / "model.pt"):
        with pytest.raises(NotPlainArrays, match="plain tensors"):
            read_arrays(file)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["views", "views-old", "trident"])
def test_damage_gives_one_kind_of_error(name, tmp_path):
    whole, rng, refused = (FILES / f"{name}.pt").read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=100):
        changed = whole[:place] + rng.bytes(1) + whole[place + 1 :]
        for content in (whole[:place], changed):
            (tmp_path / "a.pt").write_bytes(content)
            try:
                for stored in read_arrays(tmp_path / "a.pt").values():
                    stored.read()
            except NotPlainArrays:
                refused += 1
    assert refused > 100
