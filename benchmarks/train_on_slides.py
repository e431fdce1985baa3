"""`train` on generated slides: against `embed` and `train`, again, and on many more."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import Timing, watch
from PIL import Image
from slide_memory import write_pyramid


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("tiles", type=Path, help="class folders; each slide repeats one image")
    flags.add_argument("--slides", type=int, default=10)
    flags.add_argument("--side", type=int, default=4096)
    flags.add_argument("--model", default="resnet18")
    flags.add_argument("--many", type=int, default=100, help="slides of a last run; 0 skips it")
    options = flags.parse_args()
    classes = [sorted(folder.iterdir()) for folder in sorted(options.tiles.glob("*/"))[:2]]
    for name, count in (("few", options.slides), ("many", options.many)):
        (scratch / name).mkdir()
        for number in range(count):
            tissue = Image.open(classes[number % 2][number]).convert("RGB")
            write_pyramid(scratch / name / f"P{number}_HE.tif", options.side, tissue, "jpeg")
        rows = [f"P{number},{('Normal', 'OSCC')[number % 2]}" for number in range(count)]
        (scratch / f"{name}.csv").write_text("\n".join(["patient,label", *rows]))

    def run(cache: str, command: str, *words: object) -> Timing:
        program = [sys.executable, "-m", f"oscc_tl.{command}", *words]
        return watch(program, {"OSCC_TL_CACHE": str(scratch / cache)})

    def one_command(name: str, out: str) -> Timing:
        data = ["--data", scratch / name, "--labels", scratch / f"{name}.csv", "--no-report"]
        model = ["--model", options.model, "--recipe", "probe"]
        return run(f"{name}-cache", "train", *data, *model, "--out", scratch / out)

    def show(how: str, *timings: Timing) -> None:
        seconds, peak = sum(t.wall_seconds for t in timings), max(t.peak_host_gb for t in timings)
        print(f"| {how} | {seconds:.0f} | {peak:.2f} |", flush=True)

    print("| How | Wall s | Peak GB |\n|---|---|---|")
    words = ["--labels", scratch / "few.csv", "--model", options.model, "--microns-per-pixel", 0.5]
    bags = ["--data", scratch / "bags" / "manifest.csv", "--no-report", "--out", scratch / "two"]
    show(
        "`embed`, then `train`",
        run("parts", "embed", scratch / "few", *words, "--out", scratch / "bags"),
        run("parts", "train", *bags),
    )
    show("`train`", one_command("few", "one"))
    show("The same again", one_command("few", "again"))
    if options.many:
        show(f"{options.many} slides", one_command("many", "more"))
    again = json.loads((scratch / "again" / "run.json").read_text())
    print(f"Tiles a slide: {again['data']['cut']['tiles']}")
    print(f"The network's seconds a slide in the repeat: {again['training']['prediction_seconds']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
