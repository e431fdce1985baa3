"""A kind's own loss, compiled, on padded batches."""

import h5py
import numpy as np
import pandas as pd
import pytest

import oscc_tl
from tests.tiny import record_of

KINDS = {
    "grades": {"grades": ["a", "b", "c"]},
    "number": {"number_column": "depth"},
    "survival": {"time_column": "months", "event_column": "dead"},
}
FLAGS = {"aggregate": "attention", "val_fraction": 0.3, "test_fraction": 0.1, "report": False}


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("bags"), np.random.default_rng(0)
    signal = random.random(70)
    for number, strength in enumerate(signal):
        with h5py.File(folder / f"{number}.h5", "w") as bag:
            bag["features"] = (random.normal(size=(6, 8)) + 4 * strength).astype("float32")
    return pd.DataFrame(
        {
            "path": [str(folder / f"{number}.h5") for number in range(len(signal))],
            "label": np.take(list("abc"), (3 * signal).astype(int)),
            "depth": 10 * signal,
            "months": np.ceil(random.exponential(40 * np.exp(-3 * signal))),
            "dead": random.choice([0, 1, 1], len(signal)),
        }
    )


@pytest.mark.slow
@pytest.mark.both_backends
@pytest.mark.parametrize("kind", KINDS)
def test_an_epoch_that_learns_nothing_has_the_probes_loss(bags, tmp_path, kind):
    oscc_tl.train(data=bags, out=tmp_path, epochs=1, learning_rate=0, **FLAGS, **KINDS[kind])
    history = pd.read_csv(tmp_path / "history.csv")
    probe = record_of(tmp_path)["training"]["probe"]
    assert history["val_loss"][0] == pytest.approx(probe["val_loss"], rel=1e-3)
    assert history["accuracy"].isna().all()


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_random_head_learns_to_rank(bags, tmp_path):
    flags = FLAGS | {"head_start": "random", "learning_rate": 0.05, "epochs": 4}
    assert (
        oscc_tl.train(data=bags, out=tmp_path, **flags, **KINDS["survival"])["val"]["c_index"]
        > 0.65
    )
