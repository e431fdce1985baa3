"""Runs the tutorial and the examples with the tiny backbone, and parses every other command."""

import argparse
import functools
import importlib
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import oscc_tl
from oscc_tl.data.named.demo import write_cohort
from oscc_tl.planning.method import Method
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import Settings, setting_flags
from oscc_tl.terminal.command_line import build_parser
from tests.planning.test_plan import MANY_BAGS, SLIDES, TILES, plan_of
from tests.tiny import ROOT, record_of, tiny_backbone

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = [name for name in oscc_tl.__all__ if name.islower()]
OTHER_PROGRAMS = {"rm", "uvx", "uv", "cut", "ssh", "dask"}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    """The words of each line of shell, and of each script that the text names."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line, name, value in re.findall(r'^((\w+)="(.*)")$', script, re.M):
        script = re.sub(rf"\${name}\b", value, script.replace(line, ""))
    script = re.sub(r"^\(.*?\) > \S+$", "", script, flags=re.M | re.S)
    lines = [*script.splitlines(), *re.findall(r"`(python \w+/.*?)`", page.read_text("utf-8"))]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parser_of(name):
    return build_parser(getattr(oscc_tl, name), setting_flags() * (name in ("train", "study")))


def run(words):
    if words[0] != "oscc-tl":
        subprocess.run(" ".join(words), shell=True, check=True)
    elif words[1] not in ("view", "app"):
        importlib.import_module(f"oscc_tl.{words[1]}").main(words[2:])


@pytest.fixture
def workplace(tiny_set, tmp_path, monkeypatch):
    for name in ("images", "other-hospital"):
        for old, new in (("normal", "Normal"), ("tumour", "OSCC")):
            shutil.copytree(tiny_set / old, tmp_path / name / new)
    train = oscc_tl.train

    @functools.wraps(train)
    def quickly(**flags):
        flags["epochs"] = min(flags.get("epochs", 0), 2)
        flags |= {"image_size": 32, "report": False} | ({} if flags["epochs"] else {"folds": 2})
        flags.pop("model", None)
        return train(**{"backbone": tiny_backbone(), "precision": "float32"} | flags)

    monkeypatch.setitem(vars(oscc_tl), "train", quickly)
    monkeypatch.setattr(importlib.import_module("oscc_tl.train"), "train", quickly)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_tutorial(workplace):
    (workplace / "data_manifests").symlink_to(ROOT / "data_manifests")
    sheet = pd.read_csv(ROOT / "data_manifests" / "ebhi-patients.csv")
    for diagnosis, old, new in (
        ("Carcinoma", "OSCC", "Adenocarcinoma"),
        ("No carcinoma", "Normal", "Normal"),
    ):
        folder = workplace / "EBHI-SEG" / new
        (folder / "image").mkdir(parents=True)
        patients = sheet["Patient ID"][sheet["Diagnosis"] == diagnosis]
        files = sorted(workplace.glob(f"images/{old}/*"))
        for patient, file in zip(patients[:20], files[:20], strict=True):
            file.rename(folder / "image" / f"{patient}-1-400-001.png")
        shutil.copytree(folder / "image", folder / "label")
    for words in commands(DOCS / "tutorial.md"):
        run(words)
    assert len(pd.read_csv("runs/colon/groups.csv")) == 40
    assert set(pd.read_csv("scores.csv")["own_case"]) == {"held out"}
    assert len(pd.read_csv("scores_files/groups.csv")) == 20
    assert (workplace / "colon.keras").exists()


def test_the_demo_cuts_photographs_and_answers_for_each_patient(workplace):
    write_cohort(workplace / "runs" / "synthetic", patients=8)
    script = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    run(shlex.split(re.search(r"/(oscc-tl .*)", script)[1]))
    assert record_of(workplace / "runs" / "demo")["settings"]["treat_as"] == "bags"
    assert pd.read_csv("runs/demo/groups.csv")["group"].sort_values().tolist() == [*range(1, 9)]


def test_the_python_page(workplace):
    names = {}
    exec("\n".join(blocks(DOCS / "python.md", "python")), names)
    assert len(names["confusion"].matrices) == 6
    assert record_of(workplace / "runs" / "own")["model"]["depth"] == 2


def test_the_notebook(workplace):
    cells = json.loads((ROOT / "notebooks" / "colab.ipynb").read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    exec("\n".join(cell for cell in code if not cell.startswith("%")), {})
    assert "synthetic" in (workplace / "colab.onnx.md").read_text()


def test_the_config_file(tmp_path):
    (tmp_path / "c.toml").write_text(blocks(DOCS / "methods.md", "toml")[0])
    assert resolve_settings(None, tmp_path / "c.toml", {"data": "x"})[1].image_size == 112


def parse_script(words, monkeypatch):
    """Run one of our scripts as far as its flags."""

    def stopping(parser, *_):
        patch.undo()
        # Some scripts hand what they do not know to `train`.
        parser_of("train").parse_args([*parser.parse_known_args()[1], "--out", "x"])
        sys.exit(0)

    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.syspath_prepend((ROOT / words[0]).parent)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"^0$"):
        patch.setattr(argparse.ArgumentParser, "parse_known_args", stopping)
        runpy.run_path(ROOT / words[0], run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(page, monkeypatch):
    for program, *words in commands(page):
        if program == "oscc-tl":
            parser_of(words[0]).parse_args(words[1:])
        elif program == "python":
            parse_script(words, monkeypatch)
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "pip":
            for extra in re.findall(r"[\w-]+", words[-1].partition("[")[2]):
                assert f"\n{extra} =" in (ROOT / "setup.cfg").read_text()
        else:
            assert program in OTHER_PROGRAMS


def test_each_train_command_gets_the_method_that_its_page_means():
    """With the real model and flags, on the kind of data that the command names."""
    names = ("small", "paper", "paper-random", "tuned", "tuned-resnet")
    fine_tuned = {f"runs/{name}" for name in names}
    found = {}
    for words in (words for page in PAGES for words in commands(page)):
        if words[:2] != ["oscc-tl", "train"]:
            continue
        flags = vars(parser_of("train").parse_args(words[2:]))
        given = {name: flags[name] for name in flags.keys() & Settings.model_fields}
        given.pop("split_from", None)
        data, out = given.pop("data"), str(flags["out"])
        if "bags" in data or "features" in given.get("root", ""):
            table = MANY_BAGS
            wanted = Method.ATTENTION if out.endswith("attention") else Method.LINEAR_PROBE
        else:
            table = SLIDES if data in ("slides", "photographs") else TILES
            wanted = Method.FINE_TUNING if out in fine_tuned else Method.LINEAR_PROBE
        found[out] = plan_of(table.assign(site=table["label"]), flags.get("recipe"), **given)
        assert found[out].method.value is wanted, words
    assert fine_tuned < found.keys() and found["runs/mine"].split.value == 5


def test_every_flag_in_the_text_exists():
    flags = {flag for name in COMMANDS for flag in parser_of(name)._option_string_actions}
    for page in PAGES:
        text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
        ours = [s for s in text.split("`")[1::2] if s.startswith(("--", "oscc-tl", *COMMANDS))]
        foreign = {word for words in commands(page) if words[0] != "oscc-tl" for word in words}
        assert set(re.findall(r"--[\w-]+", " ".join(ours))) <= flags | foreign, page.name


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "data_manifests" / "README.md"]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, name, anchor)
