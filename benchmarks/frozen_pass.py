"""Times DINOv2-small's frozen pass in float32 against Transformers', a batch of each in turn.

Taking turns lets both meet the same load. The peer's Python needs torch and transformers.
"""

import argparse
import subprocess
import sys
import time

import numpy as np
from measuring import with_spread

from oscc_tl.process.backend import start_backend

# Answers each line, a batch size, with the seconds and the CPU seconds that such a batch takes.
PEER = """
import sys, time, torch, transformers
model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
for line in sys.stdin:
    images = torch.randn(int(line), 3, 224, 224)
    wall, cpu = time.perf_counter(), time.process_time()
    with torch.inference_mode():
        model(images)
    print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)
"""


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--rounds", type=int, default=8, help="batches, after one to warm up")
    flags.add_argument("--torch-python", default=sys.executable, help="the peer's Python")
    options = flags.parse_args()
    start_backend(None)
    from oscc_tl.inference.encoders import open_encoder

    encoder = open_encoder("dinov2")
    images = np.random.default_rng(0).integers(0, 256, (encoder.batch_size, 224, 224, 3), np.uint8)
    seconds: dict[str, list[list[float]]] = {"oscc_tl": [], "Transformers": []}
    command = [options.torch_python, "-c", PEER]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdin and peer.stdout
        for _ in range(options.rounds + 1):
            wall, cpu = time.perf_counter(), time.process_time()
            encoder(images)
            seconds["oscc_tl"].append([time.perf_counter() - wall, time.process_time() - cpu])
            print(len(images), file=peer.stdin, flush=True)
            seconds["Transformers"].append([*map(float, peer.stdout.readline().split())])

    print("| How | Images/s | CPU ms an image |\n|---|---|---|")
    for name, rounds in seconds.items():
        walls, cpus = np.array(rounds[1:]).T / len(images)
        print(f"| {name} | {with_spread(list(1 / walls))} | {with_spread(list(1000 * cpus))} |")


if __name__ == "__main__":
    main()
