import gc
import os
from pathlib import Path

import pytest

from oscc_tl.process.backend import start_backend

REAL_DATA = Path(os.environ.get("OSCC_TL_DATA", Path(__file__).parents[2] / "shared" / "data"))

# Tiny models spend their time compiling, and each worker has one core.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(threads, "1")
start_backend(None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["OSCC_TL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def figures_unsaved(request, monkeypatch):
    """Saving figures is most of a report's time, so only the report's own tests do it."""
    if request.path.parent.name != "report" and "tiny_set" in request.fixturenames:
        from oscc_tl.report import comparison_report, run_report

        for module in (run_report, comparison_report):
            monkeypatch.setattr(module, "save_figure", lambda *_: {"src": "", "width": 0})


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real image sets are absent; OSCC_TL_DATA names their folder")
    return REAL_DATA


@pytest.fixture(scope="session")
def tiny_set(tmp_path_factory):
    from tests.tiny import write_planted_set

    return write_planted_set(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def tiny_run(tiny_set, tmp_path_factory):
    """A finished run with every fixed transform in its model. Tests must not change it."""
    from tests.tiny import train_tiny

    out = tmp_path_factory.mktemp("tiny") / "run"
    settings = {"stain": "reinhard", "median": True, "epochs": 12, "microns_per_pixel": 0.5}
    train_tiny(tiny_set, out, report=True, freeze=0.0, **settings)
    return out


@pytest.fixture(scope="session")
def tiny_folds(tiny_set, tmp_path_factory):
    from tests.tiny import train_tiny

    out = tmp_path_factory.mktemp("tiny") / "folds"
    train_tiny(tiny_set, out, folds=2, group_pattern=r"patient\d+")
    return out


def pytest_collection_finish():
    # Each fold collects garbage, and would walk all of TensorFlow's objects every time.
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What trains on the tiny set, or reads a real one, is slow."""
    for item in items:
        if {"tiny_set", "real_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def outlines_run(tmp_path_factory):
    from tests.outlines.drawing import train_outlines, write_outlined

    folder = write_outlined(tmp_path_factory.mktemp("outlines"))
    return train_outlines(folder, folder / "run", microns_per_pixel=2.0)
