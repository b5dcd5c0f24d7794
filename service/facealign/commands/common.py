"""Flags that several commands share, and the objects that they stand for."""

import argparse
import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import facealign
from facealign.errors import BadParameter
from facealign.photos.limits import PhotoLimits

if TYPE_CHECKING:
    from facealign.options import Options
    from facealign.pipeline import Model

type Subparsers = argparse._SubParsersAction[Any]

# Spelled out because their types' modules import NumPy and OpenCV; a test keeps them in step.
ALIGNERS = ("ransac", "sparse", "btsm")
DETECTORS = ("auto", "neural", "viola_jones")
TEMPLATES = ("arcface", "face", "head")


def add_store_flag(parser: argparse.ArgumentParser) -> None:
    """`args.store`: a path, or None."""
    parser.add_argument(
        "--store",
        type=Path,
        metavar="FOLDER",
        default=os.environ.get("FACEALIGN_MODEL_STORE") or None,
        help="your model store, beside the bundled models (default: $FACEALIGN_MODEL_STORE)",
    )


def add_model_flags(parser: argparse.ArgumentParser, *, compares: bool = False) -> None:
    """`--model`, `--store`, `--aligner` and `--detector`, for `model_from` and `options_from`."""
    parser.add_argument(
        "--model",
        action="append",
        metavar="NAME[:VERSION]",
        help="give two to compare them; " * compares
        + "default: $FACEALIGN_DEFAULT_MODEL, or `default`",
    )
    add_store_flag(parser)
    parser.add_argument("--aligner", choices=ALIGNERS, default=ALIGNERS[0], help="default: ransac")
    parser.add_argument("--detector", choices=DETECTORS, help="default: the model's own")


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-face-size",
        type=float,
        metavar="PIXELS",
        help="search down to this size, and drop smaller faces",
    )
    parser.add_argument(
        "--min-score", type=float, default=0.5, metavar="P", help="lower finds more (default: 0.5)"
    )


def model_from(args: argparse.Namespace) -> Model:
    return models_from(args, most=1)[0]


def models_from(args: argparse.Namespace, most: int) -> list[Model]:
    refs = args.model or [os.environ.get("FACEALIGN_DEFAULT_MODEL") or "default"]
    if len(refs) > most:
        raise BadParameter(f"--model is given {len(refs)} times; here the limit is {most}.")
    return [facealign.load(ref, store=args.store) for ref in refs]


def options_from(args: argparse.Namespace) -> Options:
    """Each option that the command has a flag for."""
    from facealign.options import Options, as_boxes

    names = "aligner", "detector", "max_faces", "min_face_size", "min_score"
    chosen = {name: getattr(args, name) for name in names if name in args}
    return Options(boxes=as_boxes(getattr(args, "box", ())), **chosen)


def photo_limits() -> PhotoLimits:
    """The service's own pixel limits: `FACEALIGN_MAX_JPEG_PIXELS` and `FACEALIGN_MAX_PIXELS`."""
    chosen = {}
    for field in dataclasses.fields(PhotoLimits):
        variable = f"FACEALIGN_{field.name.upper()}"
        if text := os.environ.get(variable):
            try:
                chosen[field.name] = int(text)
            except ValueError:
                raise BadParameter(f"{variable} is {text!r}, not a whole number.") from None
    return PhotoLimits(**chosen)
