"""`facealign train`: a new model version from labelled photos."""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from facealign.commands.common import Subparsers, add_store_flag
from facealign.errors import BadParameter

if TYPE_CHECKING:
    from facealign.datasets.labels import LabelledFace
    from facealign.pipeline import Model
    from facealign.store.manifest import StoredModel
    from facealign.training.release import Trainer

_EXTRAS = {
    "occluders": "PNG cut-outs, in folders sunglasses, masks, cloth, hands, hair or other",
    "scenes": "photos, and a boxes.json of every face in them",
    "no_face": "photos with no face",
    "unlabelled": "photos with one face in the middle and no labels",
}
_LANDMARK_MINUTES, _DETECTOR_MINUTES, _TEACHER_MINUTES = 90.0, 30.0, 120.0
_TEACHER = "facebook/dinov2-small"
_NO_LICENCE = "Not stated"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "train",
        help="build a new model version from labelled photos",
        description="Build a new model version. Run it again to resume after an interruption.",
    )
    parser.add_argument(
        "folders",
        nargs="+",
        metavar="FOLDER[=WEIGHT]",
        help="photos with 68-point labels; a face of weight 2 is drawn twice as often (default: 1)",
    )
    parser.add_argument("--name", default="custom", help="the model's name (default: custom)")
    parser.add_argument("--kind", choices=("neural", "classic"), default="neural")
    add_store_flag(parser)
    parser.add_argument("--promote", action="store_true", help="make it the current version")
    parser.add_argument("--licence", help="the terms, for the manifest")
    parser.add_argument("--data-credit", help="the data's source, for the manifest")
    parser.add_argument(
        "--checkpoints",
        type=Path,
        metavar="FOLDER",
        help="keep checkpoints here (default: in the store, until the model is written)",
    )
    neural = parser.add_argument_group("neural models")
    neural.add_argument(
        "--from", dest="start", metavar="NAME[:VERSION]", help="go on from this version's weights"
    )
    for name, text in _EXTRAS.items():
        neural.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="FOLDER", help=text)
    neural.add_argument(
        "--teacher",
        nargs="?",
        const=_TEACHER,
        metavar="MODEL",
        help=f"first train a DINOv2 model to label points and cover (default: {_TEACHER})",
    )
    neural.add_argument(
        "--teacher-minutes",
        type=float,
        default=_TEACHER_MINUTES,
        metavar="N",
        help="default: %(default)g; a fast GPU needs about 3",
    )
    neural.add_argument(
        "--landmarks-minutes",
        type=float,
        default=_LANDMARK_MINUTES,
        metavar="N",
        help="default: %(default)g",
    )
    neural.add_argument(
        "--detector-minutes",
        type=float,
        metavar="N",
        help=f"0 keeps the detector of --from (default: {_DETECTOR_MINUTES:g}; "
        "0 with --from and no --scenes)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from facealign.store.catalogue import Catalogue

    weights = dict(map(_weighted, args.folders))
    if args.detector_minutes is None:
        args.detector_minutes = 0 if args.start and not args.scenes else _DETECTOR_MINUTES
    _check(args, weights)
    start = Catalogue(args.store).resolve(args.start) if args.start else None
    try:
        _train(args, weights, start)
    except ModuleNotFoundError as error:
        extra = "teacher" if error.name == "transformers" else "train"
        raise BadParameter(
            f"Training needs {error.name}. Install facealign with its `{extra}` extra."
        ) from error


def _weighted(text: str) -> tuple[Path, float]:
    if Path(text).is_dir() or "=" not in text:
        return Path(text), 1.0
    folder, _, written = text.rpartition("=")
    try:
        weight = float(written)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise BadParameter(f"{text} is not a folder, nor FOLDER=WEIGHT with a weight above 0.")
    return Path(folder), weight


def _check(args: argparse.Namespace, weights: dict[Path, float]) -> None:
    """Refuse now what would otherwise fail, or be ignored, after hours of training."""
    from facealign.store.publish import check_name

    check_name(args.name)
    if args.store is None:
        raise BadParameter("Name the store to write to, by --store or FACEALIGN_MODEL_STORE.")
    extras = [folder for name in _EXTRAS if (folder := getattr(args, name))]
    for folder in (*weights, *extras):
        if not folder.is_dir():
            raise BadParameter(f"{folder} is not a folder.")
    if len({folder.resolve() for folder in weights}) < len(args.folders):
        raise BadParameter("A folder is named twice. Give it a weight, as FOLDER=2.")
    neural_only = extras or args.start or args.teacher or set(weights.values()) != {1}
    if args.kind == "classic" and neural_only:
        raise BadParameter(
            "A classic model is trained from nothing, on the labelled photos alone, unweighted."
        )
    minutes = args.landmarks_minutes, args.teacher_minutes, args.detector_minutes or 1
    if not all(0 < each < 1e6 for each in minutes):
        raise BadParameter("Minutes must be above 0.")
    if args.detector_minutes == 0 and not args.start:
        raise BadParameter("--detector-minutes 0 keeps the detector of --from, which is not given.")
    args.store.mkdir(parents=True, exist_ok=True)


def _read_faces(folder: Path, model: Model) -> list[LabelledFace]:
    """`model` only checks that the labels lie on faces."""
    from facealign.datasets.doubts import screen
    from facealign.datasets.labels import read_folder

    faces, skipped = read_folder(folder)
    warning = None
    if faces:
        faces, misread, warning = screen(
            faces, lambda photo: [face.landmarks for face in model.align(photo).faces]
        )
        skipped += misread
    for name, reason in skipped:
        print(f"Skipped {name!r}: {reason}", file=sys.stderr)
    if warning:
        raise BadParameter(f"{folder}: {warning}")
    if not faces:
        raise BadParameter(f"{folder} has no photo with a 68-point label.")
    return faces


def _train(args: argparse.Namespace, weights: dict[Path, float], start: StoredModel | None) -> None:
    import facealign
    from facealign.training.release import Release, Trained, fingerprint, train_and_publish

    if start:
        from facealign.training.neural.weights import check_trainable

        check_trainable(start)
    checker = facealign.load()
    folders = {folder: _read_faces(folder, checker) for folder in weights}
    faces = [face for some in folders.values() for face in some]
    extras = {name: folder for name in _EXTRAS if (folder := getattr(args, name))}
    given = {name: sum(1 for _ in folder.rglob("*")) for name, folder in extras.items()}
    origin = start and start.manifest.files
    job = fingerprint(faces, args.kind, given, origin, args.teacher, *weights.values())
    checkpoints = (args.checkpoints or args.store) / f".training-{args.name}-{job}"
    checkpoints.mkdir(parents=True, exist_ok=True)
    trainer: Trainer
    if args.kind == "classic":
        from facealign.training.classic import train_classic

        def trainer(folder: Path) -> Trained:
            return Trained(train_classic(faces, folder, checkpoints), {})

    else:
        from facealign.training.neural.recipe import Budget, Recipe
        from facealign.training.neural.sources import Sources, split_folders

        sources = Sources(split_folders(folders, weights), **extras)
        teaching = args.teacher_minutes if args.teacher else 0
        budget = Budget(60 * args.detector_minutes, 60 * args.landmarks_minutes, 60 * teaching)
        trainer = Recipe(sources, budget, checkpoints, start, args.teacher).train

    licence = args.licence or _NO_LICENCE
    credit = args.data_credit or f"{len(faces):,} labelled faces"
    if start:
        licence = _joined(start.manifest.licence, args.licence)
        credit = _joined(str(start.manifest.training.get("data", start.ref)), credit)
    release = Release(args.store, args.name, args.kind, licence, credit, args.promote)
    stored = train_and_publish(release, faces, trainer)
    if not args.checkpoints:
        shutil.rmtree(checkpoints)
    print(json.dumps({"model": stored.ref, "quality": stored.manifest.quality}))


def _joined(inherited: str, added: str | None) -> str:
    """What held for the starting model holds for the new one too."""
    return inherited if not added or added in inherited else f"{inherited} In addition: {added}"
