"""The sentences on how a model learned to outline, and how it draws."""

from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.segmentation.class_map import SMOOTHING

_READ = {
    "depths": "several depths of the network",
    "early": "several of its early blocks",
    "last": "the last feature map",
}


def head_sentence(record: RunRecord) -> str:
    return (
        "Its head was one dense layer, which gave class probabilities for each patch of a tile "
        f"from that patch's features in {_READ[record.settings.pooling]}."
    )


def sample_sentence(record: RunRecord) -> str:
    frequencies = (
        ", and the bias restored their own frequencies" if record.task.state["outside"] else ""
    )
    return (
        "It learned each class's share of a patch, from a sample of the patches that were mostly "
        f"tissue. Classes weighed the same in the regression{frequencies}."
    )


def drawing_sentences() -> list[str]:
    return [
        "Where tiles overlapped, their probabilities were averaged with weights that fell towards "
        f"each tile's edge, and then smoothed by a Gaussian with an SD of {SMOOTHING:g} patches. "
        "Each place of tissue took its likeliest class, and polygons followed the boundaries.",
        "Nothing else was calibrated.",
    ]
