"""The CPLS paper's table: accuracy and ECE of four losses, and a sweep of CPLS's β and N."""

import runner

from oscc_tl.studies import catalogue


def study() -> None:
    flags = runner.parser(__doc__, recipe="cpls-paper")
    flags.add_argument("--models", nargs="+", default=["resnet18"])
    flags.add_argument("--betas", nargs="+", type=float, default=[0.5, 0.2, 0.8])
    flags.add_argument("--warmups", nargs="+", type=int, default=[5, 0, 20])
    options = flags.parse_args()
    design = catalogue.smoothing(options.models, options.betas, options.warmups)
    runner.run(options, design, "label_smoothing")


if __name__ == "__main__":
    runner.main(study)
