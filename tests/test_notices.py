"""The code, the wording and the upgrades agree on every notice."""

import ast
import tomllib
from pathlib import Path
from string import Formatter

import pytest

from oscc_tl.data import listing
from oscc_tl.data.sources import list_data
from oscc_tl.messages import events
from oscc_tl.messages.notices import anonymous_warnings, notice
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.runs.record import record_in
from oscc_tl.runs.sharing.record import shareable
from tests.data.pictures import save, texture
from tests.notices import codes
from tests.runs.simulated import make_record

PACKAGE = Path(__file__).parents[1] / "oscc_tl"
WORDING = tomllib.loads((PACKAGE / "messages/wording.toml").read_text("utf-8"))
SENTENCES = tomllib.loads((PACKAGE / "runs/record_upgrades/sentences.toml").read_text("utf-8"))
WORDS = {
    code: each for kind in WORDING.keys() - {"reasons"} for code, each in WORDING[kind].items()
}
NODES = [node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
CALLS = [node for node in NODES if isinstance(node, ast.Call)]
# Counts, scores, our own nouns, and the user's names for columns and classes.
HARMLESS = {"count", "total", "files", "patients", "needed", "depth", "score", "chance"}
HARMLESS |= {"noun", "part", "phrase", "reason", "column", "classes", "label"}


def names_in(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_each_notice_has_words_and_the_values_that_they_need():
    made = [call for call in CALLS if ast.unparse(call.func) == "notice"]
    plain = [call for call in made if isinstance(call.args[0], ast.Constant)]
    assert len(plain) > 100
    for call in plain:
        words, given = WORDS[call.args[0].value], {keyword.arg for keyword in call.keywords}
        assert None in given or names_in(" ".join(words.values())) <= given, ast.unparse(call)


def test_each_step_has_words():
    places = {"progress": 0, "progress_in_parts": 0, "map_in_threads": 2}
    steps = [c.args[places[name]] for c in CALLS if (name := ast.unparse(c.func)) in places]
    named = {n.value for step in steps for n in ast.walk(step) if isinstance(n, ast.Constant)}
    assert named - {"train"} == WORDING["steps"].keys() - {"training_on_cpu"}


def test_no_words_are_left_over():
    used = {node.value for node in NODES if isinstance(node, ast.Constant)}
    assert WORDS.keys() <= used.union(*(table.values() for table in SENTENCES.values()))


def test_shared_words_hold_no_name_and_all_that_old_sentences_give_is_enough():
    assert names_in(" ".join(words.get("shared", "") for words in WORDS.values())) <= HARMLESS
    for table in SENTENCES.values():
        for start, code in table.items():
            assert names_in(WORDS[code]["shared"]) <= names_in(start), start


def test_each_reason_for_leaving_out_can_be_shared():
    reasons = [call.args[1] for call in CALLS if ast.unparse(call.func).endswith(".leave_out")]
    stated = {reason.value for reason in reasons if isinstance(reason, ast.Constant)}
    assert stated and stated | {*listing.CHOSEN, listing.NO_ROW} <= WORDING["reasons"].keys()


def test_an_anonymous_warning_keeps_its_counts_and_nothing_else():
    lost = notice("files_left_out", files=2, reason="Ada moved", names="Ada.png", cure="")
    shared = anonymous_warnings([lost, notice("no_annotations", names="Ada.png")], [])
    assert [each.values for each in shared] == [
        {"files": 2, "reason": "another reason"},
        {"count": 1},
    ]
    assert "Ada" not in repr(shared) and anonymous_warnings(shared, []) == shared


def test_a_label_is_shared_only_if_it_became_a_class():
    lone = [notice("class_of_one_patient", patient="P7", label="ask Dr Rao")]
    assert codes(anonymous_warnings(lone, ["Normal", "OSCC"])) == ["withheld"]
    assert anonymous_warnings(lone, ["ask Dr Rao"])[0].values == {"label": "ask Dr Rao"}


def test_a_stored_warning_outlives_its_code(tmp_path):
    stored = make_record().model_dump(mode="json")
    stored["notices"] = [{"code": "of_a_later_release"}, {"code": "few_events", "values": {}}]
    stored["warnings"] = ["One.", "Two."]
    record = record_in(stored, tmp_path)
    assert record.warnings == ["One.", "Two."]
    assert [each.values for each in shareable(record).notices] == [{"count": 2}]


class Recorder(events.Listener):
    def __init__(self):
        self.heard = []

    def announce(self, said):
        self.heard.append(said)

    def progress(self, step, total, main):
        self.heard.append((step, total))
        return super().progress(step, total, main)


@pytest.fixture
def heard():
    earlier = events.listen_with(recorder := Recorder())
    yield recorder.heard
    events.listen_with(earlier)


def test_another_listener_gets_warnings_and_progress_as_data(tmp_path, heard, capsys):
    for n, name in enumerate(("a/1.png", "b/2.png", "loose.png")):
        save(tmp_path / name, texture(n))
    events.announce(*list_data(tmp_path).warnings)
    assert codes(heard) == ["files_left_out"] and heard[0].is_warning
    assert list(map_in_threads(abs, [-1, 2], "tiling", file="a.svs")) == [1, 2]
    assert heard[1] == (notice("tiling", file="a.svs"), 2)
    assert capsys.readouterr() == ("", "")
