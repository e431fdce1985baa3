"""The five studies. In each, a model's first arm is its reference."""

from collections.abc import Collection, Sequence
from typing import Any

from oscc_tl.settings.model_names import FROM_SCRATCH
from oscc_tl.studies.design import Arm, Study

PLAIN = {
    "stain": "none",
    "median": False,
    "views": "none",
    "zoom": 0.0,
    "stain_jitter": 0.0,
    "test_views": 1,
}
STEPS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "reinhard": {"stain": "reinhard"},
    "reinhard-plain": {"stain": "reinhard-plain"},
    "macenko": {"stain": "macenko"},
    "median": {"median": True},
    "five views": {"views": "paper"},
    "flips and turns": {"views": "flips"},
    "zoom": {"zoom": 0.5},
    "stain jitter": {"stain_jitter": 0.15},
}
AUGMENTATIONS = ("five views", "flips and turns")
LOSSES = ("hard", "smooth", "online", "cpls")
MCNEMAR = ("false_positives", "false_negatives", "mcnemar_one_model_chi2", "mcnemar_one_model_p")
SPLITS = ("grouped", "random", "copies")


def freeze(models: Sequence[str], fractions: Sequence[float]) -> Study:
    arms = [
        Arm({"model": model, "fraction": share}, {"model": model, "freeze": share}, fine_tunes=True)
        for model in models
        for share in fractions
    ]
    costs = ("training_seconds", "trainable_parameters")
    means = ("balanced_accuracy", "accuracy", *costs)
    return Study("freeze", arms, means, facts=("frozen_depth", *costs), costs=costs)


def models(names: Sequence[str]) -> Study:
    means = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcnemar_one_model_p")
    times = ("training_seconds", "prediction_ms")
    # --weights is for the networks that have any.
    own = {name: {"weights": "none"} for name in FROM_SCRATCH}
    return Study(
        "models",
        [Arm({"model": name}, {"model": name} | own.get(name, {})) for name in names],
        (*means, *times, "parameters"),
        facts=("licence", "parameters", "image_size", "epochs_run", *times),
        costs=("training_seconds", "parameters"),
        more=(
            ("scores", "Test scores, %", ("accuracy", "precision", "recall", "f1")),
            ("mcnemar", "McNemar's test of each model's two kinds of error", MCNEMAR),
        ),
    )


def smoothing(
    models: Sequence[str],
    betas: Sequence[float],
    warmups: Sequence[int],
    losses: Collection[str] = LOSSES,
) -> Study:
    # Naming even the hard loss asks for fine-tuning, so all arms are trained alike.
    chosen: dict[str, dict[str, Any]] = {
        loss: {"loss": loss} for loss in LOSSES[:-1] if loss in ("hard", *losses)
    }
    # The first β and the first N are the centre; the sweep moves one at a time.
    sweep = [(beta, warmups[0]) for beta in betas] + [(betas[0], n) for n in warmups[1:]]
    for beta, warmup in sweep if "cpls" in losses else []:
        settings = {"loss": "cpls", "cpls_beta": beta, "cpls_warmup": warmup}
        chosen[f"cpls beta {beta} N {warmup}"] = settings
    for name, settings in chosen.items():
        if name != "smooth":
            settings["smoothing"] = None
    arms = [
        Arm({"model": model, "loss": name}, {"model": model} | settings, fine_tunes=True)
        for model in models
        for name, settings in chosen.items()
    ]
    errors = ("ece_before_temperature", "ece")
    return Study(
        "smoothing",
        arms,
        ("accuracy", *errors, "ece_floor"),
        scores=("balanced_accuracy", *errors),
        facts=("accuracy", "best_epoch", "ece_floor"),
        diagrams=True,
    )


def preprocessing(steps: Collection[str], kept: Collection[str] = ()) -> Study:
    """Each step alone, against none. The settings `kept` are left as all arms share them."""
    plain = {name: value for name, value in PLAIN.items() if name not in kept}
    arms = [
        Arm({"step": step}, plain | settings, fine_tunes=step in AUGMENTATIONS)
        for step, settings in STEPS.items()
        if step in ("nothing", *steps)
    ]
    return Study("preprocessing", arms, ("accuracy", "balanced_accuracy", "balanced_accuracy_gain"))


def leakage(splits: Collection[str] = SPLITS) -> Study:
    arms = {
        "grouped": Arm({"split": "grouped"}),
        "random": Arm({"split": "random"}, {"ignore_groups": True}),
        "copies": Arm({"split": "copies before the split"}, {"ignore_groups": True}, copies=True),
    }
    chosen = [arm for name, arm in arms.items() if name in ("grouped", *splits)]
    return Study("leakage", chosen, ("accuracy", "balanced_accuracy"), paired=False)
