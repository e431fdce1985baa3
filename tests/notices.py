"""Tests ask for a notice by its code, so that its words are free to change."""


def codes(notices):
    """Of a list of notices, as objects or as run.json has them."""
    return [each["code"] if isinstance(each, dict) else each.code for each in notices]


def values_of(code, notices):
    """Those of the one notice with this code, which must also go into words."""
    (found,) = (each for each in notices if each.code == code)
    assert str(found)
    return found.values
