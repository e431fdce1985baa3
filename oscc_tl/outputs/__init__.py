"""The one way in which commands write, so that no user's file is lost.

A command checks its output place before it works. It replaces only files that a record shows it
wrote, and never an input. The old output stays whole until the new one is complete, and what a
killed command left is cleared by the next.
"""

from oscc_tl.outputs.guard import Output, adding, replacing, replacing_file, reserved, updating
from oscc_tl.outputs.own_output import without_own_output

__all__ = [
    "Output",
    "adding",
    "replacing",
    "replacing_file",
    "reserved",
    "updating",
    "without_own_output",
]
