import codecs

import pandas as pd
import pytest

import oscc_tl
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.terminal import console


@pytest.mark.parametrize("name", ["Carcinome épidermoïde", "plain"])
def test_excel_is_told_of_accents_and_unmarked_files_still_read(tmp_path, name):
    table, file = pd.DataFrame({"label": [name]}), tmp_path / "a.csv"
    write_table(file, table)
    assert file.read_bytes().startswith(codecs.BOM_UTF8) != name.isascii()
    assert read_table(file).to_dict("list") == {"label": [name]}
    file.write_bytes(f"label\n{name}\n".encode())
    assert read_table(file).to_dict("list") == {"label": [name]}


def test_dir_lists_the_api():
    assert {name for name in dir(oscc_tl) if not name.startswith("_")} == set(oscc_tl.__all__)


def test_parts_share_one_bar_with_the_time_left_for_all(monkeypatch):
    bars, make_bar, now = [], console._bar, [0.0]
    monkeypatch.setattr(console, "_bar", lambda left: bars.append(make_bar(left)) or bars[-1])
    monkeypatch.setattr(console, "monotonic", lambda: now[0])
    left = []
    with console.progress_in_parts("Folds", 3) as part_done:
        for _ in range(3):
            with console.progress("Training", 10, main=True) as advance:
                now[0] += 30
                advance(5)
                left.append(bars[0].tasks[0].fields["left"])
                now[0] += 30
                advance(5)
            with console.progress("Scoring", 4) as advance:
                advance(4)
            part_done()
    assert len(bars) == 1 and bars[0].tasks[0].finished
    assert left == [f"0:{time} left in all" for time in ("02:30", "01:30", "00:30")]
