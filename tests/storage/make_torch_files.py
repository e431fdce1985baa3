"""Writes torch_files/ with PyTorch itself. From the checkout, with torch installed:

python -m tests.storage.make_torch_files
"""

import json
import lzma
from pathlib import Path

import torch

from tests.models.references.inputs import random_tensor

folder = Path(__file__).with_name("torch_files")
values = torch.arange(12.0).reshape(3, 4)
contents = {
    "clam": values,
    "trident": values.numpy(),
    "named": {"features": values.half(), "coords": 256 * torch.arange(6).reshape(3, 2), "n": 3},
    "views": {
        "turned": values.T,
        "part": values[1:, 1::2],
        "inner": {"brain": values.bfloat16(), "parameter": torch.nn.Parameter(values.double())},
        "scalar": torch.tensor(7),
    },
    "state": torch.nn.BatchNorm1d(2).state_dict(),
    "model": torch.nn.Linear(2, 2),
}
for name, content in contents.items():
    torch.save(content, folder / f"{name}.pt")
torch.save(contents["views"], folder / "views-old.pt", _use_new_zipfile_serialization=False)
torch.save(contents["views"], folder / "views-4.pt", pickle_protocol=4)

references = json.loads(
    lzma.decompress(Path("tests/models/references/references.json.xz").read_bytes())
)
shapes = references["tiny"]["uni"]["shapes"]
weights = {
    n: torch.tensor(random_tensor(n, s)).half() for n, s in shapes.items() if "head" not in n
}
torch.save(weights, folder / "tiny-uni.bin")
