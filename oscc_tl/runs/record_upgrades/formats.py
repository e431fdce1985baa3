"""Brings an earlier format's run.json up to today's, in memory.

A setting or field that is added needs a value here whenever its default is not what the earlier
format did. A run that was interrupted then resumes as it began.
"""

from typing import Any

from oscc_tl.runs.record_upgrades.sentences import notice_in
from oscc_tl.tasks.classification.names import choose_positive_class, healthy_number

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    as_it_was = {"head_start": "random", "pooling": "last", "aggregate": "mean"}
    data = {"tissue_rule": "texture tissue>=0.25 sharpness>=0"} | content["data"]
    return content | {"settings": as_it_was | content["settings"], "data": data}


def with_shift(fit: Content, healthy: int | None, classes: int) -> Content:
    """Format 2 gave groups an offset on the healthy class's logit, before the temperature."""
    if not fit.get("offset"):
        return fit
    return fit | {
        "shift": [fit["offset"] / fit["temperature"] * (n == healthy) for n in range(classes)]
    }


def _classes_from_2(content: Content) -> Content:
    """Format 2 always chose a positive class of two, and read "triple negative" as health."""
    classes, positive = content["classes"], content.get("positive_class")
    settings = content["settings"] | {"risks": False}
    if positive != choose_positive_class(classes, None):
        settings["positive_class"] = positive
    healthy, fit = healthy_number(classes, positive, any_denial=True), content.get("calibration")
    if fit and fit.get("groups"):
        fit = fit | {"groups": with_shift(fit["groups"], healthy, len(classes))}
    return content | {
        "settings": settings,
        "calibration": fit,
        "target_state": {"healthy": healthy},
    }


def _from_2(content: Content) -> Content:
    content = _classes_from_2(content)
    as_it_was: Content = {"stratify": "images", "treat_as": "tiles", "recognise_model": False}
    content = content | {"data": {"reading": "as stored"} | content["data"]}
    of_its_time = {"remembers_cohort": False, "resumes_from_split": True}
    return content | {"settings": as_it_was | content["settings"]} | of_its_time


def _from_3(content: Content) -> Content:
    """Format 3 had one column of times, and other rules for events, patients and tissue."""
    settings, state = content["settings"], content.get("target_state", {})
    columns = [*filter(None, [settings.get("time_column")])]
    if columns and not settings.get("survival_at"):
        # The time that it chose lies near the median.
        state = state | {"median": state["time"]}
    rule = content["data"].get("tissue_rule") or "region-without-ink tissue>=0.25 sharpness>=0"
    as_it_was = {"blind_to_test": False, "freeze_normalisation": False}
    return content | {
        "settings": settings | {"time_column": columns} | as_it_was,
        "data": content["data"] | ({} if content["data"].get("bags") else {"tissue_rule": rule}),
        "target_state": state,
        "resumes_from_split": True,
    }


def _with_notices(content: Content) -> Content:
    data, warnings = content["data"], content.get("warnings", [])
    grouped_by = notice_in("groupings", data["grouping"]) if data.get("grouping") else None
    return content | {
        "notices": [notice_in("warnings", text, content["classes"]) for text in warnings],
        "data": data | {"grouped_by": grouped_by},
    }


def _with_sentences(content: Content) -> Content:
    """A run reads as it was written, even after a code has changed or gone."""
    data, sentences = content["data"], dict(enumerate(content["warnings"]))
    grouped_by = data["grouped_by"] and data["grouped_by"] | {"as_stored": data["grouping"]}
    notices = [each | {"as_stored": sentences.get(n)} for n, each in enumerate(content["notices"])]
    return content | {"notices": notices, "data": data | {"grouped_by": grouped_by}}


_STEPS = (_from_1, _from_2, _from_3)
FORMAT_VERSION = len(_STEPS) + 1


def upgraded(content: Content) -> Content:
    for step in _STEPS[content["format_version"] - 1 :]:
        content = step(content)
    content = _with_sentences(content) if "notices" in content else _with_notices(content)
    return content | {"format_version": FORMAT_VERSION}
