"""Accuracy, training time and trainable parameters against the frozen fraction."""

import runner

from oscc_tl.studies import catalogue


def study() -> None:
    flags = runner.parser(__doc__, recipe="oral-paper")
    flags.add_argument("--models", nargs="+", default=["resnet50"])
    flags.add_argument("--fractions", nargs="+", type=float, default=[0.25, 0.5, 0.75])
    options = flags.parse_args()
    runner.run(options, catalogue.freeze(options.models, options.fractions), "freeze_ablation")


if __name__ == "__main__":
    runner.main(study)
