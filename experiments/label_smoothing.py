"""The CPLS paper's table: accuracy and ECE of four losses, and a sweep of CPLS's β and N."""

import runner


def study() -> None:
    flags = runner.parser(__doc__, recipe="cpls-paper")
    flags.add_argument("--models", nargs="+", default=["resnet18"])
    flags.add_argument("--betas", nargs="+", type=float, default=[0.5, 0.2, 0.8])
    flags.add_argument("--warmups", nargs="+", type=int, default=[5, 0, 20])
    options = flags.parse_args()
    # The first β and the first N are the centre; the sweep moves one at a time.
    sweep = [(beta, options.warmups[0]) for beta in options.betas]
    sweep += [(options.betas[0], warmup) for warmup in options.warmups[1:]]
    losses: dict[str, dict[str, object]] = {n: {"loss": n} for n in ("hard", "smooth", "online")}
    for beta, warmup in sweep:
        settings = {"loss": "cpls", "cpls_beta": beta, "cpls_warmup": warmup}
        losses[f"cpls beta {beta} N {warmup}"] = settings
    variants = [
        ({"model": model, "loss": name}, {"model": model} | settings)
        for model in options.models
        for name, settings in losses.items()
    ]
    results = runner.run_all(options, variants)
    panels = {
        "accuracy": "Test accuracy",
        "ece_before_temperature": "ECE before temperature",
        "ece": "ECE after temperature",
    }
    runner.summarise(options.out, results, ["model", "loss"], [*panels, "ece_floor"])
    runner.plot(options.out / "label_smoothing.png", results, "loss", panels, lines="model")


if __name__ == "__main__":
    runner.main(study)
