"""How well faces are tracked: `tracking.py DATA`, where DATA has `common` and `videos`.

But for the videos, each clip is made here: labelled heads that move over a background, with a
sensor's noise, saved as JPEG frames. So the true points are known in every frame.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from skimage import data as samples

import facealign
from facealign.arrays import Floats, Pixels
from facealign.datasets.labels import read_folder
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.result import Alignment, Face
from facealign.shape import scheme
from facealign.shape.frame import Box, transform
from facealign.tracking.video import Video

SIZE, WIDTH, NOISE = (480, 270), 90, 6
"""Of the frames; of a face, in pixels; and the noise's deviation, in grey levels."""
BACKGROUND = cv2.resize(samples.coffee(), SIZE)
_GRAIN = np.random.default_rng(0).normal(0, NOISE, (2 * SIZE[1], 2 * SIZE[0], 3)).astype(np.int16)


class Head:
    """An oval cut-out, whose landmarks are `width` wide."""

    def __init__(self, pixels: Pixels, points: Floats, width: float = WIDTH) -> None:
        box = Box.around(points)
        zoom, side = width / box.width, round(2.4 * width)
        middle = box.x + box.width / 2, box.y + box.height / 2
        matrix = cv2.getRotationMatrix2D(middle, 0, zoom)
        matrix[:, 2] += side / 2 - np.array(middle)
        sharp = cv2.GaussianBlur(pixels, (0, 0), 0.4 / min(zoom, 1))
        self.pixels = cv2.warpAffine(sharp, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
        self.points = transform(matrix, points)
        oval = (
            (side / 2, side / 2 - 0.2 * zoom * box.height),
            (1.2 * width, 1.6 * zoom * box.height),
        )
        self.mask = cv2.ellipse(np.zeros((side, side), np.uint8), (*oval, 0), 1, -1)

    def paste(self, frame: Pixels, x: float, y: float) -> Floats:
        """With its middle at (x, y). Returns its landmarks there."""
        shift = np.array([x, y]) - len(self.mask) / 2
        matrix = np.c_[np.eye(2), shift]
        head, mask = (cv2.warpAffine(a, matrix, SIZE) for a in (self.pixels, self.mask))
        cv2.copyTo(head, mask, frame)
        return self.points + shift

    def blinking(self) -> Head:
        """With each eye painted over in the skin's colour, and a line for the lashes."""
        shut = Head.__new__(Head)
        shut.pixels, shut.points, shut.mask = self.pixels.copy(), self.points, self.mask
        for name in ("right_eye", "left_eye"):
            eye = self.points[scheme.REGIONS[name]]
            (x, y), width = eye.mean(0), np.ptp(eye[:, 0])
            skin = np.median(cv2.getRectSubPix(self.pixels, (5, 5), (x, y + 0.7 * width)), (0, 1))
            cv2.ellipse(shut.pixels, ((x, y), (1.3 * width, 0.7 * width), 0), skin.tolist(), -1)
            lashes = (eye[[0, 5, 4, 3]] * 16).round().astype(np.int32)
            cv2.polylines(shut.pixels, [lashes], False, (skin / 4).tolist(), 1, cv2.LINE_AA, 4)
        return shut


Placed = Sequence[tuple[Head, float, float]]


def film(script: Iterable[Placed], hide: Box | None = None) -> Iterator[tuple[bytes, list[Floats]]]:
    """Each frame, and its faces' true points. Later heads are in front, and `hide` before all."""
    rng = np.random.default_rng(0)
    for placed in script:
        frame = BACKGROUND.copy()
        truths = [head.paste(frame, x, y) for head, x, y in placed]
        if hide:
            cv2.rectangle(frame, tuple(map(round, hide)), (60, 70, 90), -1)
        left, top = rng.integers(SIZE)
        grain = _GRAIN[top : top + SIZE[1], left : left + SIZE[0]]
        yield encode(cv2.add(frame, grain, dtype=cv2.CV_8U), "jpeg"), truths


def face_at(result: Alignment, truth: Floats) -> Face | None:
    box = Box.around(truth)
    best = max(result.faces, key=lambda face: face.box.iou(box), default=None)
    return best if best and best.box.iou(box) >= 0.4 else None


def both_ways(model: Model, script: Iterable[Placed], hide: Box | None = None) -> list[tuple]:
    """The first head as tracked, as aligned, and in truth. Both must find it in every frame."""
    tracker = model.tracker()
    rows = [
        (face_at(tracker.update(frame), truth), face_at(model.align(frame), truth), truth)
        for frame, (truth, *_) in film(script, hide)
    ]
    assert all(row[0] and row[1] for row in rows), "The face was lost."
    return rows


def jitter(model: Model, heads: Sequence[Head]) -> float:
    """A still face: the points' mean move from frame to frame, tracked over aligned."""
    moves = np.zeros(2)
    for head in heads:
        rows = both_ways(model, [[(head, 240, 140)]] * 24)
        points = np.array([[face.landmarks for face in row[:2]] for row in rows])
        moves += np.linalg.norm(np.diff(points, axis=0), axis=3).mean((0, 2))
    return moves[0] / moves[1]


def moving_error(model: Model, heads: Sequence[Head], speed: float) -> float:
    """A face that goes to and fro at `speed` widths a frame: its error, tracked over aligned."""
    errors = np.zeros(2)
    for head in heads:
        script = [[(head, 300 - abs(i - 14) * speed * WIDTH, 140)] for i in range(24)]
        for *faces, truth in both_ways(model, script):
            errors += [np.linalg.norm(face.landmarks - truth, axis=1).mean() for face in faces]
    return errors[0] / errors[1]


def crossing(rear: Head, front: Head, drop: float) -> list[Placed]:
    """They swap sides, the front one lower by `drop` widths."""
    return [[(rear, 140 + 5 * i, 80), (front, 340 - 5 * i, 80 + drop * WIDTH)] for i in range(41)]


def keeps_ids(model: Model, script: Sequence[Placed]) -> bool:
    """Each head has the same id in the last frame as in the first, and no other id was given."""
    tracker, ids, given = model.tracker(), [], set()
    for frame, truths in film(script):
        result = tracker.update(frame)
        given |= {face.id for face in result.faces}
        ids.append([getattr(face_at(result, truth), "id", None) for truth in truths])
    return ids[0] == ids[-1] and given == set(ids[0])


def frames_to_find(model: Model, there: Head, entering: Head, when: int) -> float:
    """Counted from the frame in which a second face appears, which is 1."""
    script = [
        [(there, 120, 140), (entering, 340, 140)][: 1 + (i >= when)] for i in range(when + 20)
    ]
    tracker = model.tracker()
    for i, (frame, truths) in enumerate(film(script)):
        if face_at(tracker.update(frame), truths[-1]) and i >= when:
            return i - when + 1
    return np.inf


def flips(faces: Iterable[Face]) -> int:
    """How often a region changes between visible and hidden."""
    states = [np.array(list(face.regions.values())) > 0.5 for face in faces]
    return sum(int((a != b).sum()) for a, b in pairwise(states))


def still_flips(model: Model, heads: Sequence[Head]) -> tuple[int, int]:
    """Tracked and aligned, for a still face that is half behind a board: the hardest case."""
    clips = [both_ways(model, [[(head, 240, 140)]] * 24, Box(240, 125, 90, 99)) for head in heads]
    return tuple(sum(flips(row[way] for row in rows) for rows in clips) for way in (0, 1))


def blink_depth(model: Model, heads: Sequence[Head]) -> float:
    """How far the lids close in a blink of three frames, tracked over aligned."""
    depths = np.zeros(2)
    for head in heads:
        eyes = [head] * 8 + [head.blinking()] * 3
        rows = both_ways(model, [[(each, 240, 140)] for each in eyes])
        lids = np.array([[face.landmarks[scheme.LID_GAPS] for face in row[:2]] for row in rows])
        gaps = np.linalg.norm(lids[..., 0, :] - lids[..., 1, :], axis=3).mean(2)
        depths += gaps[:8].mean(0) - gaps[8:].mean(0)
    return depths[0] / depths[1]


def videos(model: Model, folder: Path) -> tuple[str, str]:
    """Each shows one person throughout."""
    frames = with_face = 0
    ids = []
    for path in sorted(folder.iterdir()):
        tracker = model.tracker()
        with Video(path) as video:
            results = [tracker.update(frame.pixels) for frame in video]
        frames += len(results)
        with_face += sum(bool(result.faces) for result in results)
        ids.append(len({face.id for result in results for face in result.faces}))
    return f"{100 * with_face / frames:.1f}% of {frames}", str(max(ids))


def heads_of(folder: Path, count: int) -> list[Head]:
    """Evenly spaced, of the photos that show one face."""
    labels, model, heads = read_folder(folder)[0], facealign.load("default:1"), []
    for label in labels[:: len(labels) // (2 * count)]:
        head = Head(Photo.open(label.read_photo()).view(1).pixels, label.points)
        if len(model.align(next(film([[(head, 240, 140)]]))[0]).faces) == 1:
            heads.append(head)
    return heads[:count]


def table(model: Model, heads: Sequence[Head]) -> Iterator[tuple[str, object]]:
    pairs = list(zip(heads, [*heads[1:], heads[0]], strict=True))
    for name, drop in ("hiding half of the other", 1.1), ("hiding all of the other", 0):
        kept = sum(keeps_ids(model, crossing(*pair, drop)) for pair in pairs)
        yield f"two people cross, one {name}: both keep their ids", f"{kept} of {len(pairs)}"
    yield "a still face: jitter against `align`", f"{jitter(model, heads):.2f}"
    for name, speed in ("a tenth", 0.1), ("a hundredth", 0.01):
        ratio = moving_error(model, heads, speed)
        yield (
            f"a face that moves {name} of its width a frame: error against `align`",
            f"{ratio:.2f}",
        )
    waits = [frames_to_find(model, *pair, 1 + i % 8) for i, pair in enumerate(pairs)]
    yield "a second face that enters is found within", f"{max(waits)} frames"
    yield (
        "a still, half-covered face: regions that flip",
        "{}; {} with `align`".format(*still_flips(model, heads)),
    )
    yield "a blink of three frames: its depth against `align`", f"{blink_depth(model, heads):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--faces", default="common", help="DATA's folder of labelled photos")
    parser.add_argument("--count", type=int, default=16, help="how many of them to use")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    model = facealign.load(args.model)
    print(f"| | `{model.name}:{model.version}` |\n|---|---|")
    if (args.data / "videos").is_dir():
        share, ids = videos(model, args.data / "videos")
        print(f"| real clips: frames with the face | {share} |")
        print(f"| real clips: the most ids in one | {ids} |")
    for name, value in table(model, heads_of(args.data / args.faces, args.count)):
        print(f"| {name} | {value} |", flush=True)


if __name__ == "__main__":
    main()
