"""Where the tiles of a photograph or slide lie."""


def grid(size: tuple[int, int], tile: int, stride: int) -> list[tuple[int, int]]:
    """The top left corners (x, y), row by row, of the tiles that fit wholly in (width, height)."""
    width, height = size
    columns = range(0, width - tile + 1, stride)
    return [(x, y) for y in range(0, height - tile + 1, stride) for x in columns]
