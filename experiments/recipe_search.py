"""Candidates for the default recipe, one change each. Only validation scores are shown."""

import runner

from oscc_tl.studies.design import Arm, Study

# Spelled out, so that the search does not move when the default recipe does.
START: dict[str, object] = {
    "model": "dinov2",
    "learning_rate": 3e-5,
    "freeze": 0.5,
    "layer_decay": 1.0,
    "schedule": "cosine",
    "weight_averaging": 0.0,
    "stain": "none",
    "stain_jitter": 0.0,
    "zoom": 0.0,
    "test_views": 1,
}
CHANGES: dict[str, dict[str, object]] = {
    "start": {},
    "resnet50": {"model": "resnet50", "learning_rate": 1e-3},
    "resnet18": {"model": "resnet18", "learning_rate": 1e-3},
    "freeze 0.25": {"freeze": 0.25},
    "freeze 0.75": {"freeze": 0.75},
    "freeze 0 with layer rates": {"freeze": 0.0, "layer_decay": 0.05, "learning_rate": 1e-4},
    "rate 1e-4": {"learning_rate": 1e-4},
    "halving schedule": {"schedule": "halving"},
    "weight averaging": {"weight_averaging": 0.9},
    "reinhard": {"stain": "reinhard"},
    "stain jitter": {"stain_jitter": 0.15},
    "zoom": {"zoom": 0.5},
    "eight test views": {"test_views": 8},
}


def study() -> None:
    flags = runner.parser(__doc__)
    flags.add_argument("--candidates", nargs="+", choices=CHANGES, default=list(CHANGES))
    options = flags.parse_args()
    arms = [Arm({"candidate": name}, START | CHANGES[name]) for name in options.candidates]
    design = Study("recipe_search", arms, ("val_accuracy", "val_balanced_accuracy"), split="val")
    runner.run(options, design, design.name)


if __name__ == "__main__":
    runner.main(study)
