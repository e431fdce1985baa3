"""Five default folds from the shell to the report: with an empty cache, and then again.

Other arguments go to `train`: --data, --root, --precision and so on.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measuring import watch, with_spread


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--earlier", type=Path, help="a checkout of version 0.2, to take turns with")
    flags.add_argument("--turns", type=int, default=3, help="of the repeat")
    options, others = flags.parse_known_args()
    checkouts = {"oscc_tl": Path(__file__).parents[1]}
    checkouts |= {"Version 0.2": options.earlier} if options.earlier else {}
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    scores = {}
    for turn, cache in enumerate(["empty", *["full"] * options.turns]):
        for name, checkout in checkouts.items():
            out = scratch / f"{name} {turn}"
            # -P keeps the working folder's checkout off the path.
            command = [sys.executable, "-P", "-m", "oscc_tl.train", "--folds", 5, "--out", out]
            places = {"OSCC_TL_CACHE": str(scratch / name), "PYTHONPATH": str(checkout.resolve())}
            seconds[name, cache].append(watch([*command, *others], places).wall_seconds)
            scores[name, cache] = json.loads((out / "metrics.json").read_bytes())["test"]
            print(f"{name}, {cache}: {seconds[name, cache][-1]:.1f} s", file=sys.stderr)
    print("| What | Cache | Seconds | Balanced accuracy | AUROC |\n|---|---|---|---|---|")
    for row, own in scores.items():
        cells = *row, with_spread(seconds[row]), f"{own['balanced_accuracy']:.1%}"
        print(f"| {' | '.join(cells)} | {own['auroc']:.4f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
