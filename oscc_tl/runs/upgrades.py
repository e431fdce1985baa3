"""Brings a run.json of an earlier format up to today's, in memory.

A setting or field that is added needs a value here whenever its default is not what the earlier
format did. A run that was interrupted then resumes as it began.
"""

from typing import Any

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    as_it_was = {"head_start": "random", "pooling": "last"}
    data = {"tissue_rule": "texture tissue>=0.25 sharpness>=0"} | content["data"]
    return content | {"settings": as_it_was | content["settings"], "data": data}


def _from_2(content: Content) -> Content:
    as_it_was: Content = {"treat_as": "tiles"}
    return content | {"settings": as_it_was | content["settings"], "holds_out_own": False}


_STEPS = (_from_1, _from_2)
FORMAT_VERSION = len(_STEPS) + 1


def upgraded(content: Content) -> Content:
    for step in _STEPS[content["format_version"] - 1 :]:
        content = step(content)
    return content | {"format_version": FORMAT_VERSION}
