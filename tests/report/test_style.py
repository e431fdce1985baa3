import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from oscc_tl.report.style import COLUMN, figure_style, save_figure


@pytest.mark.parametrize("dpi", [150, 300, 600])
def test_long_labels_stay_inside_the_figure(tmp_path, dpi):
    with figure_style():
        figure = Figure((2 * COLUMN, 1))
        axes = figure.subplots()
        axes.set_yticks([0.5], ["cpls beta 0.5 N 1"])
        axes.text(1.03, 0.5, "no difference shown", transform=axes.transAxes)
        save_figure(figure, tmp_path, "wide", dpi)
    with Image.open(tmp_path / "wide.png") as picture:
        assert np.array(picture.convert("L"))[:, [0, -1]].min() == 255
