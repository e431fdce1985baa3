import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import oscc_tl
from tests.report.test_run_report import BROWSER_FLAGS
from tests.tiny import planted, tiny_backbone, tissue
from tests.viewer.browsing import Tab


@pytest.fixture(scope="session")
def photographs_run(tmp_path_factory):
    """Two folds of 12 photographs of 4 × 3 tiles. A tumour's tile 6 is stained darker."""
    folder, random, rows = tmp_path_factory.mktemp("photographs"), np.random.default_rng(0), []
    for number in range(12):
        pixels, ill = tissue(random, 96, 128), number // 2 % 2
        if ill:
            pixels[32:64, 64:96] = planted(random, 8, 8) * 0.7
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        rows.append(
            [f"{number}.png", ["normal", "tumour"][ill], f"<b>P{number // 2}", "<img src=x>"]
        )
    pd.DataFrame(rows, columns=["path", "label", "group", "<i>site"]).to_csv(
        folder / "m.csv", index=False
    )
    oscc_tl.train(
        data=folder / "m.csv",
        out=folder / "run",
        backbone=tiny_backbone(),
        epochs=0,
        folds=2,
        treat_as="bags",
        microns_per_pixel=0.5,
        source_microns_per_pixel=0.5,
        report=False,
    )
    return folder / "run"


@pytest.fixture(scope="module")
def open_tab():
    """One browser and one tab for a module. It must not outlive that, or no other could start."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        tab = Tab(browser.new_context(viewport={"width": 1280, "height": 680}))
        yield tab
        tab.server.shutdown()


@pytest.fixture
def tab(open_tab):
    """Any error in the page, or request to another address, fails the test."""
    yield open_tab
    open_tab.page.unroute_all(behavior="ignoreErrors")
    found, open_tab.faults[:] = open_tab.faults[:], []
    assert found == []
