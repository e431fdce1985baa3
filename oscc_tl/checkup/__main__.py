"""python -m oscc_tl.checkup facts|trials|references: prints each finding as a line of JSON."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import start_backend


def findings(task: str) -> Iterator[dict[str, Any]]:
    try:
        start_backend(None)
    except UserError as error:
        yield {"refused": str(error)}
        return
    from oscc_tl.checkup.facts import facts
    from oscc_tl.checkup.trials import attempt, reference_trials, trials
    from oscc_tl.engine.advice import hardware_warnings

    chosen = {} if task == "facts" else trials() if task == "trials" else reference_trials()
    yield {"facts": facts(), "warnings": hardware_warnings(), "trials": list(chosen)}
    with tempfile.TemporaryDirectory() as folder:
        for trial in chosen.values():
            yield attempt(trial, Path(folder))


if __name__ == "__main__":
    for finding in findings(sys.argv[1]):
        print(json.dumps(finding), flush=True)
