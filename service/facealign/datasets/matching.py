"""Which file a label means, when names differ in case, accents or folder."""

import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Literal

from facealign.datasets.files import File, Unusable, split_name

# What a file in another folder may share with the path that a label gives: only its name, the
# name of its folder too, or that folder's parent.
Kinship = Literal["name", "folder", "parent"]
ANY_KINSHIP: tuple[Kinship, ...] = ("name", "folder", "parent")

# What tells one part of a data set from the next, in the names of their folders.
_PART = re.compile(r"\d+|train(ing)?|test(ing)?|val(id(ation)?)?|dev")
_MAX_FILTERED = 100


def fold(name: str) -> str:
    """A name without the differences of case, accent encoding and kind of space."""
    return unicodedata.normalize("NFKC", name).casefold()


def namesakes(places: Iterable[tuple[str, str]]) -> set[str]:
    """Of these folders and names, the names that stand in several folders, folded."""
    counts = Counter(name for _, name in {(fold(folder), fold(name)) for folder, name in places})
    return {name for name, count in counts.items() if count > 1}


def may_be_at(written: str, table_folder: str, file: File) -> bool:
    """Whether a table that writes this folder may mean the file.

    A set is often moved or sent flat, so one of the two paths need only end in the other.
    """
    ours, home = _folders(split_name(file.name)[0]), _folders(table_folder)
    shared = sum(1 for _ in takewhile(bool, map(operator.eq, ours, home, strict=False)))
    theirs = _folders(written)
    return all(a == b for a, b in zip(ours[shared:][::-1], theirs[::-1], strict=False))


def is_of_another_part(folder: str, file: File) -> bool:
    """True where folders differ as `s1` and `s2` do, or `train` and `test`."""
    ours, theirs = set(_folders(split_name(file.name)[0])), set(_folders(folder))
    ours_only, theirs_only = (
        {_PART.sub("#", f) for f in s} for s in (ours - theirs, theirs - ours)
    )
    return not ours_only.isdisjoint(theirs_only)


def _folders(path: str) -> list[str]:
    """A zip's name, which a table in it cannot know, is left out."""
    return [f for f in fold(path).split("/") if f not in ("", "..") and not f.endswith(".zip")]


class Index:
    """Files by their name, with and without its suffix."""

    def __init__(self, files: Iterable[File]) -> None:
        self._beside: dict[tuple[str, str], list[File]] = defaultdict(list)
        self._by_tail: dict[tuple[str, ...], list[File]] = defaultdict(list)
        for file in files:
            folder, stem, suffix = split_name(fold(file.name))
            for base in {stem, stem + suffix}:
                self._beside[folder, base].append(file)
                for key in _keys(folder, base, ANY_KINSHIP):
                    self._by_tail[key].append(file)

    def beside(self, folder: str, base: str) -> File | None:
        """The file of that name in that folder."""
        return _only(self._beside.get((fold(folder), fold(base)), []), base)

    def nearest(
        self, folder: str, base: str, kinships: Iterable[Kinship], fits: Callable[[File], bool]
    ) -> File | None:
        """The file of that name in another folder, as in `labels/a.pts` for `images/a.jpg`."""
        found = [self._by_tail.get(key, []) for key in _keys(fold(folder), fold(base), kinships)]
        found = [list(filter(fits, f)) if len(f) <= _MAX_FILTERED else f for f in found]
        return _only(min(filter(None, found), key=len, default=[]), base)

    def any_named(self, base: str) -> File | None:
        return next(iter(self._by_tail.get((fold(base), "name", ""), [])), None)


def _keys(folder: str, base: str, kinships: Iterable[Kinship]) -> list[tuple[str, ...]]:
    parent, _, last = folder.rpartition("/")
    shared = {"name": "", "folder": last, "parent": parent}
    return [(base, kinship, shared[kinship]) for kinship in kinships]


def _only(files: list[File], base: str) -> File | None:
    if 1 < len(files) < 10:
        exact = [f for f in files if base in (split_name(f.name)[1], f.name.rpartition("/")[2])]
        files = exact or files
    if len(files) > 1:
        raise Unusable(
            f"{len(files)} files fit the name, among them {files[0].name} and {files[1].name}. "
            "Rename them, or keep each label in its photo's folder and send a zip."
        )
    return files[0] if files else None
