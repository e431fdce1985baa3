import random

import pytest

from oscc_tl import UserError
from oscc_tl.evaluate import evaluate
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import setting_flags
from oscc_tl.terminal.parser import build_parser
from oscc_tl.train import main, train


def from_file(tmp_path, content, **flags):
    (tmp_path / "c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_settings(None, tmp_path / "c.toml", {"data": "x"} | flags)[1]


def test_flags_beat_the_file_which_beats_the_recipe(tmp_path):
    settings = from_file(tmp_path, "recipe='oral-paper'\nepochs=3\nseed=4\nfreeze=0.25", seed=5)
    assert (settings.stain, settings.epochs, settings.seed) == ("reinhard", 3, 5)
    assert (settings.freeze, settings.freeze_depth) == (0.25, None)
    assert from_file(tmp_path, "recipe='oral-paper'", model="mobilenet").freeze_depth == 15
    assert from_file(tmp_path, "group_blocks=5", ignore_groups=True).group_blocks is None


@pytest.mark.parametrize(
    "content",
    ["\ufeffbatch_size = 8\r\n", "batch-size = 8", "Batch_Size='8'", "batch_size = 8.0 # a"],
)
def test_files_as_people_type_them(tmp_path, content):
    assert from_file(tmp_path, content).batch_size == 8


def test_a_files_paths_start_from_the_file(tmp_path):
    assert from_file(tmp_path, "root = 'images'").root == str(tmp_path / "images")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epocs = 3", "Did you mean 'epochs'"),
        ("model = 'resnet5'", "Did you mean 'resnet50'"),
        ("recipe = 'oral'", "oral-paper"),
        ("[models.resnet5]\nepochs=1", "Did you mean 'resnet50'"),
        ("freeze = 50", "--freeze cannot be 50"),
        ("epochs = true", "cannot be true or false"),
        ("learning_rate = 0,001", "line 1"),
        ("learning_rate = nan", "finite"),
        ("epochs = 3".encode("utf-16"), "not UTF-8"),
        ("loss = 'cpls'\nepochs = 6", "first acts in epoch 7"),
        ("freeze = 0\nfreeze_depth = 3", "only one of"),
        pytest.param("#" * 200_000, "over 100,000 bytes", id="huge"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        from_file(tmp_path, content)


@pytest.mark.slow
def test_fuzzed_files_give_settings_or_a_message(tmp_path):
    keys = [
        "epochs",
        "model",
        "by",
        "root",
        "weights",
        "recipe",
        "models",
        "models.vgg16",
        "backend",
    ]
    values = [
        "1",
        "-1",
        "1e999",
        "''",
        "'vgg16'",
        "[]",
        "[[1]]",
        "{}",
        "{a=1}",
        "1979-05-27",
        "true",
    ]
    values += ['"\\u0000"', "'~nobody/x'", "9" * 5000, "[" * 2000]
    chance, accepted = random.Random(0), 0
    for _ in range(1500):
        lines = [
            f"{chance.choice(keys)} = {chance.choice(values)}" for _ in range(chance.randint(1, 2))
        ]
        content = bytearray("\n".join(lines).encode())
        if chance.random() < 0.3:
            content[chance.randrange(len(content))] = chance.randrange(256)
        try:
            accepted += from_file(tmp_path, bytes(content)).epochs > 0
        except UserError as error:
            assert len(str(error)) > 15
    assert 10 < accepted < 500


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--epoch", "3"], "Did you mean '--epochs'"),
        (["--model", "resnet5"], "Did you mean 'resnet50'"),
        (["--epochs", "2.7"], "--epochs cannot be '2.7'. Give a whole number"),
        (["--freeze", "0,5"], "as in 0.5"),
        (["--stain", "macenco"], "--stain cannot be 'macenco'. Did you mean 'macenko'"),
        (["–labels", "a.xlsx"], "Did you mean '--labels'"),
        (["--label-column", "Final", "diagnosis"], "'diagnosis' belongs to no flag"),
        (["--dropout", "0"], "There is no flag --dropout. See"),
        (["--sheet", "a.xlsx"], "Did you mean '--labels'"),
        (["--output", "run"], "Did you mean '--out'"),
        (["--fold", "1"], "needs --folds"),
        ([], "is not a folder"),
    ],
)
def test_a_mistake_ends_in_one_message_and_status_2(words, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--data", str(tmp_path / "none"), "--out", str(tmp_path / "run"), *words])
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_a_flag_turns_off_what_a_recipe_or_file_turned_on(tmp_path):
    (tmp_path / "c.toml").write_text("group_blocks = 5")
    words = ["--out", "o", "--data", "d", "--no-median", "--no-ignore-groups"]
    flags = vars(build_parser(train, setting_flags()).parse_args(words))
    del flags["out"]
    _, settings = resolve_settings("oral-paper", tmp_path / "c.toml", flags)
    assert not settings.median and settings.group_blocks == 5


def test_a_public_sets_name_stays_a_name():
    flags = build_parser(evaluate).parse_args(["run", "--data", "demo", "--out", "o"])
    assert resolve_settings(None, None, {"data": flags.data})[1].data == "demo"
