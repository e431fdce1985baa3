"""How new files become patients, and which of them are the run's own."""

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.data.groups import found_by_pattern
from oscc_tl.runs.naming import NamingRule, learnt_rule
from oscc_tl.storage.tables import read_table
from tests.data.pictures import save, texture
from tests.sharing.marks import MARK, marks_in
from tests.tiny import tiny_backbone

QUICK = {"epochs": 0, "folds": 2, "report": False, "stain_jitter": 0}


@pytest.mark.parametrize(
    ("path", "group", "new", "found"),
    [
        ("/x/PT{0}_{1}.jpg", "PT{0}", ["pt7_1.jpg", "IMG_1.jpg", "a/PT8.png"], ["pt7", "", "PT8"]),
        ("/x/H23-{0}_{1}.jpg", "H23-{0}", ["H24-1187_1.jpg", "H24_1.jpg"], ["H24-1187", ""]),
        ("/x/Resection_HE_{0}.h5", "{0}", ["Biopsy_HE_007.h5", "7.h5"], ["007", ""]),
        ("/x/{0}B.jpg", "{0}", ["1187A.jpg", "1187B.jpg"], ["1187", "1187"]),
        ("/x/case {0}/{1}.jpg", "case {0}", ["case 7/1.jpg", "batch 2/1.jpg"], ["case 7", ""]),
    ],
)
def test_the_place_of_the_patient_is_learnt_and_sent_without_words(path, group, new, found):
    rows = [(path.format(n, k), group.format(n)) for n in range(100, 110) for k in (1, 2)]
    cohort = pd.DataFrame(rows, columns=["path", "group"])
    rule = learnt_rule(cohort)
    assert not any(word in rule.anonymous(cohort).pattern for word in ("pt", "case"))
    for each in (rule, rule.anonymous(cohort)):
        assert found_by_pattern(new, each.pattern_for(new)) == found


def test_the_words_of_a_pattern_that_name_patients_are_not_sent():
    cohort = pd.DataFrame({"group": ["Smith", "Jones", *"abcd"]})
    cohort["path"] = "/x/" + cohort["group"] + "_1.jpg"
    new = ["Smith_2.jpg", "Zed7_1.jpg"]
    sent = NamingRule(pattern=r"Smith|Jones|Zed\d").anonymous(cohort)
    assert found_by_pattern(new, sent.pattern_for(new)) == ["", "Zed7"]
    assert found_by_pattern(new, learnt_rule(cohort).anonymous(cohort).pattern_for(new)) == ["", ""]


def patients_by(model, folder, **flags):
    oscc_tl.predict(model, folder, out=folder.parent / "p.csv", overwrite=True, **flags)
    return dict(read_table(folder.parent / "p_files/groups.csv")[["group", "images"]].to_numpy())


@pytest.mark.slow
def test_the_pattern_of_patches_reaches_the_run_and_its_export(tmp_path, capsys):
    for n in range(8):
        save(tmp_path / "in" / "ab"[n % 2] / f"{MARK}case{n}_1.png", texture(n, 64))
    for n, name in enumerate(["H24-1187_1", "H24-1187_2", "H24-1187_3", "H24-1190_1"]):
        save(tmp_path / "new" / f"{name}.png", texture(20 + n, 32))
    cut = {"size": 32, "min_sharpness": 0, "group_pattern": r"([^/_]+)_\d"}
    manifest = oscc_tl.patches(tmp_path / "in", out=tmp_path / "tiles", **cut)
    oscc_tl.train(data=manifest, out=(run := tmp_path / "run"), backbone=tiny_backbone(), **QUICK)
    export = oscc_tl.export(run, format="keras", out=tmp_path / "m.keras")
    assert not marks_in(export)
    for model in (run, export):
        assert patients_by(model, tmp_path / "new") == {"H24-1187": "3", "H24-1190": "1"}
        assert "Grouped 4 files into 2 groups" in capsys.readouterr().out
    assert patients_by(export, tmp_path / "new", patient="Mrs A") == {"Mrs A": "4"}


@pytest.mark.slow
def test_an_export_groups_as_its_run_and_a_blank_tile_is_no_ones(tmp_path):
    blank = np.full((32, 32, 3), 255, np.uint8)
    for n in range(8):
        for k in (1, 2):
            pixels = blank if (n, k) == (0, 1) else texture([n, k])
            save(tmp_path / f"in/{MARK}case{n}_{k}.png", pixels)
    sheet = pd.DataFrame({"patient": [f"{MARK}case{n}" for n in range(8)], "label": [*"ab"] * 4})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    given = {"data": tmp_path / "in", "labels": tmp_path / "sheet.csv", "backbone": tiny_backbone()}
    oscc_tl.train(out=(run := tmp_path / "run"), **given, **QUICK)
    new = {"101_1": blank, "101_2": texture(90), "101_3": texture(91)}
    new |= {"102_1": blank, "102_2": texture([3, 1])}
    for name, pixels in new.items():
        save(tmp_path / f"new/{MARK}case{name}.png", pixels)
    table = oscc_tl.predict(run, tmp_path / "new", out=tmp_path / "own.csv")
    assert table["own_case"].tolist() == ["", "", "", "held out", "held out"]
    export = oscc_tl.export(run, format="keras", out=tmp_path / "m.keras")
    assert not marks_in(export)
    assert patients_by(export, tmp_path / "new") == {f"{MARK}case101": "3", f"{MARK}case102": "2"}
