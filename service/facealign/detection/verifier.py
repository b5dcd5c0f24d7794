"""A small network's close look at a candidate, which spares the landmarker most lookalikes.

It gives six values: a score logit, the offset to the face's centre in sides of the frame, the log
of the face's size over the frame's, and the cosine and sine of the roll between them.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from itertools import batched

from facealign.interruption import checkpoint
from facealign.photos.crop import cut_all
from facealign.photos.photo import Photo
from facealign.runtime import Network
from facealign.shape.frame import FaceFrame

NETWORK_FILE = "verifier.onnx"
SIDE = 64
"""Pixels of its crop."""
MARGIN = 1.5
"""The crop's side over the frame's. The detector has judged the hair and shoulders already."""

_CROPS_AT_ONCE = 16


def looks(
    network: Network, photo: Photo, frames: Sequence[FaceFrame]
) -> Iterator[tuple[FaceFrame, float]]:
    """A better frame for each of the `frames`, and the probability that it holds a face."""
    for some in batched(frames, _CROPS_AT_ONCE, strict=False):
        checkpoint()
        crops = cut_all(photo, [frame.crop_to_photo(SIDE, MARGIN) for frame in some], SIDE)
        (answers,) = network(crops)
        for frame, (logit, x, y, log_size, cos, sin) in zip(some, answers.tolist(), strict=True):
            shift = complex(x, y) * cmath.rect(frame.size, frame.roll)
            roll = math.remainder(frame.roll + math.atan2(sin, cos), math.tau)
            size = frame.size * math.exp(log_size)
            better = FaceFrame(frame.x + shift.real, frame.y + shift.imag, size, roll)
            yield better, 0.5 + 0.5 * math.tanh(logit / 2)
