import codecs
import io
from contextlib import redirect_stdout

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


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(console, "monotonic", lambda: now[0])
    return now


def test_parts_share_one_bar_with_the_time_left_for_all(clock, capsys):
    left = []
    with console.progress_in_parts("Model", 3) as part_done:
        for _ in range(3):
            with console.progress("Training", 10, main=True) as advance:
                clock[0] += 30
                advance(5)
                (work,) = console._works
                left.append(work.bar.tasks[0].fields["left"])
                console.warn("Said once.")
                clock[0] += 30
                advance(5)
            with console.progress("Scoring", 4) as advance:
                advance(4)
                assert console._works == [work]
            part_done(1)
    assert work.bar.tasks[0].finished and capsys.readouterr().err.count("Said once") == 1
    assert left == [f"0:{time} left" for time in ("02:30", "01:30", "00:30")]


@pytest.mark.parametrize(("seconds", "lines"), [(0.01, 0), (36, 4)])
def test_a_log_gets_a_few_lines_of_long_work(seconds, lines, clock, capsys):
    with console.progress("Training", 1000) as advance:
        for _ in range(1000):
            clock[0] += seconds
            advance(1)
    said = capsys.readouterr().out.splitlines()
    assert len(said) == lines and said[2:3] in ([], ["Training: 50%, 5:00:00 left"])


def test_work_that_was_done_before_does_not_set_the_pace(clock, capsys):
    with console.progress("Slides", 100) as advance:
        for seconds in [0.01] * 90 + [60]:
            clock[0] += seconds
            advance(1)
    assert capsys.readouterr().out == "Slides: 91%, 0:09:00 left\n"


def test_a_run_of_a_study_tells_its_own_log(clock, capsys):
    with console.progress("Runs", 2) as run_done:
        with redirect_stdout(io.StringIO()) as log, console.progress("Training", 2) as advance:
            clock[0] += 60
            advance(1)
        run_done(1)
    assert log.getvalue() == "Training: 50%, 0:01:00 left\n"
    assert capsys.readouterr().out == "Runs: 50%, 0:01:00 left\n"
