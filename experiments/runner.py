"""What the studies share: their flags, running what is not yet finished, tables and plots."""

import argparse
import json
import multiprocessing
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.artist import setp
from matplotlib.figure import Figure

import oscc_tl

SCORES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "ece")
# A variant is the columns that tell it apart in results.csv, and its settings for `train`.
Variant = tuple[dict[str, Any], dict[str, Any]]
_PASSED_ON = ("data", "root", "recipe", "config", "weights", "image_size", "epochs", "backend")


def parser(description: str | None, recipe: str = "default") -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--data", required=True, help="as for train")
    flags.add_argument("--out", required=True, type=Path, help="a folder for runs and results")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    flags.add_argument("--recipe", default=recipe, help=f"default: {recipe}")
    flags.add_argument("--config", help="a TOML file with any other settings of train")
    for name in ("--root", "--weights", "--backend"):
        flags.add_argument(name, help="as for train")
    for name in ("--image-size", "--epochs"):
        flags.add_argument(name, type=int, help="as for train")
    flags.add_argument("--jobs", type=int, default=1, help="runs at once; above 1, none is timed")
    return flags


def main(study: Callable[[], None]) -> None:
    try:
        study()
    except oscc_tl.UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def _train(folder: Path, settings: dict[str, Any], alone: bool) -> None:
    untimed = folder.with_name(f"{folder.name}.untimed")
    if not alone and not (folder / "metrics.json").exists():
        untimed.touch()
    log = folder.with_name(f"{folder.name}.log")
    with log.open("a", encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        oscc_tl.train(out=folder, resume=True, **settings)


def _row(folder: Path) -> dict[str, Any]:
    run, metrics = (json.loads((folder / f"{n}.json").read_bytes()) for n in ("run", "metrics"))
    row = {score: metrics["test"][score] for score in (*SCORES, "ece_before_temperature")}
    row |= {"ece_floor": metrics["test"]["ece_floor"], "test_images": metrics["test"]["images"]}
    row |= {f"val_{score}": metrics.get("val", {}).get(score) for score in SCORES[:2]}
    row |= {
        key: run["model"][key] for key in ("parameters", "trainable_parameters", "frozen_depth")
    }
    row |= {key: run["training"][key] for key in ("epochs_run", "best_epoch", "device")}
    timed = not folder.with_name(f"{folder.name}.untimed").exists()
    row["training_seconds"] = run["training"]["seconds"] if timed else float("nan")
    row["prediction_ms"] = 1000 * run["training"]["prediction_seconds"] if timed else float("nan")
    return row | {"run": f"runs/{folder.name}"}


def run_all(options: argparse.Namespace, variants: Sequence[Variant]) -> pd.DataFrame:
    """Train each variant with each seed, resuming or skipping earlier work. Writes results.csv."""
    shared = {name: getattr(options, name) for name in _PASSED_ON} | {"report": False}
    (options.out / "runs").mkdir(parents=True, exist_ok=True)
    planned = []
    for seed in options.seeds:
        for columns, settings in variants:
            name = re.sub(r"[^\w.]+", "-", "_".join(map(str, columns.values())))
            folder = options.out / "runs" / f"{name}_seed{seed}"
            planned.append((columns | {"seed": seed}, folder, shared | settings | {"seed": seed}))

    rows = []
    # Neither backend survives a fork.
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"))
    try:
        runs = [pool.submit(_train, folder, s, options.jobs == 1) for _, folder, s in planned]
        for (columns, folder, _), run in zip(planned, runs, strict=True):
            run.result()
            rows.append(columns | _row(folder))
            pd.DataFrame(rows).to_csv(options.out / "results.csv", index=False)
            print(f"{len(rows)} of {len(planned)} done: {folder}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return pd.DataFrame(rows)


def _mean_and_spread(values: pd.Series) -> str:
    known = values.dropna().astype(float)
    if known.empty:
        return "not measured"
    name = str(values.name)
    if name.removeprefix("val_").startswith(SCORES):
        known, form = 100 * known, ".1f"
    else:
        form = ",.0f" if known.mean() >= 10 else ".2g"
    spread = f" ± {known.std():{form}}" if known.nunique() > 1 else ""
    return f"{known.mean():{form}}{spread}"


def summarise(out: Path, results: pd.DataFrame, by: list[str], columns: list[str]) -> None:
    """Write and print table.md: mean ± SD over seeds, with scores in per cent."""
    lines: list[list[object]] = [[*by, "runs", *columns], ["---"] * (len(by) + 1 + len(columns))]
    for key, runs in results.groupby(by, sort=False):
        lines.append([*key, len(runs), *(_mean_and_spread(runs[name]) for name in columns)])
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    (out / "table.md").write_text(table, encoding="utf-8")
    print(table)


def plot(
    path: Path, results: pd.DataFrame, x: str, panels: Mapping[str, str], lines: str | None = None
) -> None:
    """A panel for each column in `panels`: mean ± SD against `x`, a series for each of `lines`."""
    figure = Figure((4.5 * len(panels), 4), layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    numeric = pd.api.types.is_numeric_dtype(results[x])
    for axes, (column, title) in zip(all_axes, panels.items(), strict=True):
        for name, runs in results.groupby(lines, sort=False) if lines else [(None, results)]:
            scores = runs[column].astype(float).groupby(runs[x], sort=numeric).agg(["mean", "std"])
            style = "o-" if numeric else "o"
            axes.errorbar(
                scores.index, scores["mean"], scores["std"], fmt=style, capsize=3, label=name
            )
        axes.set(xlabel=x.replace("_", " "), title=title)
        axes.grid(alpha=0.3)
        if not numeric:
            setp(axes.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    if lines:
        all_axes[0].legend()
    figure.savefig(path, dpi=130)
