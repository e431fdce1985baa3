"""All that a plan depends on."""

from dataclasses import dataclass
from typing import Any, Literal

from oscc_tl.settings import Settings, flag_of


@dataclass(frozen=True)
class Asked:
    settings: Settings
    # The settings that the user's own flags or file changed. The others came from `origin`.
    own: frozenset[str] = frozenset()
    origin: str = "the recipe"

    def gives(self, *names: str) -> bool:
        """Whether any of them is set at all, so that no default may take its place."""
        return bool(self.settings.model_fields_set.intersection(names))

    def unless_given(self, usual: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in usual.items() if not self.gives(name)}

    def by(self, name: str) -> str:
        """The reason for a choice that this setting made."""
        return f"as {flag_of(name) if name in self.own else self.origin} asks"


@dataclass(frozen=True)
class DataFacts:
    # Pictures that are tiles already, photographs or slides to cut, or stored bags of embeddings.
    kind: Literal["tiles", "pictures", "bags"]
    cases: int
    patients: int
    # The folds that the data lists, or as many as it can fill.
    folds: int
    has_split: bool = False
    # Whether every file is a whole slide.
    slides: bool = False


@dataclass(frozen=True)
class ModelFacts:
    weights: str
    image_size: int
    pretrained: bool
    transformer: bool
    # Whether a linear probe can start the head that was asked for, and whether it usually does.
    allows_probe: bool
    suits_probe: bool
    # Whether a probe reads earlier layers beside the last.
    reads_depths: bool
    learning_rate: float
