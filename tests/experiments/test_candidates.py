"""The script that tries other defaults."""

import numpy as np
import pytest

from experiments import candidates
from oscc_tl.training import fit as fitting

pytestmark = pytest.mark.slow
SMALL = {"weights": "none", "image_size": 28, "precision": "float32", "stain_jitter": 0.0}


def test_no_fold_is_judged_on_its_test_rows(tiny_set):
    answers = candidates.out_of_fold(SMALL | {"data": tiny_set, "model": "resnet18", "epochs": 0})
    # Each row is tested in one fold of the five.
    assert answers.groupby(level=1).size().tolist() == [4] * 75
    assert answers.index.is_unique


def test_only_adapters_train_in_the_backbone(tiny_set, monkeypatch):
    fit, changed = fitting.fit, set()

    def watched(task, plan, network, *rest):
        before = network.backbone.get_weights()
        fit(task, plan, network, *rest)
        pairs = zip(network.backbone.weights, before, strict=True)
        changed.update(weight.name for weight, old in pairs if not np.array_equal(weight, old))

    monkeypatch.setattr(fitting, "fit", watched)
    before, after = candidates.with_adapters(
        SMALL | {"data": tiny_set, "epochs": 1, "freeze": 0.95, "head_start": "probe"}
    )
    assert changed == {"lora_kernel_a", "lora_kernel_b"}
    assert before.index.equals(after.index) and not np.allclose(before, after)
