import re
import shutil

import docx
import pytest
from matplotlib.text import Text
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

from oscc_tl.messages.notices import notice
from oscc_tl.report.model_card import Usage, Written, model_card
from oscc_tl.report.run_report import write_report
from oscc_tl.report.verdict import summary_lines
from oscc_tl.storage.tables import read_table
from oscc_tl.tasks.calibration import Calibration
from tests.runs import simulated
from tests.runs.simulated import make_held_out, make_record, write_run

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

SCRIPT = "<script>alert(1)</script>"
CLASSES = [SCRIPT, "正常", r"$\nope$", "_stroma"]
RELEASED = {"confusion", "roc_pr", "reliability", "referral", "tsne"}
RELEASED |= {"learning_curves", "transforms", "targets"}
FIGURES = RELEASED | {"flow", "roc", "group_roc", "group_confusion"}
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
    settings = {"by": ["magnification"], "group_name": "<u>case", "dpi": 60}
    record = make_record(CLASSES, loss="cpls", cpls_warmup=2, **settings)
    record.notices = [notice("split_column_blank", count=3, column="<i>site</i>")]
    held_out = make_held_out(CLASSES, images=80, groups=12, skill=1.5, prefix='="><b>')
    metrics = simulated.write_trained_run(folder, record, held_out)
    folder = folder.rename(folder.with_name("moved"))
    write_report(folder)
    return folder, metrics


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.slow
def test_every_format_is_saved_and_names_stay_text(run):
    folder, _ = run
    for suffix, signature in [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]:
        files = list(folder.glob(f"figures/*.{suffix}"))
        assert {file.stem for file in files} == FIGURES
        assert all(file.read_bytes().startswith(signature) for file in files)
    assert {Image.open(file).width for file in folder.glob("figures/*.png")} == {3.5 * 60}
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<u>" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "正常 is Class 2 in the figures" in page
    shown = set(re.findall(r'id="table-(\w+)"', page))
    assert shown == {file.stem for file in folder.glob("tables/*.csv")}
    assert shown == {file.stem for file in folder.glob("tables/*.tex")} - {"tables"}
    assert len(docx.Document(folder / "tables" / "tables.docx").tables) == len(shown)


@pytest.mark.slow
def test_the_checklist_has_every_item_and_names_files_that_exist(run):
    folder, _ = run
    checklist = read_table(folder / "tables" / "tripod_ai.csv")
    assert len(checklist) == 52
    assert {int(item.rstrip("abcdefg")) for item in checklist["Item"]} == set(range(1, 28))
    named = set(re.findall(r"[\w/]+\.(?:csv|md|pdf|html)", checklist.to_csv()))
    assert "tables/group_subgroups.csv" in named
    assert [name for name in named if not (folder / name).exists()] == []


@pytest.mark.slow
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
        result = page.inner_text("#result")
        assert f"{metrics['test']['per_group']['balanced_accuracy']:.1%}" in result
        assert "12 test <u>cases" in result
        assert f"{metrics['test']['balanced_accuracy']:.1%}" in page.inner_text("#second")
        for warning in ("synthetic", "only 12 <u>cases", "no <i>site</i>"):
            assert warning in page.inner_text("#warnings") + page.inner_text("#further-warnings")
        assert page.evaluate("document.documentElement.scrollHeight") < 2000
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for text in (*CLASSES, "magnification: 40x", "not a medical device"):
            assert text in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(FIGURES) + 2 * 12
        assert min(widths) > 0
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert events == []
    assert requests == [(folder / "report.html").as_uri()]


@pytest.mark.slow
def test_a_cross_validation_has_the_paper_and_its_folds_do_not(tmp_path, drawn):
    simulated.write_cross_validation(tmp_path, folds=2, group_name="patient")
    write_report(tmp_path / "fold-0")
    assert set(drawn) < RELEASED and not (tmp_path / "fold-0" / "tables").exists()
    page = write_report(tmp_path).read_text(encoding="utf-8")
    for text in (
        "2-fold cross-validation",
        "16 test patients with 200 images, pooled",
        "190 s for all",
    ):
        assert text in page
    assert (
        "The positive class is OSCC. The call for each patient is OSCC above its fitted cut-off ("
        in page
    )
    subgroups = read_table(tmp_path / "tables" / "subgroups.csv")
    assert subgroups.iloc[1, :3].tolist() == ["fold: 1", "8", "100"]
    assert {"calibration", "decision_curve", "group_calibration"} < set(drawn)
    sizes = [text.get_size() for figure in drawn.values() for text in figure.findobj(Text)]
    assert min(sizes) >= 6

    table = read_table(tmp_path / "predictions.csv")
    auroc = roc_auc_score(table["label"] == "OSCC", table["p_OSCC"].astype(float))
    shown = re.search(r"OSCC: AUROC (\S+) \(", " ".join(texts(drawn["roc"])))[1]
    assert float(shown) == pytest.approx(auroc, abs=6e-4)
    assert len(drawn["roc"].axes[0].collections) == 1


def test_an_undefined_score_is_shown_with_its_reason(tmp_path, drawn):
    record = make_record(kind="evaluation")
    record.calibration = Calibration(split="none", temperature=1)
    metrics = write_run(tmp_path, record, make_held_out(images=1, groups=0, splits=["test"]))
    page = write_report(tmp_path).read_text(encoding="utf-8")
    headline = re.search('id="result">(.*?)</p>', page, re.S)[1]
    assert "Balanced accuracy is <b>undefined</b>" in headline and "%" not in headline
    assert metrics["test"]["undefined"]["balanced_accuracy"].rstrip(".") in headline
    assert "AUROC<b>undefined</b>" in page
    assert not {"roc", "learning_curves"} & set(drawn)


@pytest.mark.slow
def test_names_that_leave_the_disease_open_give_each_recall_and_no_sensitivity(tmp_path, drawn):
    classes = ["Other", "Triple negative"]
    record, held_out = make_record(classes), make_held_out(classes, 40, 0, skill=0.7)
    metrics = simulated.write_trained_run(tmp_path, record, held_out)
    page = write_report(tmp_path).read_text("utf-8")
    card = model_card(tmp_path, record, Written(Usage("m", "", ""), "", "", 0, 3))
    table = read_table(tmp_path / "predictions.csv").query("split == 'test'")
    for name in classes:
        recall = (table["predicted"] == name)[table["label"] == name].mean()
        assert f"Recall of {name}<b>{recall:.1%}" in page
        assert re.search(f"Recall +{recall:.1%} .* of {name}", card)
    shown = [page, card, *summary_lines(record, metrics)]
    shown += [text for figure in drawn.values() for text in texts(figure)]
    # The table of every setting names the flag.
    assert "sensitivity" not in " ".join(shown).lower().replace("<th>sensitivity</th>", "")
