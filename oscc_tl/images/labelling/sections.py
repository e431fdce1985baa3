"""Which of a file's several sections a set of regions was drawn on."""

from collections.abc import Callable
from pathlib import Path

from oscc_tl.images.scenes import Scene, Section
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.names import identity


def section_for(regions: Path, scene: Scene, fits: Callable[[int, int], bool]) -> Section:
    """The one that the file's name gives, as QuPath's export does, or the only one that `fits`."""
    named = [
        section
        for section in scene.sections
        if section.name and identity(regions.name).count(f" - {identity(section.name)}.")
    ]
    fitting = named or [section for section in scene.sections if fits(*section.size)]
    if len(fitting) != 1:
        example = scene.sections[0].name or "SECTION"
        raise UserError(
            f"The slide of {regions} has {len(scene.sections)} sections, and it is not certain "
            f"which one that marks. Name it as QuPath names the section, as in 'SLIDE.ome.tif - "
            f"{example}{regions.suffix}', or export each section as a slide of its own."
        )
    return fitting[0]
