"""The answers, as OpenAPI describes them.

These classes only document. `Alignment.to_json` writes an answer, and a test checks it by them.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from facealign.checks.rules import CheckName
from facealign.fitting.base import AlignerName
from facealign.shape import scheme


class Schema(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Problem(Schema):
    """An error, in the form of RFC 9457."""

    type: str = Field(examples=["about:blank"])
    title: str = Field(examples=["Unsupported Media Type"])
    status: int = Field(examples=[415])
    code: str = Field(description="Stable: branch on this.", examples=["not_a_photo"])
    detail: str = Field(description="The cause, and the limit if there is one.")


class ModelRef(Schema):
    name: str = Field(examples=["default"])
    version: int = Field(examples=[1])


class ImageSize(Schema):
    """The photo as it is displayed, after its EXIF orientation."""

    width: int = Field(examples=[640])
    height: int = Field(examples=[480])


class Box(Schema):
    """The box that bounds the landmarks."""

    x: float = Field(examples=[201.5])
    y: float = Field(examples=[140.2])
    width: float = Field(examples=[210.0])
    height: float = Field(examples=[214.8])


class Landmark(Schema):
    """In pixels of the displayed photo, whose top left pixel has its centre at (0, 0)."""

    x: float = Field(examples=[203.1])
    y: float = Field(examples=[190.4])
    visible: bool = Field(description="In the photo, not covered and not turned away.")
    visibility: float = Field(
        ge=0, le=1, description="The probability of `visible`.", examples=[0.98]
    )
    sigma: float = Field(ge=0, description="The expected error in pixels.", examples=[2.1])


class Region(Schema):
    visible: bool = Field(description="Most of its points are visible.")
    visible_fraction: float = Field(ge=0, le=1, examples=[1.0])


class Regions(Schema):
    """Left and right are the person's own."""

    jaw: Region
    right_eyebrow: Region
    left_eyebrow: Region
    nose: Region
    right_eye: Region
    left_eye: Region
    mouth: Region


class Pose(Schema):
    """In degrees."""

    yaw: float = Field(description="Positive: the nose toward the photo's right.", examples=[-4.2])
    pitch: float = Field(description="Positive: the nose up.", examples=[1.0])
    roll: float = Field(description="Positive: the head clockwise.", examples=[7.5])


class Fit(Schema):
    aligner: AlignerName
    iterations: int = Field(
        description="Subsets drawn by `ransac`; rounds of the other aligners.", examples=[2]
    )
    median_residual: float | None = Field(
        description="The median Mahalanobis distance from a point's response to the shape. "
        "Null when no point is seen.",
        examples=[0.7],
    )
    reliable: bool = Field(description="False when the shape is likely to be far off.")


class Open(Schema):
    """The probability that each is open, or null where its region is not visible."""

    right_eye: float | None = Field(ge=0, le=1, examples=[0.99])
    left_eye: float | None = Field(ge=0, le=1, examples=[0.98])
    mouth: float | None = Field(ge=0, le=1, examples=[0.02])


class Crop(Schema):
    image: str = Field(description="A PNG file, in Base64.", examples=["iVBORw0KGgo…"])
    transform: list[list[float]] = Field(
        description="The 2×3 matrix from photo pixels to crop pixels.",
        examples=[[[0.38, 0.02, -64.5], [-0.02, 0.38, -17.3]]],
    )


class Face(Schema):
    box: Box
    score: float = Field(ge=0, le=1, description="How surely this is a face.", examples=[0.99])
    detector: str = Field(
        description="The detector that found it, or `provided`.", examples=["neural"]
    )
    landmarks: list[Landmark] = Field(
        min_length=scheme.COUNT, max_length=scheme.COUNT, description="In 300-W order."
    )
    inlier_mask: list[bool] = Field(
        min_length=scheme.COUNT,
        max_length=scheme.COUNT,
        description="The points that were seen and agree with the shape. The rest are inferred.",
    )
    regions: Regions
    keypoints: list[list[float]] = Field(
        min_length=5,
        max_length=5,
        description="x and y of the right eye, left eye, nose tip, and right and left mouth "
        "corner: the five points that recognition models use.",
        examples=[[[260.2, 195.0], [352.8, 199.1], [305.5, 251.7], [266.0, 290.3], [341.9, 293.6]]],
    )
    open: Open
    pose: Pose
    fit: Fit
    crop: Crop | None = Field(None, description="Only where `crop` was asked for.")


class Alignment(Schema):
    model: ModelRef
    image: ImageSize
    min_face_size: float | None = Field(
        description="The size down to which the photo was fully searched; null with given boxes.",
        examples=[24],
    )
    faces_detected: int = Field(description="The count before `max_faces` cut it.", examples=[1])
    faces: list[Face] = Field(description="Largest first, or in the order of the given boxes.")


class Check(Schema):
    passed: bool | None = Field(description="Null where it cannot be judged.")
    value: float | None = Field(description="What was held against the threshold.", examples=[1])
    advice: str | None = Field(
        None, description="Only where it failed: a sentence to show the person.", examples=[None]
    )
    burnt: float | None = Field(
        None, description="Only in `exposure`: the share of the face that is burnt out to white."
    )


class PhotoCheck(Schema):
    passed: bool = Field(description="There is a face, and every check passed.")
    checks: dict[CheckName, Check] = Field(description="All but those skipped.")
    face: Face | None = Field(description="The largest face, which is the one judged.")
    model: ModelRef
    image: ImageSize


class AlignedPhoto(Alignment):
    filename: str = Field(examples=["photo.jpg"])


class FailedPhoto(Schema):
    filename: str = Field(examples=["notes.txt"])
    error: Problem


class Batch(Schema):
    results: list[AlignedPhoto | FailedPhoto] = Field(description="In the order of the upload.")


class ModelSummary(Schema):
    name: str = Field(examples=["default"])
    versions: list[int] = Field(examples=[[1]])
    current: int = Field(description="The version that the bare name is served by.", examples=[1])
    kind: str = Field(examples=["neural"])
    detector: str = Field(description="Used unless another is asked for.", examples=["auto"])
    licence: str
    training: dict[str, Any] = Field(description="Provenance: the training data and settings.")
    quality: dict[str, Any] = Field(description="Figures measured when it was trained.")


class UnusableModel(Schema):
    """A model that has no version fit to serve."""

    name: str
    versions: list[int]
    error: Problem


class ModelList(Schema):
    default: str = Field(description="Used when a request names no model.", examples=["default"])
    models: list[ModelSummary | UnusableModel]


class Contour(Schema):
    points: list[int] = Field(description="Landmark numbers, from 0.")
    closed: bool


class ModelDetail(ModelSummary):
    version: int = Field(description="The version that is described.", examples=[1])
    files: dict[str, str] = Field(description="The SHA-256 of each of its files.")
    scheme: str = Field(examples=[scheme.NAME])
    landmark_names: list[str]
    regions: dict[str, list[int]]
    contours: dict[str, Contour]


class Health(Schema):
    status: str = Field(examples=["ok"])
