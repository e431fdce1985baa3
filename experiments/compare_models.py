"""The oral paper's table: its models' scores, both McNemar tests, and their times."""

import json

import runner

import oscc_tl

MODELS = ["vgg16", "vgg19", "inceptionv3", "resnet50", "mobilenet", "baseline"]


def study() -> None:
    flags = runner.parser(__doc__, recipe="oral-paper")
    flags.add_argument("--models", nargs="+", default=MODELS)
    options = flags.parse_args()
    results = runner.run_all(options, [({"model": m}, {"model": m}) for m in options.models])

    # The paper's test weighs one model's false positives against its false negatives.
    metrics = [json.loads((options.out / run / "metrics.json").read_bytes()) for run in results.run]
    tests = [scores["test"]["mcnemar_one_model"] or {} for scores in metrics]
    results["mcnemar_one_model_p"] = [test.get("p") for test in tests]
    results.to_csv(options.out / "results.csv", index=False)
    # The usual test is between two models, which need the same test images: those of one seed.
    for seed, runs in results.groupby("seed"):
        if len(runs) > 1:
            folders = [options.out / run for run in runs.run]
            oscc_tl.compare(folders, out=options.out / f"pairs_seed{seed}", overwrite=True)

    columns = [*runner.SCORES[:5], "mcnemar_one_model_p", "training_seconds", "prediction_ms"]
    runner.summarise(options.out, results, ["model"], [*columns, "parameters"])
    panels = {"accuracy": "Test accuracy", "training_seconds": "Training time, seconds"}
    runner.plot(options.out / "compare_models.png", results, "model", panels)


if __name__ == "__main__":
    runner.main(study)
