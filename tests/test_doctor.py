import json
import os
import sys

import pytest

import oscc_tl
from oscc_tl.checkup.trials import attempt, reference_trials, trials
from oscc_tl.doctor import main


@pytest.mark.slow
def test_an_idle_gpu_is_named_with_its_cure(tmp_path, monkeypatch, capsys):
    smi = tmp_path / "nvidia-smi"
    smi.write_text('#!/bin/sh\ncase "$1" in *name) echo Tesla T4;; *) echo 550.54;; esac\n')
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    found = oscc_tl.doctor()
    assert found["facts"]["Device"].startswith("CPU")
    assert found["facts"]["Driver"].startswith("NVIDIA 550.54")
    assert "T4 is unused because CUDA_VISIBLE_DEVICES hides it" in capsys.readouterr().out


@pytest.mark.slow
def test_the_resumed_trial_matches_its_reference(tmp_path):
    resumed = attempt(trials()["resume"], tmp_path)
    reference = attempt(reference_trials()[resumed["recipe"]], tmp_path)["probabilities"]
    assert resumed["probabilities"] == pytest.approx(reference, abs=1e-4)
    # A model that had learnt nothing would agree with any other.
    assert max(reference) - min(reference) > 0.2


def checkup_that_prints(monkeypatch, tmp_path, outcomes, ending=""):
    """Stand a shell script in for the process that trains."""

    def echoed(names, results):
        findings = [{"facts": {"Device": "GPU"}, "warnings": [], "trials": names}, *results]
        return "".join(f"echo '{json.dumps(finding)}'\n" for finding in findings)

    script = tmp_path / "python"
    script.write_text(
        f'#!/bin/sh\nif [ "$3" = references ]; then\n{echoed(["plain"], [outcome(0.5)])}exit\nfi\n'
        f"{echoed(['first', 'second', 'third'], outcomes)}{ending}"
    )
    script.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(script))


def outcome(probability):
    numbers = {"probabilities": [0.5, probability], "tolerance": 0.01, "images_per_second": 1234}
    return {"recipe": "plain"} | numbers


def test_trials_within_the_limit_pass(monkeypatch, tmp_path, capsys):
    checkup_that_prints(monkeypatch, tmp_path, [outcome(0.505)] * 3)
    assert oscc_tl.doctor(train=True)["trials"]["third"]["difference"] == pytest.approx(0.005)
    assert capsys.readouterr().out.count("pass       1,234") == 3


@pytest.mark.parametrize(
    ("later", "ending", "shown"),
    [
        ([outcome(0.6), outcome(float("nan"))], "", "0.10000 (limit 0.01)"),
        ([{"error": "No algorithm worked"}] * 2, "", "No algorithm worked"),
        ([], "echo 'Check failed: cudnn' >&2; exit 134", "Check failed: cudnn"),
    ],
)
def test_a_difference_an_error_or_a_crash_exits_1(
    monkeypatch, tmp_path, capsys, later, ending, shown
):
    checkup_that_prints(monkeypatch, tmp_path, [outcome(0.5), *later], ending)
    with pytest.raises(SystemExit, match="1"):
        main(["--train"])
    out, err = capsys.readouterr()
    assert shown in out and "2 of 3 trials failed: second; third" in err
