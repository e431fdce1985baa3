"""What Reinhard, the median and each augmentation are worth, each alone. Give grouped data."""

import runner

from oscc_tl.studies import catalogue


def study() -> None:
    flags = runner.parser(__doc__)
    flags.add_argument("--model", help="as for train")
    options = flags.parse_args()
    steps = [step for step in catalogue.STEPS if step != "macenko"]
    runner.run(options, catalogue.preprocessing(steps), "preprocessing")


if __name__ == "__main__":
    runner.main(study)
