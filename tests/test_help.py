"""What a user is told before anything runs: help, completion, an editor's hints, examples."""

import doctest
import importlib
import inspect
import shlex
import typing
from pathlib import Path
from types import SimpleNamespace

import keras
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.jobs.training.facts import plan_for
from oscc_tl.planning.facts import Asked
from oscc_tl.settings import Settings, setting_flags
from oscc_tl.settings.keywords import SettingKeywords
from oscc_tl.terminal.help_pages import TOPICS
from oscc_tl.terminal.parser import build_parser
from tests.tiny import command


def parser_of(name, whole=False):
    more = setting_flags() if name in ("train", "study") else []
    return build_parser(getattr(oscc_tl, name), more, whole)


def help_of(name, page, capsys):
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"oscc_tl.{name}").main([page])
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ["train", "study"])
def test_the_first_page_is_short_and_the_rest_goes_by_topic(name, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    first, whole = help_of(name, "--help", capsys), help_of(name, "--help-all", capsys)
    assert len(first.splitlines()) <= 45 and f"\n  oscc-tl {name} " in first
    assert all(f"\n{topic}:\n" in whole for topic in TOPICS.values())


@pytest.mark.parametrize("name", oscc_tl._COMMANDS)
def test_no_flag_has_two_defaults(name):
    assert all(action.help.count("by default") <= 1 for action in parser_of(name, True)._actions)


@pytest.mark.parametrize(
    ("file", "model"), [("png", "dinov2"), ("png", "resnet18"), ("png", "baseline"), ("h5", None)]
)
def test_a_default_that_follows_the_data_is_given_in_words(file, model, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png")
    cases = {"path": str(tmp_path / f"a.{file}"), "label": ["a", "b"] * 60}
    table = pd.DataFrame(cases | {"group": [*map(str, range(120))]})
    asked = Settings(data="x", **({"model": model} if model else {}))
    used = plan_for(Asked(asked), table, None).settings
    # Bags have no network to choose, and nothing to feed.
    flags = [flag for flag in setting_flags() if flag.name not in ("model", "feed")]
    changed = [flag for flag in flags if getattr(used, flag.name) != getattr(asked, flag.name)]
    assert len(changed) >= 3 and not [f.name for f in changed if "by default" not in f.help]


def test_an_editor_sees_each_flag_as_a_keyword_of_its_type():
    def kinds(annotation):
        return set(typing.get_args(annotation)) or {annotation}

    keywords = typing.get_type_hints(SettingKeywords, localns={"pd": pd})
    assert set(keywords) == {flag.name for flag in setting_flags()}
    for flag in setting_flags():
        if flag.default == ():
            assert "Sequence[str" in str(keywords[flag.name])
        else:
            assert kinds(keywords[flag.name]) - {Path, pd.DataFrame} == kinds(flag.kind), flag.name
    for function in (oscc_tl.train, oscc_tl.study):
        assert function.__annotations__["settings"] == typing.Unpack[SettingKeywords]


def run_examples(public, names):
    examples = doctest.DocTestParser().get_examples(public.__doc__)
    assert examples
    exec("".join(example.source for example in examples), names)


@pytest.mark.parametrize("name", oscc_tl._COMMANDS)
def test_a_functions_example_does_what_its_commands_example_does(name):
    function, parser, calls = getattr(oscc_tl, name), parser_of(name), []
    signature = inspect.signature(function)
    noting = {name: lambda *values, **keys: calls.append(signature.bind(*values, **keys))}
    run_examples(function, {"oscc_tl": SimpleNamespace(**noting)})
    typed = vars(parser.parse_args(shlex.split(parser.example)[2:]))
    assert calls == [signature.bind(**typed)]


def test_the_examples_of_cpls_run():
    names = {"oscc_tl": oscc_tl, "keras": keras}
    run_examples(oscc_tl.CPLSLoss, names)
    run_examples(oscc_tl.ConfusionMatrixCallback, names)
    assert names["model"].compiled and names["callbacks"][0].loss is names["loss"]


def test_an_argument_given_as_a_flag_is_put_in_its_place():
    with pytest.raises(oscc_tl.UserError, match=r"give DATA first.*oscc-tl audit images --out"):
        parser_of("audit").parse_args(["--data", "images", "--out", "audit"])


@pytest.mark.parametrize(
    ("line", "offered"),
    [("tr", {"train"}), ("train --data x --stain r", {"reinhard", "reinhard-plain"})],
)
def test_the_shell_is_offered_completions(line, offered, monkeypatch, tmp_path):
    line, answer = f"oscc-tl {line}", tmp_path / "answer"
    asked = {"_ARGCOMPLETE": 1, "COMP_LINE": line, "COMP_POINT": len(line)}
    for name, value in (asked | {"_ARGCOMPLETE_STDOUT_FILENAME": answer}).items():
        monkeypatch.setenv(name, str(value))
    assert command("oscc_tl").returncode == 0
    assert set(answer.read_text().split()) == offered
