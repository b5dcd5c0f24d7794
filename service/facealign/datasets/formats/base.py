"""What every label format shares."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import webencodings

from facealign.arrays import Floats, Indices
from facealign.datasets.files import Unusable
from facealign.shape import scheme

VISIBLE, COVERED, TURNED_AWAY = range(3)

_MAX_COORDINATE = 200_000
_MIN_SIZE = 4.0
_MAX_ASPECT = 50
# Numbers in which the mark may set off the thousands, as in 1,024 or 1.024,5.
_GROUPED = {
    ",": re.compile(r"-?[1-9],\d{3}(\.\d*)?"),
    ".": re.compile(r"-?[1-9]\.\d{3}(,\d*)?"),
}
_BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none"})
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_FLAGS = {"0": VISIBLE, "false": VISIBLE, "1": COVERED, "true": COVERED, "2": TURNED_AWAY}


class Label(NamedTuple):
    points: Floats
    """(68, 2) Photo pixels; (0, 0) is the top left's centre. NaN where a point has no place."""
    flags: Indices | None = None
    """(68,) `VISIBLE`, `COVERED` or `TURNED_AWAY`."""


class Entry(NamedTuple):
    """One face of a file that labels many: where it stands, its photo, its label or its fault."""

    line: int
    photo_name: str
    label: Label | str
    note: str | None = None
    """What of the label is not used."""
    stored_size: tuple[int, int] | None = None
    """Given where the points are in the photo's stored pixels, before its EXIF turn: the width
    and height that the file states, or zeros."""


def text_of(data: bytes) -> str:
    """UTF-8, or the UTF-16 that a byte-order mark announces."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def quoted(value: str) -> str:
    return repr(value if len(value) <= 80 else value[:80] + "…")


def to_points(cells: Sequence[str]) -> Floats:
    """The shape (68, 2) that x, y, x, y… spell, with a decimal point or a decimal comma.

    A point that is written as -1, -1 or as two blanks has no place, and is NaN.
    """
    if len(cells) != 2 * scheme.COUNT:
        raise Unusable(f"The label has {len(cells) / 2:g} points; it needs {scheme.COUNT}.")
    points: Floats = np.array(list(map(_number, _with_decimal_points(cells))))
    for place in (np.flatnonzero(np.isnan(points[::2])) * 2).tolist():
        if _BLANKS.issuperset(cell.lower() for cell in cells[place : place + 2]):
            points[place : place + 2] = -1
    if (bad := np.flatnonzero(~(np.abs(points) <= _MAX_COORDINATE))).size:
        place = int(bad[0])
        raise Unusable(
            f"The {'xy'[place % 2]} of point {place // 2} (from 0) is {quoted(cells[place])}, "
            f"not a finite number within ±{_MAX_COORDINATE:,.0f}."
        )
    points = points.reshape(-1, 2)
    unplaced = (points == -1).all(1)
    if unplaced.all():
        raise Unusable("No point of the label has a place.")
    points[unplaced] = np.nan
    sides = np.ptp(points[~unplaced], axis=0).tolist()
    if max(sides) < _MIN_SIZE:
        raise Unusable(
            f"The points span only {sides[0]:.2g}×{sides[1]:.2g}. "
            "Coordinates must be pixels, not fractions of the photo."
        )
    if min(sides) < max(1, max(sides) / _MAX_ASPECT):
        raise Unusable(f"The points span {sides[0]:g}×{sides[1]:g} pixels, which is no face.")
    _refuse_stand_ins(points)
    return points


def _refuse_stand_ins(points: Floats) -> None:
    """Other tools write 0, 0 or -999, -999 for a point with no place."""
    x, y = points.T
    odd = (x == y) & (x <= 0)
    if not odd.any() or not len(rest := points[~odd & ~np.isnan(x)]):
        return
    away = odd & (x < rest.min(0).max() - np.ptp(rest, axis=0).max() / 4)
    if away.any():
        point = int(away.argmax())
        raise Unusable(
            f"Point {point} (from 0) is at {x[point]:g}, {y[point]:g}, far from the face. "
            "Write -1, -1 for a point with no place."
        )


def to_flags(cells: Sequence[str]) -> Indices:
    if len(cells) != scheme.COUNT:
        raise Unusable(f"There are {len(cells)} covered flags; a face needs {scheme.COUNT}.")
    if "" in cells:
        raise Unusable("A covered flag is blank, which may mean visible or unknown. Write 0 or 1.")
    try:
        return np.array([_flag(cell) for cell in cells])
    except KeyError as error:
        raise Unusable(f"A covered flag is {quoted(error.args[0])}, not 0, 1 or 2.") from None


def _flag(cell: str) -> int:
    if (flag := _FLAGS.get(cell.lower())) is not None:
        return flag
    if (value := _number(cell.replace(",", "."))) not in _FLAGS.values():
        raise KeyError(cell)
    return int(value)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _with_decimal_points(cells: Sequence[str]) -> Sequence[str]:
    """The cells of one face, without thousands separators and with `.` as the decimal mark."""
    joined = "".join(cells)
    marks = [mark for mark in ",." if mark in joined]
    grouping = [m for m in marks if all(_GROUPED[m].fullmatch(c) for c in cells if m in c)]
    if grouping and len(grouping) == len(marks):
        example = next(cell for cell in cells if grouping[0] in cell)
        raise Unusable(
            f"{quoted(example)} may hold a thousands separator or a decimal mark. "
            "Save the numbers without thousands separators."
        )
    if not grouping and "," not in marks and joined.isascii():
        return cells
    decimal_comma = {",": "."} if len(marks) - len(grouping) == 1 else {}
    table = str.maketrans(decimal_comma | dict.fromkeys([*grouping, *_SPACES], ""))
    return [cell.translate(table) for cell in cells]
