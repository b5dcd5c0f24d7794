"""The photos that speed is measured on: labelled faces set into a textured background.

DATA/test/common and DATA/test/occluded hold photos with .pts labels, and DATA/test/no_face photos.
"""

import zlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from matplotlib import cbook
from PIL import Image
from skimage import data as samples

from facealign.arrays import Pixels
from facealign.datasets.labels import read_folder
from facealign.photos.photo import Photo
from facealign.shape.frame import Box

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
WORK = ROOT / ".bench"

Head = tuple[Pixels, Box]


def heads(folder: Path, count: int) -> list[Head]:
    """Evenly spaced labelled faces; without the folder, two public-domain portraits in turn."""
    if folder.is_dir():
        faces = read_folder(folder)[0]
        faces = faces[:: len(faces) // count][:count]
        return [(Photo.open(f.read_photo()).view(1).pixels, Box.around(f.points)) for f in faces]
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as hopper:
        portraits = [
            (samples.astronaut(), Box(178, 85, 94, 92)),
            (np.asarray(hopper), Box(172, 165, 178, 170)),
        ]
    return [portraits[i % 2] for i in range(count)]


def scene(faces: list[Head], size: tuple[int, int], columns: int = 1, grain: int = 8) -> Pixels:
    """A grid of faces, each with its surroundings; a lone one is a third of the photo wide."""
    pixels = cv2.resize(samples.coffee(), size, interpolation=cv2.INTER_CUBIC)
    rows = max(1, -(-len(faces) // columns))
    cell = size[0] // columns, size[1] // rows
    side = round(min(cell) * 0.75)
    for i, (photo, (x, y, width, height)) in enumerate(faces):
        reach = round(max(width, height) * 1.7)
        head = cv2.getRectSubPix(photo, (reach, reach), (x + width / 2, y + height * 0.4))
        left = i % columns * cell[0] + (cell[0] - side) // 2
        top = i // columns * cell[1] + (cell[1] - side) // 2
        pixels[top : top + side, left : left + side] = cv2.resize(head, (side, side))
    # A sensor's grain, without which the file is far smaller, and quicker to decode.
    noise = np.random.default_rng(0).integers(0, grain, (*size[::-1], 1), np.uint8)
    return cv2.add(pixels, noise.repeat(3, 2))


def clip(face: Head, folder: Path) -> list[Path]:
    """The frames of a face that sways before a 640×480 camera."""
    pixels, paths = scene([face], (720, 540)), [folder / f"frame-{i:02}.jpg" for i in range(48)]
    for i, path in enumerate(paths):
        x, y = (round(reach + reach * np.sin(i * np.pi / 12)) for reach in (30, 10))
        Image.fromarray(pixels[y : y + 480, x : x + 640]).save(path, quality=80)
    return paths


@cache
def photo_sets(data: Path) -> dict[str, list[Path]]:
    """Each set's files. They are made on first use."""
    pillow_heif.register_heif_opener()
    plain, covered = heads(data / "test/common", 30), heads(data / "test/occluded", 10)
    small, large, group = (640, 480), (4000, 3000), (1920, 1080)
    recipes = {
        "portrait": [([face], small, 1) for face in plain],
        "smooth portrait": [([face], small, 1, 1) for face in plain],
        "covered": [([face], small, 1) for face in covered],
        "no face": [([], small, 1)],
        "3 MP": [([face], (2024, 1518), 1) for face in plain[:3]],
        "12 MP": [([face], large, 1) for face in plain[:3]],
        "smooth 12 MP": [([face], large, 1, 1) for face in plain[:3]],
        "12 MP, no face": [([], large, 1)],
        "12 MP HEIC": [(plain[:1], large, 1)],
        # The larger group's own faces, in a tenth of its pixels: some faces take more looks.
        "group of 3": [(plain[i : i + 3], (720, 288), 3) for i in range(0, len(plain), 3)],
        "group of 30": [(plain, group, 8)],
    }
    # A change to this file must not find the photos of its earlier recipes.
    inputs = Path(__file__).read_bytes() + bytes(data.resolve()) * data.is_dir()
    folder = WORK / "photos" / f"{zlib.crc32(inputs):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    sets: dict[str, list[Path]] = {name: [] for name in recipes}
    for name, scenes in recipes.items():
        for i, recipe in enumerate(scenes):
            path = folder / f"{name}-{i}.{'heic' if 'HEIC' in name else 'jpg'}"
            if not path.exists():
                options = {"quality": 50, "tile_size": 512} if "HEIC" in name else {"quality": 90}
                Image.fromarray(scene(*recipe)).save(path, **options)
            sets[name].append(path)
    for i, source in enumerate(sorted(data.glob("test/no_face/*"))[::10], 1):
        sets["no face"].append(folder / f"no face-{i}.jpg")
        pixels = cv2.resize(Photo.open(source).view(1).pixels, small)
        Image.fromarray(pixels).save(sets["no face"][-1], quality=90)
    return sets | {"video": clip(plain[0], folder)}
