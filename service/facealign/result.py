"""The answer, and its one JSON form."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import orjson
from PIL import Image

from facealign.arrays import Flags, Floats
from facealign.errors import BadParameter, FacealignError
from facealign.photos.draw import overlay
from facealign.photos.encode import encode
from facealign.photos.origin import NO_ORIGIN, Origin, open_photo
from facealign.photos.photo import Photo, PhotoSource
from facealign.photos.templates import Crop, TemplateName, aligned_crop, check_template
from facealign.shape import scheme
from facealign.shape.frame import Box
from facealign.shape.measures import Measures
from facealign.shape.pose import Pose

_N = scheme.COUNT
_REGIONS = [(name, span, span.stop - span.start) for name, span in scheme.REGIONS.items()]
_NOTEBOOK_SIDE = 800


class FitSummary(NamedTuple):
    aligner: str
    iterations: int
    median_residual: float | None
    reliable: bool


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Face:
    """One face. Lengths are pixels of the photo as displayed; (0, 0) is the top left's centre."""

    landmarks: Floats
    """(68, 2) x and y, in 300-W order."""
    visibility: Floats
    """(68,) The probability that the point is in the photo, uncovered and not turned away."""
    sigma: Floats
    """(68,) The expected error."""
    inlier_mask: Flags
    """(68,) Seen, and in agreement with the fitted shape. The other points are inferred."""
    box: Box
    score: float
    detector: str
    pose: Pose
    fit: FitSummary

    @property
    def visible(self) -> Flags:
        """(68,) A visibility of at least 0.5."""
        return self.visibility >= 0.5

    @property
    def regions(self) -> dict[str, float]:
        """The visible share of each region's points."""
        return _shares(self.visible.tolist())

    @property
    def keypoints(self) -> Floats:
        """(5, 2) The right eye, left eye, nose tip, and right and left mouth corner."""
        return Measures.of(self.landmarks).keypoints

    @property
    def open(self) -> dict[str, float | None]:
        """The probability that each eye and the mouth is open; None where it is not visible."""
        shares, openness = self.regions, Measures.of(self.landmarks).open
        return {name: p if shares[name] > 0.5 else None for name, p in openness.items()}

    def to_dict(self) -> dict[str, Any]:
        keypoints, openness = Measures.of(self.landmarks)
        # One array is rounded once: each NumPy call costs more than its arithmetic.
        lengths = np.concatenate(
            (self.landmarks.T, self.sigma, keypoints, self.box + self.pose), axis=None
        )
        numbers = (np.rint(lengths * 100) / 100).tolist()
        xs, ys, sigmas = numbers[:_N], numbers[_N : 2 * _N], numbers[2 * _N : 3 * _N]
        *five, left, top, width, height, yaw, pitch, roll = numbers[3 * _N :]
        # Rounded down, so that 0.4996 is not shown as a 0.5 that is not visible.
        visibility = (np.floor(self.visibility * 1000) / 1000).tolist()
        visible = self.visible.tolist()
        shares = _shares(visible)
        aligner, iterations, residual, reliable = self.fit
        return {
            "box": {"x": left, "y": top, "width": width, "height": height},
            "score": round(self.score, 3),
            "detector": self.detector,
            "landmarks": [
                {"x": x, "y": y, "visible": seen, "visibility": p, "sigma": sigma}
                for x, y, seen, p, sigma in zip(xs, ys, visible, visibility, sigmas, strict=True)
            ],
            "inlier_mask": self.inlier_mask.tolist(),
            "regions": {
                name: {"visible": share > 0.5, "visible_fraction": round(share * 1000) / 1000}
                for name, share in shares.items()
            },
            "keypoints": [five[i : i + 2] for i in range(0, len(five), 2)],
            "open": {
                name: int(p * 1000) / 1000 if shares[name] > 0.5 else None
                for name, p in openness.items()
            },
            "pose": {"yaw": yaw, "pitch": pitch, "roll": roll},
            "fit": {
                "aligner": aligner,
                "iterations": iterations,
                "median_residual": residual and round(residual, 3),
                "reliable": reliable,
            },
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Face) or type(other) is not type(self):
            return NotImplemented
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.box, self.score))

    def __repr__(self) -> str:
        x, y, width, height = self.box
        hidden = ", ".join(name for name, share in self.regions.items() if share <= 0.5)
        return (
            f"<Face {width:.0f}×{height:.0f} at ({x:.0f}, {y:.0f}), score {self.score:.2f}, "
            f"{np.count_nonzero(self.visible)} of {_N} points visible"
            f"{hidden and f'; hidden: {hidden}'}>"
        )


@dataclass(frozen=True, slots=True, repr=False)
class Alignment:
    """The faces of one photo: largest first, or in the order of the given boxes."""

    model_name: str
    model_version: int
    width: int
    height: int
    faces_detected: int
    """The count before `max_faces` cut the list."""
    faces: tuple[Face, ...]
    min_face_size: float | None = None
    """The size down to which the photo was fully searched. None with given boxes."""
    origin: Origin = field(default=NO_ORIGIN, compare=False, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """The service's answer."""
        return {
            "model": {"name": self.model_name, "version": self.model_version},
            "image": {"width": self.width, "height": self.height},
            "min_face_size": self.min_face_size,
            "faces_detected": self.faces_detected,
            "faces": [face.to_dict() for face in self.faces],
        }

    def to_json(self) -> bytes:
        return orjson.dumps(self.to_dict())

    def draw(
        self, image: PhotoSource | None = None, *, bgr: bool = False, max_side: int | None = None
    ) -> Image.Image:
        """The upright photo with the shapes drawn. `image` defaults to the one that was aligned."""
        return Image.fromarray(overlay(self._photo(image, bgr), self.faces, max_side))

    def crops(
        self,
        template: TemplateName = "arcface",
        size: int | None = None,
        *,
        image: PhotoSource | None = None,
        bgr: bool = False,
    ) -> list[Crop]:
        """An upright RGB crop of each face, with its transform."""
        check_template(template, size)
        photo = self._photo(image, bgr)
        return [aligned_crop(photo, face, template, size) for face in self.faces]

    def _photo(self, image: PhotoSource | None, bgr: bool) -> Photo:
        photo = self.origin.open() if image is None else open_photo(image, bgr)
        if photo is None:
            raise BadParameter("This result does not hold its photo. Pass it as `image`.")
        if (photo.width, photo.height) != (self.width, self.height):
            raise BadParameter(
                f"The photo is {photo.width}×{photo.height}, "
                f"but the one that was aligned is {self.width}×{self.height}."
            )
        return photo

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows; the `repr` where the photo is gone."""
        try:
            photo = self._photo(None, False)
            return encode(overlay(photo, self.faces, _NOTEBOOK_SIDE), "jpeg")
        except FacealignError, OSError:
            return None

    def __repr__(self) -> str:
        count = len(self.faces)
        return (
            f"<Alignment: {count} face{'s' * (count != 1)} in {self.width}×{self.height}, "
            f"by {self.model_name}:{self.model_version}>"
        )


def _shares(visible: list[bool]) -> dict[str, float]:
    return {name: visible[span].count(True) / size for name, span, size in _REGIONS}
