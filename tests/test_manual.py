"""Runs the manual's and the notebook's examples, with the tiny backbone in place of real ones."""

import functools
import importlib
import json
import re
import shlex
import shutil

import pytest

import oscc_tl
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import setting_flags
from oscc_tl.terminal.command_line import build_parser
from tests.tiny import ROOT, record_of, tiny_backbone

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for name, value in re.findall(r'^(\w+)="(.*)"$', script, re.M):
        script = script.replace(f"${name}", value)
    lines = script.splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("oscc-tl ")]


@pytest.fixture
def workplace(tiny_set, tmp_path, monkeypatch):
    for name in ("images", "other-hospital"):
        for old, new in (("normal", "Normal"), ("tumour", "OSCC")):
            shutil.copytree(tiny_set / old, tmp_path / name / new)
    train = oscc_tl.train

    @functools.wraps(train)
    def quickly(**flags):
        flags |= {"epochs": 2, "cpls_warmup": 0, "image_size": 32, "report": False}
        flags |= {"folds": 2} if "folds" in flags else {}
        flags |= {"epochs": 0, "seed": int("model" in flags)} if "folds" in flags else {}
        flags.pop("model", None)
        return train(**{"backbone": tiny_backbone(), "precision": "float32"} | flags)

    monkeypatch.setitem(vars(oscc_tl), "train", quickly)
    monkeypatch.setattr(importlib.import_module("oscc_tl.train"), "train", quickly)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_walk_through(workplace):
    for page in ("your-data.md", "predicting.md"):
        for name, *words in commands(ROOT / "docs" / page):
            importlib.import_module(f"oscc_tl.{name}").main(words)
    for made in ("runs/dino-vs-resnet/pairs.csv", "runs/external/report.html", "model.onnx.md"):
        assert (workplace / made).exists()
    (workplace / "c.toml").write_text(blocks(ROOT / "docs" / "your-data.md", "toml")[0])
    assert resolve_settings(None, workplace / "c.toml", {"data": "x"})[1].image_size == 112


def test_the_python_page(workplace):
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), names)
    assert len(names["confusion"].matrices) == 6
    assert record_of(workplace / "runs" / "own")["model"]["depth"] == 3


def test_the_notebook(workplace):
    cells = json.loads((ROOT / "notebooks" / "colab.ipynb").read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    exec("\n".join(cell for cell in code if not cell.startswith("%")), {})
    assert "synthetic" in (workplace / "colab.onnx.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for name, *words in commands(page):
        parser = build_parser(
            getattr(oscc_tl, name), setting_flags() * (name in ("train", "study"))
        )
        assert name in ("doctor", "view") or parser.parse_args(words).out
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
