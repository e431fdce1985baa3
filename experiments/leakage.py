"""One model on a grouped split, on a random one, and with copies made before the split."""

import runner

from oscc_tl.studies import catalogue


def study() -> None:
    flags = runner.parser(__doc__)
    flags.add_argument("--model", help="as for train")
    options = flags.parse_args()
    runner.run(options, catalogue.leakage(), "leakage")


if __name__ == "__main__":
    runner.main(study)
