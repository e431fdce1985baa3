"""Citations in the text, and the same works as a list and as BibTeX."""

import tomllib
from importlib.resources import files

WORKS: dict[str, dict[str, str]] = tomllib.loads(
    files(__package__).joinpath("references.toml").read_text("utf-8")
)


def _label(work: dict[str, str]) -> str:
    names = [author.split(",")[0] for author in work["author"].split(" and ")]
    several = len(names) > 2 or "others" in names
    return f"{f'{names[0]} et al.' if several else ' and '.join(names)}, {work['year']}"


def _entry(work: dict[str, str]) -> str:
    authors = work["author"].replace(" and others", " et al.").replace(" and ", ", ")
    place = work.get("journal") or work.get("booktitle") or work["howpublished"]
    place += f" {work['volume']}" if "volume" in work else ""
    place += f"({work['number']})" if "number" in work else ""
    place += f", {work['pages']}" if "pages" in work else ""
    doi = f" doi:{work['doi']}" if "doi" in work else ""
    return f"{authors} ({work['year']}). {work['title']}. {place}.{doi}"


def _bibtex(key: str, work: dict[str, str]) -> str:
    kind = "article" if "journal" in work else "inproceedings" if "booktitle" in work else "misc"
    # Inner braces keep a title's capitals.
    fields = work | {"title": f"{{{work['title']}}}"}
    lines = [f"  {name} = {{{value.replace('–', '--')}}}," for name, value in fields.items()]
    return "\n".join([f"@{kind}{{{key},", *lines, "}\n"])


class Citations:
    """Call it with keys to cite them. It remembers which were cited."""

    def __init__(self) -> None:
        self._keys: set[str] = set()

    def __call__(self, *keys: str) -> str:
        self._keys.update(keys)
        return "; ".join(_label(WORKS[key]) for key in keys)

    def keep_those_in(self, text: str) -> None:
        """A sentence may be drafted and then left out."""
        self._keys = {key for key in self._keys if _label(WORKS[key]) in text}

    def entries(self) -> list[str]:
        return [_entry(WORKS[key]) for key in sorted(self._keys)]

    def bibtex(self) -> str:
        return "\n".join(_bibtex(key, WORKS[key]) for key in sorted(self._keys))
