"""The sentences on how a model learned to outline, and how it draws."""

from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.segmentation.class_map import SMOOTHING
from oscc_tl.tasks.segmentation.task import MOST_PATCHES, Segmentation

_READ = {
    "depths": "several depths of the network, which was run only as far as the deepest of them",
    "early": "several of its early blocks",
    "last": "the last feature map",
}


def head_sentence(record: RunRecord) -> str:
    side = record.data.cut.patches_across if record.data.cut else 0
    return (
        f"Its head was one dense layer, which answered for each of a tile's {side} × {side} "
        f"patches from that patch's features in {_READ[record.settings.pooling]}."
    )


def sample_sentences() -> list[str]:
    return [
        "Those folds saw a subsample, and the strength was scaled in proportion for the whole.",
        f"The target was each class's share of a patch, in a sample of up to {MOST_PATCHES:,} "
        "patches that were mostly tissue. Pictures weighed the same, and then classes.",
    ]


def drawing_sentences(task: Segmentation) -> list[str]:
    restored = ", which restored the classes' own frequencies" if task.outside else ""
    return [
        "The probe's outputs became probabilities by a softmax, with a slope and biases that were "
        f"fitted on the inner folds' outputs{restored}.",
        "Where tiles overlapped, probabilities were averaged with weights that fell towards each "
        f"tile's edge. They were smoothed by a Gaussian with an SD of {SMOOTHING:g} patches, each "
        "point of tissue took its likeliest class, and polygons followed the boundaries.",
    ]
