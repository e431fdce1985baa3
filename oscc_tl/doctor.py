"""The command `doctor`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from oscc_tl.messages.errors import RunFailed, UserError, some_of
from oscc_tl.messages.events import progress
from oscc_tl.process.backend import backend_name
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import BackendFlag

LOG_LINES = 15
_ABOUT_GPUS = re.compile(r"cuda|cudnn|gpu|dynamic library|dlopen", re.IGNORECASE)
_VERBOSE_AND_ALONE = {
    "TF_CPP_MIN_LOG_LEVEL": "0",
    # Only with this does TensorFlow name the library that it could not load.
    "TF_CPP_VMODULE": "dso_loader=1",
    "KERAS_DISTRIBUTION_NUM_PROCESSES": "1",
    "KERAS_DISTRIBUTION_PROCESS_ID": "0",
}
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


def doctor(
    *,
    train: Annotated[bool, "also train on generated images, and compare with the CPU"] = False,
    backend: BackendFlag = None,
) -> dict[str, Any]:
    """Say which backend, device, driver and precision will be used, and why a GPU is not.

      oscc-tl doctor --train

    Returns the `facts`, the `warnings` and, with `train`, the `trials`. A trial that fails ends
    in a RuntimeError, once all are printed.

    >>> oscc_tl.doctor(train=True)
    """
    environment = {"KERAS_BACKEND": backend or backend_name(None)}
    findings = _findings("trials" if train else "facts", environment)
    found = next(findings)
    for heading, text in found["facts"].items():
        say(f"{heading:10} {text}")
    for warning in found["warnings"]:
        say(f"{'WARNING':10} {warning}")
    outcomes = _outcomes(found["trials"], findings, "training")
    if found["warnings"]:
        lines = [line for line in outcomes["log"] if _ABOUT_GPUS.search(line)]
        for line in lines[:LOG_LINES]:
            say(f"{'Log':10} {line}")

    trials = {}
    if train:
        findings = _findings("references", environment | _CPU_ONLY)
        references = _outcomes(next(findings)["trials"], findings, "training_on_cpu")
        say(f"\n{'Trial':28} Result  Images/s  Difference from the CPU's plain path")
        trials = {name: _judged(name, outcomes[name], references) for name in found["trials"]}
    if failed := [name for name, trial in trials.items() if not trial["passed"]]:
        raise RunFailed(
            f"{len(failed)} of {len(trials)} trials failed: {some_of(failed, 12, '; ')}. "
            "Paste all of the above into a bug report."
        )
    return {"facts": found["facts"], "warnings": found["warnings"], "trials": trials}


def _findings(task: str, environment: dict[str, str]) -> Iterator[dict[str, Any]]:
    """What the checkup's process prints, and last of all its log."""
    command, began = [sys.executable, "-m", "oscc_tl.checkup", task], False
    variables = os.environ | _VERBOSE_AND_ALONE | environment
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=variables) as process,
    ):
        assert process.stdout is not None
        for finding in (json.loads(line) for line in process.stdout if line.startswith(b'{"')):
            if "refused" in finding:
                raise UserError(finding["refused"])
            began = True
            yield finding
        status = process.wait()
        log.seek(0)
        lines = [*log.read().splitlines(), f"The process ended with status {status}."]
    if not began:
        raise RunFailed("\n".join(["The backend did not start. Its log:", *lines[-LOG_LINES:]]))
    yield {"log": lines}


def _outcomes(names: list[str], findings: Iterator[dict[str, Any]], step: str) -> dict[str, Any]:
    """Each trial's outcome, and the `log`. After a crash, the trials that were left have failed."""
    reported = []
    with progress(step, len(names) + 1) as advance:
        for finding in findings:
            reported.append(finding)
            advance(1)
    log = reported.pop()["log"]
    reported += [{"error": "\n".join(log[-LOG_LINES:])}]
    reported += [{"error": "Not run, after the crash."}] * len(names)
    return dict(zip(names, reported, strict=False)) | {"log": log}


def _judged(name: str, outcome: dict[str, Any], references: dict[str, Any]) -> dict[str, Any]:
    reference = outcome if "error" in outcome else references[outcome["recipe"]]
    if "error" in reference:
        say(f"{name:28} FAIL{'' if reference is outcome else ', on the CPU'}")
        say("\n".join(f"    {line}" for line in reference["error"].splitlines()))
        return {"passed": False, "error": reference["error"]}
    pairs = zip(outcome["probabilities"], reference["probabilities"], strict=True)
    differences = [abs(ours - theirs) for ours, theirs in pairs]
    passed = all(difference <= outcome["tolerance"] for difference in differences)
    rate = outcome["images_per_second"]
    say(
        f"{name:28} {'pass' if passed else 'FAIL':6} {rate:9,.0f}  "
        f"{max(differences):.5f} (limit {outcome['tolerance']})"
    )
    return {"passed": passed, "images_per_second": rate, "difference": max(differences)}


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(doctor, arguments)


if __name__ == "__main__":
    main()
