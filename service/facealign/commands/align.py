"""`facealign align`: photos in, one line of JSON each, and their overlays and crops."""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from facealign.commands import common, photo_lines
from facealign.commands.outputs import write_new
from facealign.commands.photo_lines import Answer, Done, Source
from facealign.errors import BadParameter

if TYPE_CHECKING:
    from facealign.photos.photo import Photo
    from facealign.photos.templates import TemplateName
    from facealign.result import Alignment

_OUTPUT_NAME = re.compile(r"\.(overlay(-\d+)?\.jpg|face\d+(-\d+)?\.png)$")
# A file's name may have 255 bytes, and an output adds its own ending.
_LONGEST_STEM = 230


def add_parser(subparsers: common.Subparsers) -> None:
    parser = subparsers.add_parser(
        "align", help="print the landmarks of photos as JSON; write overlays and crops"
    )
    photo_lines.add_flags(parser)
    parser.add_argument("--max-faces", type=int, metavar="N", help="keep the N largest faces")
    parser.add_argument(
        "--overlays", type=Path, metavar="FOLDER", help="write NAME.overlay.jpg for each photo"
    )
    parser.add_argument(
        "--crops", type=Path, metavar="FOLDER", help="write NAME.face0.png… for each photo's faces"
    )
    parser.add_argument(
        "--crop",
        choices=common.TEMPLATES,
        help="the crops' template (default: arcface); without --crops, they go into the JSON",
    )
    parser.add_argument(
        "--crop-size", type=int, metavar="PIXELS", help="default: 112 for arcface, otherwise 256"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from facealign.photos.templates import check_template

    template: TemplateName | None = args.crop or ("arcface" if args.crops else None)
    if template:
        check_template(template, args.crop_size)
    elif args.crop_size is not None:
        raise BadParameter("--crop-size needs --crops or --crop.")
    pictures = _Pictures(args.overlays, args.crops, template, args.crop_size)
    for folder in pictures.folders:
        folder.mkdir(parents=True, exist_ok=True)
    return photo_lines.print_lines(args, pictures.answer, pictures.save, pictures.is_output)


@dataclass(frozen=True)
class _Pictures:
    overlays: Path | None
    crops: Path | None
    template: TemplateName | None
    size: int | None

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in (self.overlays, self.crops) if folder]

    def answer(self, photo: Photo, result: Alignment) -> Answer:
        from facealign.photos.draw import overlay
        from facealign.photos.encode import encode
        from facealign.photos.templates import aligned_crop

        line, files = result.to_dict(), []
        if self.template:
            for face, entry in zip(result.faces, line["faces"], strict=True):
                crop = aligned_crop(photo, face, self.template, self.size)
                if self.crops:
                    entry["crop"] = {"file": None, "transform": crop.transform.tolist()}
                    files.append(encode(crop.pixels, "png"))
                else:
                    entry["crop"] = crop.to_dict()
        drawn = encode(overlay(photo, result.faces), "jpeg") if self.overlays else None
        return Answer(line, drawn, files)

    def save(self, source: Source, done: Done) -> bytes:
        """In the photos' order, so that which file gets a taken name never varies."""
        import orjson

        if self.overlays and done.overlay:
            _write(self.overlays, source, "overlay", ".jpg", done.overlay)
        if not (self.crops and done.crops):
            return done.line
        line = orjson.loads(done.line)
        for number, (face, png) in enumerate(zip(line["faces"], done.crops, strict=True)):
            path = _write(self.crops, source, f"face{number}", ".png", png)
            face["crop"]["file"] = photo_lines.printable(path)
        return orjson.dumps(line)

    def is_output(self, path: Path) -> bool:
        """An earlier run's picture, where the output folder lies in the input."""
        return bool(_OUTPUT_NAME.search(path.name)) and any(
            path.resolve().is_relative_to(folder.resolve()) for folder in self.folders
        )


def _write(folder: Path, source: Source, kind: str, suffix: str, data: bytes) -> Path:
    """Subfolders are kept, as they often name the person."""
    folder /= source.place.parent
    folder.mkdir(parents=True, exist_ok=True)
    stem = os.fsencode(source.place.stem)[:_LONGEST_STEM].decode(errors="ignore")
    return write_new(folder, f"{stem}.{kind}", suffix, data)
