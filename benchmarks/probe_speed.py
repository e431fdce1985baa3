"""Five default folds from the shell to the report: with an empty cache, and then again.

Other arguments go to `train`: --data, --root, --precision and so on.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import watch


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--earlier", type=Path, help="a checkout of version 0.2, to take turns with")
    flags.add_argument("--cache", type=Path, help="one that both have filled: time only the repeat")
    options, others = flags.parse_known_args()
    checkouts = {"oscc_tl": Path(__file__).parents[1], "Version 0.2": options.earlier}
    print("| What | Cache | Seconds | AUROC |\n|---|---|---|---|")
    for cache in ["full"] if options.cache else ["empty", "full"]:
        for name, checkout in checkouts.items():
            if checkout is None:
                continue
            out = scratch / f"{name} {cache}"
            # -P keeps the working folder's checkout off the path.
            command = [sys.executable, "-P", "-m", "oscc_tl.train", "--folds", 5, "--out", out]
            places = {"OSCC_TL_CACHE": str(options.cache or scratch / name)}
            places["PYTHONPATH"] = str(checkout.resolve())
            seconds = watch([*command, *others], places).wall_seconds
            auroc = json.loads((out / "metrics.json").read_bytes())["test"]["auroc"]
            print(f"| {name} | {cache} | {seconds:.0f} | {auroc:.4f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
