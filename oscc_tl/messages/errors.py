"""The errors that end a command with a message instead of a traceback."""

import difflib
import importlib
import re
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the cure."""


class Question(UserError):
    """One of a few values of a setting would mend it. A page can offer them."""

    def __init__(
        self,
        message: str,
        setting: str = "",
        offers: Mapping[str, str] = {},
        several: bool = False,
    ) -> None:
        """`offers` has each value with what it would mean. `several` of them may hold at once."""
        super().__init__(message)
        self.setting, self.offers, self.several = setting, dict(offers), several

    @property
    def doubt(self) -> str:
        """The message as far as the sentence that names the flag, whose place the offers take."""
        before_flag = str(self).partition(f"--{self.setting.replace('_', '-')}")[0]
        return re.sub(r"(?s)(?<=\.)\s((?!\.\s).)*$", "", before_flag)


class RunFailed(RuntimeError):
    """The input was sound but the work failed: a NaN loss, or an export that differs."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name or, failing that, lists them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(typed.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {some_of(list(by_folded.values()), 16)}."


def some_of(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown}{separator}and {len(items) - most} more"


def install_line(extra: str) -> str:
    """pip adds an extra to the installed package, whether a checkout, a wheel or git gave it."""
    return f'Run: pip install "oscc_tl[{extra}]"'


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"This needs {module} ({error}). {install_line(extra)}") from error
