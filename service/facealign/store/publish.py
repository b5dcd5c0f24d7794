"""Writing to a store. Each change is one rename, so a kill at any moment leaves it whole."""

import math
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from facealign.detection.base import DetectorName
from facealign.errors import BadParameter, DamagedModel, ModelNotFound
from facealign.shape import scheme
from facealign.store.catalogue import PROMOTED_FILE, Catalogue
from facealign.store.manifest import (
    FILE_NAME,
    NAME_PATTERN,
    VERSION_PATTERN,
    Kind,
    Manifest,
    StoredModel,
    checksum,
)

# An empty file marks each number, which a service may still hold after its version is deleted.
_USED = ".used-"


def publish(
    root: Path,
    name: str,
    files_folder: Path,
    *,
    kind: Kind,
    detector: DetectorName,
    aligners: Mapping[str, Mapping[str, float]],
    training: Mapping[str, Any],
    licence: str,
    quality: Mapping[str, Any],
    landmarker: Mapping[str, float] | None = None,
    search: Mapping[str, float] | None = None,
    promote: bool = False,
) -> StoredModel:
    """Copy the files of `files_folder` into the store at `root` as the next version of `name`."""
    files = [p for p in sorted(files_folder.glob("[!.]*")) if p.is_file() and p.name != FILE_NAME]
    manifest = Manifest(
        format_version=2,
        name=check_name(name),
        version=1,
        kind=kind,
        scheme=scheme.NAME,
        files={path.name: checksum(path) for path in files},
        detector=detector,
        aligners={aligner: dict(settings) for aligner, settings in aligners.items()},
        landmarker=_finite(landmarker or {}),
        search=_finite(search or {}),
        training=dict(training),
        licence=licence,
        quality=dict(quality),
    )
    stored = add_version(root, name, StoredModel(manifest, files_folder))
    if promote:
        promote_version(root, stored)
    return stored


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise BadParameter(
            f"{name!r} is no model name. A name has up to 64 lower-case letters, digits, dots, "
            "hyphens and underscores, and starts with a letter or digit."
        )
    return name


def add_version(root: Path, name: str, source: StoredModel) -> StoredModel:
    """Copy `source` into the store as the next version of `name`, counting the bundled ones."""
    parent = root / check_name(name)
    staging = _temporary(parent)
    staging.mkdir()
    try:
        for file in source.manifest.files:
            _write(staging / file, (source.folder / file).read_bytes())
        StoredModel(source.manifest, staging).verify()
        while True:
            version = _next_version(root, name)
            manifest = source.manifest.model_copy(update={"name": name, "version": version})
            _write(staging / FILE_NAME, manifest.model_dump_json(indent=2).encode() + b"\n")
            _sync(staging)
            folder = parent / str(version)
            try:
                staging.rename(folder)
            except OSError:
                if folder.is_dir():  # Another writer took this number first.
                    continue
                raise
            (parent / f"{_USED}{version}").touch()
            _sync(parent)
            return StoredModel(manifest, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def promote_version(root: Path, stored: StoredModel) -> None:
    """Make the bare name stand for `stored`, which may be a bundled version."""
    stored.verify()
    name, earlier = stored.manifest.name, []
    with suppress(DamagedModel):  # Promoting is how a damaged list is mended.
        earlier = Catalogue(root).promotions(name)
    temporary = _temporary(root / name)
    try:
        _write(temporary, _lines(dict.fromkeys([stored.manifest.version, *earlier])))
        temporary.replace(root / name / PROMOTED_FILE)
    finally:
        temporary.unlink(missing_ok=True)
    _sync(root / name)


def _finite(settings: Mapping[str, float]) -> dict[str, float]:
    """JSON has no infinity. A limit that is left out is none."""
    return {name: value for name, value in settings.items() if math.isfinite(value)}


def _next_version(root: Path, name: str) -> int:
    marks = (path.name.removeprefix(_USED) for path in (root / name).glob(f"{_USED}*"))
    used = [int(mark) for mark in marks if re.fullmatch(VERSION_PATTERN, mark)]
    with suppress(ModelNotFound):
        used += Catalogue(root).versions(name)
    return max(used, default=0) + 1


def _lines(versions: Iterable[int]) -> bytes:
    return "".join(f"{version}\n" for version in versions).encode()


def _temporary(parent: Path) -> Path:
    """A name that readers ignore. `tempfile` would keep a service of another user from reading."""
    parent.mkdir(parents=True, exist_ok=True)
    return parent / f".unfinished-{uuid.uuid4().hex}"


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    """Make a folder's entries outlast a power cut, where the system allows it."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
