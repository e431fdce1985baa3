"""Accuracy, training time and trainable parameters against the frozen fraction."""

import runner


def study() -> None:
    flags = runner.parser(__doc__, recipe="oral-paper")
    flags.add_argument("--models", nargs="+", default=["resnet50"])
    flags.add_argument("--fractions", nargs="+", type=float, default=[0.25, 0.5, 0.75])
    options = flags.parse_args()
    variants = [
        ({"model": model, "fraction": fraction}, {"model": model, "freeze": fraction})
        for model in options.models
        for fraction in options.fractions
    ]
    results = runner.run_all(options, variants)
    panels = {
        "accuracy": "Test accuracy",
        "training_seconds": "Training time, seconds",
        "trainable_parameters": "Trainable parameters",
    }
    runner.summarise(options.out, results, ["model", "fraction"], ["balanced_accuracy", *panels])
    runner.plot(options.out / "freeze_ablation.png", results, "fraction", panels, lines="model")


if __name__ == "__main__":
    runner.main(study)
