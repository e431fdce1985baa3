"""The warning that a pretrained network has stopped telling images apart."""

import numpy as np
import pytest

import oscc_tl
from oscc_tl.training.epochs import has_collapsed
from tests.models.building import REFERENCES, tensors_of, write_model
from tests.tiny import TINY

GUESSES, ONE_CLASS = [[48, 47], [160, 160]], [[0, 27], [0, 91]]


@pytest.mark.parametrize(
    ("trained", "validated", "expected"),
    [
        (GUESSES, ONE_CLASS, True),
        ([[0, 95], [0, 320]], ONE_CLASS, True),
        ([[70, 25], [80, 240]], ONE_CLASS, False),
        (GUESSES, [[1, 26], [0, 91]], False),
        ([[5, 5, 0], [5, 5, 0], [0, 0, 0]], [[3, 0, 0], [3, 0, 0], [3, 0, 0]], True),
    ],
)
def test_it_takes_chance_in_training_and_one_class_in_validation(trained, validated, expected):
    assert has_collapsed(np.array(trained), np.array(validated)) is expected


@pytest.mark.slow
def test_a_dead_network_is_named_once_while_it_trains(tiny_set, tmp_path, capsys):
    tensors = tensors_of(REFERENCES["tiny"]["uni"])
    model = write_model(tmp_path, "uni", tensors | {"norm.weight": 0 * tensors["norm.weight"]})
    flags = {"model": model, "image_size": 32, "freeze": 1.0, "learning_rate": 1e-9}
    oscc_tl.train(data=tiny_set, out=tmp_path / "run", **TINY | flags)
    assert capsys.readouterr().err.count("lower --learning-rate from 1e-09") == 1
