"""Whether the search finds faces beside others, and in turned photos: `searching.py DATA`.

Each case pastes heads of DATA/common into a background, saves a JPEG, and counts the wanted faces
that default settings find.
"""

from collections.abc import Callable
from itertools import cycle

import cv2
import numpy as np
from accuracy import arguments, share, show
from skimage import data as samples

from facealign.arrays import Floats, Pixels
from facealign.datasets.labels import read_folder
from facealign.evaluation import metrics
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.shape.frame import Box, transform

Labelled = tuple[Pixels, Floats]
TRIALS = 40


class Collage:
    def __init__(self, size: tuple[int, int], head: Callable[[], Labelled], seed: int) -> None:
        self.pixels = cv2.resize(samples.coffee(), size)
        self._head, self.rng = head, np.random.default_rng(seed)
        self.wanted: list[Floats] = []
        self.front = np.zeros(size[::-1], bool)
        """Where the last head lies."""

    def paste(
        self, size: float, x: float, y: float, angle: float = 0, *, wanted=True, whole=False
    ) -> None:
        """A head whose landmarks span `size`, about (x, y): as an oval, or its `whole` photo."""
        pixels, points = self._head()
        box = Box.around(points)
        zoom, middle = size / max(box[2:]), (box.x + box.width / 2, box.y + box.height / 2)
        if zoom < 1:
            pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom)
        matrix = cv2.getRotationMatrix2D(middle, angle, zoom)
        matrix[:, 2] += np.subtract((x, y), middle) + self.rng.uniform(-0.05, 0.05, 2) * size
        oval = (middle[0], middle[1] - 0.2 * box.height), (1.35 * box.width, 1.75 * box.height), 0
        mask = cv2.ellipse(np.zeros(pixels.shape[:2], np.uint8), oval, 1, -1)
        mask |= whole
        head, mask = (cv2.warpAffine(a, matrix, self.pixels.shape[1::-1]) for a in (pixels, mask))
        cv2.copyTo(head, mask, self.pixels)
        self.front = mask > 0
        self.wanted += [transform(matrix, points)] * wanted

    def rotate(self) -> None:
        for _ in range(self.rng.integers(1, 4)):
            right = self.pixels.shape[1] - 1
            self.pixels = cv2.rotate(self.pixels, cv2.ROTATE_90_COUNTERCLOCKWISE)
            self.wanted = [np.c_[points[:, 1], right - points[:, 0]] for points in self.wanted]

    def found(self, model: Model) -> list:
        faces = model.align(encode(self.pixels, "jpeg")).faces
        best = (metrics.best_match(points, [f.box for f in faces]) for points in self.wanted)
        return [None if index is None else faces[index] for index in best]


def behind_a_large_one(small: float, *, whole=False) -> Callable[[Collage], None]:
    def build(collage: Collage) -> None:
        height, width = collage.pixels.shape[:2]
        collage.paste(height / 3, width / 3, height / 2, wanted=False)
        collage.paste(small, *collage.rng.uniform((0.6, 0.1), 0.9) * (width, height), whole=whole)

    return build


def turned_group(collage: Collage) -> None:
    for i in range(8):
        collage.paste(70, 220 + i % 4 * 350, 280 + i // 4 * 420)
    collage.rotate()


def turned_scan(collage: Collage) -> None:
    collage.pixels[:] = 245
    collage.pixels[1400:3300, 200:2300] = cv2.resize(samples.page(), (2100, 1900))[..., None]
    collage.paste(170, 2000, 500)
    collage.rotate()


def sideways(collage: Collage) -> None:
    collage.paste(150, 230, 300, wanted=False)
    collage.paste(120, 620, 330, collage.rng.choice([90, -90]))


def lone(size: float) -> Callable[[Collage], None]:
    return lambda c: c.paste(size, *c.rng.uniform(0.1, 0.9, 2) * c.pixels.shape[1::-1])


CASES = {
    "36 px behind large, 1080p": ((1920, 1080), behind_a_large_one(36)),
    "76 px behind large, 12 MP": ((4000, 3000), behind_a_large_one(76)),
    "24 px behind large, VGA": ((640, 480), behind_a_large_one(24)),
    "24 px with its body, VGA": ((640, 480), behind_a_large_one(24, whole=True)),
    "eight 70 px, turned": ((1500, 1000), turned_group),
    "170 px on a turned A4": ((2480, 3508), turned_scan),
    "sideways beside upright": ((800, 600), sideways),
    "lone 18 px, VGA": ((640, 480), lone(18)),
    "lone 40 px, 12 MP": ((4000, 3000), lone(40)),
    "lone 50 px, panorama": ((6000, 1200), lone(50)),
}


def behind_another_head(
    model: Model, head: Callable[[], Labelled], trials: int
) -> dict[str, float]:
    """The front head hides about a third of the rear face's width."""
    found, flagged = [], []
    for seed in range(trials):
        collage = Collage((640, 480), head, seed)
        collage.paste(130, 320, 240)
        collage.paste(145, 320 + 118 * (-1) ** seed, 260, wanted=False)
        (face,), (points,) = collage.found(model), collage.wanted
        found.append(face is not None)
        if face:
            x, y = points.round().astype(int).T
            flagged += list(~face.visible[collage.front[y, x]])
    return {"found": share(found), "hidden_flagged": share(flagged)}


def main() -> None:
    model, data = arguments(__doc__)
    labels = cycle(read_folder(data / "common")[0][::3])

    def head() -> Labelled:
        label = next(labels)
        return Photo.open(label.read_photo()).view(1).pixels, label.points

    for name, (size, build) in CASES.items():
        found, seed = [], 0
        while len(found) < TRIALS or seed < TRIALS // 4:
            build(collage := Collage(size, head, seed := seed + 1))
            found += [face is not None for face in collage.found(model)]
        show(name, {"found": share(found)})
    show("behind another head", behind_another_head(model, head, 2 * TRIALS))


if __name__ == "__main__":
    main()
