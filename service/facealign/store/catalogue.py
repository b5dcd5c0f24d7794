"""Which models and versions there are: a user's store, standing beside the bundled one."""

import re
from pathlib import Path

from facealign.errors import ModelNotFound
from facealign.store.manifest import NAME_PATTERN, VERSION_PATTERN, StoredModel, damaged

PROMOTED_FILE = "promoted"
"""In a model's folder: its promoted version, then those promoted before it, one a line."""

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the store inside the package; a checkout keeps it at its top.
BUNDLED = (_PACKAGE if (_PACKAGE / "model_store").is_dir() else _PACKAGE.parents[1]) / "model_store"


class Catalogue:
    """Reads the disk on every call, so it is never stale.

    A name that both stores have is one model with the versions of both. The user's store wins
    where both have the same version number, or both promote a version.
    """

    def __init__(self, root: Path | None = None) -> None:
        self.root = root
        self._roots = (BUNDLED,) if root is None else (root, BUNDLED)

    def names(self) -> list[str]:
        """The names that have a version, sorted."""
        found = {name for root in self._roots for name in _folders(root, NAME_PATTERN)}
        return sorted(name for name in found if self._versions(name))

    def versions(self, name: str) -> list[int]:
        """The versions of `name`, oldest first, damaged ones too."""
        found = self._versions(name) if re.fullmatch(NAME_PATTERN, name) else []
        if not found:
            raise ModelNotFound(
                f"There is no model {name[:80]!r}. The models are: {', '.join(self.names())}."
            )
        return found

    def current(self, name: str) -> int:
        """The version that the bare name stands for."""
        return self.promotions(name)[0]

    def promotions(self, name: str) -> list[int]:
        """The current version, then those before it. Until a promotion, the oldest is current."""
        oldest = self.versions(name)[0]
        for root in self._roots:
            try:
                lines = (root / name / PROMOTED_FILE).read_text("utf-8-sig", "replace").split()
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError as error:
                raise damaged(name, f"{PROMOTED_FILE} cannot be read ({error.strerror})") from error
            if not lines or not all(re.fullmatch(VERSION_PATTERN, line) for line in lines):
                raise damaged(name, f"{PROMOTED_FILE} is no list of versions; promote one again")
            return [int(line) for line in lines]
        return [oldest]

    def resolve(self, ref: str) -> StoredModel:
        """The version that `NAME` or `NAME:VERSION` stands for. Its files are not yet checked."""
        name, pinned, version = ref.partition(":")
        versions = self.versions(name)
        if not pinned and self._follows_bundled(name):
            # Not by number: a release's new version may share it with one never promoted here.
            return Catalogue().resolve(name)
        if not pinned:
            version = str(self.current(name))
        if version not in (known := [str(number) for number in versions]):
            raise ModelNotFound(
                f"Model {name} has no version {version[:80]!r}. It has: {', '.join(known)}."
            )
        label = f"{name}:{version}"
        folders = [root / name / version for root in self._roots]
        folder = next((path for path in folders if path.is_dir()), folders[0])
        stored = StoredModel.read(folder, label)
        if stored.ref != label:
            raise damaged(
                label, f"its manifest is that of {stored.ref}; use `facealign models add`"
            )
        return stored

    def is_own(self, stored: StoredModel) -> bool:
        """Whether a version is in the user's store, and not a bundled one."""
        return stored.folder.parents[1] == self.root

    def own_refs(self) -> set[str]:
        """`NAME:VERSION` of each version in the user's store."""
        root = self.root
        if root is None:
            return set()
        names = _folders(root, NAME_PATTERN)
        return {f"{name}:{v}" for name in names for v in _folders(root / name, VERSION_PATTERN)}

    def has_own_promotion(self, name: str) -> bool:
        return self.root is not None and (self.root / name / PROMOTED_FILE).exists()

    def _follows_bundled(self, name: str) -> bool:
        """Whether `name` is a bundled model of which the user's store has promoted nothing."""
        return (
            self.root is not None
            and bool(_folders(BUNDLED / name, VERSION_PATTERN))
            and not self.has_own_promotion(name)
        )

    def _versions(self, name: str) -> list[int]:
        folders = (_folders(root / name, VERSION_PATTERN) for root in self._roots)
        return sorted({int(version) for found in folders for version in found})


def _folders(parent: Path, pattern: str) -> list[str]:
    return [p.name for p in parent.glob("*") if re.fullmatch(pattern, p.name) and p.is_dir()]
