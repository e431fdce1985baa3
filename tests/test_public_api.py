"""What the last release's manual shows. Programs may rely on these names, and on no others."""

import importlib
import inspect

import pytest

import oscc_tl
from oscc_tl.settings import Settings
from tests.tiny import command, output_of, start_python

# Before the star: positional, in order. After it: keywords, which are the flags too.
SIGNATURES = {
    "train": "* out recipe config fold resume overwrite dry_run scheduler backbone",
    "predict": "run images * out microns_per_pixel training_microns_per_pixel tile_size "
    "eight_views embeddings explain backend overwrite root group_pattern labels label_column "
    "id_column aggregate prevalence",
    "evaluate": "run * data out by root group_pattern group_blocks skip_broken backend overwrite "
    "labels label_column id_column relabel number_column time_column event_column event_values "
    "microns_per_pixel training_microns_per_pixel tile_size",
    "adapt": "run * data out labels label_column group_pattern prevalence overwrite relabel "
    "id_column number_column time_column event_column event_values skip_broken",
    "compare": "runs * out dpi overwrite",
    "report": "run * out dpi overwrite",
    "audit": "data * out root group_pattern group_blocks overwrite",
    "patches": "data * out size stride microns_per_pixel source_microns_per_pixel annotations "
    "masks min_inside min_tissue min_sharpness root group_pattern group_blocks skip_broken "
    "overwrite binary_masks keep_ink labels label_column id_column relabel edges",
    "embed": "data * model out microns_per_pixel source_microns_per_pixel size stride min_tissue "
    "min_sharpness keep_ink treat_as weights image_size batch_size root group_pattern "
    "group_blocks labels label_column id_column relabel backend overwrite edges precision "
    "devices scheduler feature_cache",
    "export": "run * format out overwrite",
    "study": "name * out seeds models fractions losses betas warmups steps splits recipe config "
    "jobs dry_run",
    "view": "results * root run port no_browser",
    "app": "folder * port no_browser",
    "doctor": "* train backend",
    "CPLSLoss": "num_classes beta from_logits *",
    "ConfusionMatrixCallback": "loss warmup *",
}
SETTINGS = """data root skip_broken microns_per_pixel labels label_column id_column relabel seed
val_fraction test_fraction calibration_fraction group_pattern group_blocks split_by ignore_groups
allow_leaks folds final_fit model weights freeze freeze_depth pooling head_start image_size stain
zoom stain_jitter test_views loss cpls_warmup class_weights epochs batch_size learning_rate best_by
positive_class aggregate group_name sensitivity coverage by report dpi backend feed feature_cache
feature_cache_gb precision devices source_microns_per_pixel treat_as min_tissue min_sharpness grades
number_column time_column event_column event_values survival_at clinical split_from stratify risks
prevalence"""
# Only a --config file sets these.
KEYS = "dropout schedule layer_decay weight_decay weight_averaging recognise_model"


def test_the_public_names():
    assert set(oscc_tl.__all__) == {*SIGNATURES, "UserError"}
    assert {*SETTINGS.split(), *KEYS.split()} <= set(Settings.model_fields)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_and_flags(name, capsys):
    positional, keywords = (part.split() for part in SIGNATURES[name].split("*"))
    parameters = list(inspect.signature(getattr(oscc_tl, name)).parameters)
    assert parameters[: len(positional)] == positional and set(keywords) <= set(parameters)
    if name.islower():
        page = "--help-all" if name in ("train", "study") else "--help"
        with pytest.raises(SystemExit, match="0"):
            importlib.import_module(f"oscc_tl.{name}").main([page])
        words = capsys.readouterr().out.replace(",", " ").split()
        flags = {*keywords, *(SETTINGS.split() if name in ("train", "study") else [])}
        flags -= {"backbone", "seed"} if name == "study" else {"backbone"}
        assert {f"--{flag.replace('_', '-')}" for flag in flags} <= set(words)


def test_help_needs_no_heavy_library():
    code = """
import sys, oscc_tl.train, oscc_tl.__main__
sys.argv[1:] = ["--help"]
oscc_tl.__main__.main()
assert callable(oscc_tl.train)
assert not {"keras", "tensorflow", "jax", "pandas", "numpy"} & set(sys.modules)
"""
    assert "whole slides" in output_of(start_python(code))


def test_help_survives_a_narrow_encoding(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "--cpls-beta" in command("oscc_tl.train", "--help-all").stdout


def test_a_mistyped_command():
    result = command("oscc_tl", "trian")
    assert result.returncode == 2 and "Did you mean 'train'" in result.stderr
