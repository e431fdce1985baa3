"""What Reinhard, the median and each augmentation are worth, each alone. Give grouped data."""

import runner

PLAIN = {"stain": "none", "median": False, "views": "none", "zoom": 0.0, "stain_jitter": 0.0}
STEPS: dict[str, dict[str, object]] = {
    "nothing": {},
    "reinhard": {"stain": "reinhard"},
    "reinhard-plain": {"stain": "reinhard-plain"},
    "median": {"median": True},
    "five views": {"views": "paper"},
    "flips and turns": {"views": "flips"},
    "zoom": {"zoom": 0.5},
    "stain jitter": {"stain_jitter": 0.15},
}


def study() -> None:
    flags = runner.parser(__doc__)
    flags.add_argument("--model", help="as for train")
    options = flags.parse_args()
    shared = PLAIN | {"model": options.model, "test_views": 1}
    results = runner.run_all(options, [({"step": n}, shared | s) for n, s in STEPS.items()])
    # Runs of one seed share a split, so their differences are far steadier than their scores.
    plain = results[results.step == "nothing"].set_index("seed").balanced_accuracy
    results["balanced_accuracy_gain"] = results.balanced_accuracy - results.seed.map(plain)
    panels = {"balanced_accuracy": "Test balanced accuracy", "balanced_accuracy_gain": "Gain"}
    runner.summarise(options.out, results, ["step"], ["accuracy", *panels])
    runner.plot(options.out / "preprocessing.png", results, "step", panels)


if __name__ == "__main__":
    runner.main(study)
