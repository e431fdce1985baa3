"""The oral paper's table: its models' scores, both McNemar tests, and their times."""

import runner

import oscc_tl
from oscc_tl.studies import catalogue
from oscc_tl.studies.planning import run_folder

MODELS = ["vgg16", "vgg19", "inceptionv3", "resnet50", "mobilenet", "baseline"]


def study() -> None:
    flags = runner.parser(__doc__, recipe="oral-paper")
    flags.add_argument("--models", nargs="+", default=MODELS)
    options = flags.parse_args()
    design = catalogue.models(options.models)
    runner.run(options, design, "compare_models")
    # McNemar's test between two models needs the same test images: those of one seed.
    for seed in options.seeds if len(design.arms) > 1 else []:
        folders = [run_folder(options.out, arm, seed) for arm in design.arms]
        oscc_tl.compare(folders, out=options.out / f"pairs_seed{seed}", overwrite=True)


if __name__ == "__main__":
    runner.main(study)
