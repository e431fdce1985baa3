import shutil

import pytest
from playwright.sync_api import sync_playwright

from oscc_tl.report.methods import methods_paragraph
from oscc_tl.report.run_report import write_report
from oscc_tl.runs.record import Calibration
from tests.runs import simulated
from tests.runs.simulated import make_held_out, make_record, write_run

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

SCRIPT = "<script>alert(1)</script>"
CLASSES = [SCRIPT, "正常", r"$\nope$", "_stroma"]
FIGURES = {"confusion", "roc_pr", "reliability", "referral", "tsne"}
FIGURES |= {"learning_curves", "transforms", "targets"}
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run with awkward names, reported after its folder was moved."""
    folder = tmp_path_factory.mktemp("report") / "first"
    record = make_record(CLASSES, loss="cpls", cpls_warmup=2, by=["magnification"])
    record.warnings = ["Two <i>splits</i> share a slide."]
    held_out = make_held_out(CLASSES, images=80, groups=12, skill=1.5, prefix='="><b>')
    metrics = simulated.write_trained_run(folder, record, held_out)
    folder = folder.rename(folder.with_name("moved"))
    write_report(folder)
    return folder, metrics


def test_figures_are_saved_and_names_stay_text(run):
    folder, _ = run
    for suffix, signature in [("png", b"\x89PNG"), ("pdf", b"%PDF")]:
        files = list(folder.glob(f"figures/*.{suffix}"))
        assert {file.stem for file in files} == FIGURES
        assert all(file.read_bytes().startswith(signature) for file in files)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "(Class 2 in the figures)" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_page_in_a_browser(run):
    folder, metrics = run
    events, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        page = browser.new_page()
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert f"{metrics['test']['balanced_accuracy']:.1%}" in page.inner_text("#result")
        for warning in ("synthetic", "only 12 groups", "Two <i>splits</i> share"):
            assert warning in page.inner_text("#warnings")
        for text in (*CLASSES, "By magnification", "not a medical device"):
            assert text in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(FIGURES) + 2 * 12
        assert min(widths) > 0
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert events == []
    assert requests == [(folder / "report.html").as_uri()]


def test_a_cross_validation_is_reported_from_its_folds(tmp_path):
    simulated.write_cross_validation(tmp_path)
    page = write_report(tmp_path).read_text(encoding="utf-8")
    for text in ("3-fold cross-validation", "Only fold 0 is shown", "By fold", "285 s for all"):
        assert text in page
    assert "The positive class is <b>OSCC</b>" in page
    assert "does not carry to new patients or scanners" in page


def test_an_evaluation_of_one_image_is_reported(tmp_path):
    record = make_record(kind="evaluation")
    record.calibration = Calibration(split="none", temperature=1)
    write_run(tmp_path, record, make_held_out(images=1, groups=0, splits=["test"]))
    page = write_report(tmp_path).read_text(encoding="utf-8")
    assert "AUROC<b>undefined</b>" in page
    assert "Learning curves" not in page


def test_the_methods_follow_the_settings(tmp_path):
    paper = {"stain": "reinhard", "median": True, "views": "paper", "schedule": "halving"}
    paper |= {"loss": "cpls", "cpls_beta": 0.3, "patience": 5}
    phrases = ("Reinhard", "median", "five fixed views", "halved", "β = 0.3", "stopping after 5")
    for settings in (paper, {}):
        record = make_record(**settings)
        metrics = write_run(tmp_path, record, make_held_out(images=30))
        text = methods_paragraph(record, metrics, {"Normal": 150, "OSCC": 150})
        assert [phrase in text for phrase in phrases] == [bool(settings)] * len(phrases)
        assert f"T = {record.calibration.temperature:.2f}" in text
