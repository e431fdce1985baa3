import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from oscc_tl.data.named.demo import write_demo
from tests.data.pictures import load


@pytest.mark.slow
def test_mean_colour_does_not_tell_the_classes_apart():
    demo = load("demo")
    assert demo.synthetic and demo.warnings == [] and len(demo.table) == 600
    for model in (LogisticRegression(max_iter=500), KNeighborsClassifier()):
        scores = cross_val_score(
            model,
            demo.colour[:, :3],
            demo.table["label"],
            groups=demo.table["group"],
            cv=GroupKFold(),
        )
        assert abs(np.mean(scores) - 1 / 3) < 0.07


def test_the_seed_decides_the_pixels(tmp_path):
    def contents(name, seed):
        write_demo(tmp_path / name, images_per_class=2, size=32, seed=seed)
        return [file.read_bytes() for file in sorted((tmp_path / name).glob("*/*"))]

    assert contents("a", 0) == contents("b", 0) != contents("c", 1)
