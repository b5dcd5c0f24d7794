"""Which file a label means, when names differ in case, accents or folder."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from facealign.evaluation.files import File, Unusable, split_name


def fold(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


class Index:
    """Files by their name, with and without its suffix."""

    def __init__(self, files: Iterable[File]) -> None:
        self._beside: dict[tuple[str, str], list[File]] = defaultdict(list)
        self._by_tail: dict[tuple[str, ...], list[File]] = defaultdict(list)
        for file in files:
            folder, stem, suffix = split_name(fold(file.name))
            for base in {stem, stem + suffix}:
                self._beside[folder, base].append(file)
                for key in _keys(folder, base):
                    self._by_tail[key].append(file)

    def beside(self, folder: str, base: str) -> File | None:
        """The file of that name in that folder."""
        return _only(self._beside.get((fold(folder), fold(base)), []), base)

    def nearest(self, folder: str, base: str) -> File | None:
        """The file of that name in another folder, as in `labels/a.pts` for `images/a.jpg`."""
        found = [self._by_tail.get(key, []) for key in _keys(fold(folder), fold(base))]
        return _only(min(filter(None, found), key=len, default=[]), base)


def _keys(folder: str, base: str) -> list[tuple[str, ...]]:
    """The name alone, in its folder's name, and in its folder's parent."""
    parent, _, last = folder.rpartition("/")
    return [(base,), (base, "in", last), (base, "under", parent)]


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
