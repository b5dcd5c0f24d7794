"""The evaluation reports, as OpenAPI describes them. A test holds them to the real answers."""

from pydantic import Field

from facealign.api.schemas import ModelRef, Schema
from facealign.fitting.base import AlignerName


class Errors(Schema):
    """Means in % of the label's outer-eye-corner distance; null where there is no such point.

    The four that tell visible from covered points are there only if some label has flags.
    """

    nme: float | None = Field(description="The mean point error.", examples=[4.8])
    edge_error: float | None = Field(description="The mean edge-aware error.", examples=[3.4])
    e_n: float | None = Field(None, description="`nme` of the points labelled visible.")
    e_o: float | None = Field(None, description="`nme` of the points labelled covered.")
    edge_e_n: float | None = Field(None, description="`edge_error` of the visible points.")
    edge_e_o: float | None = Field(None, description="`edge_error` of the covered points.")


class EvaluationSummary(Errors):
    """Errors are over the found faces; shares are in %."""

    count: int = Field(description="Labels scored, missed faces included.", examples=[540])
    found: float = Field(description="Overlapped by a result with IoU ≥ 0.4.", examples=[98.5])
    failed: float = Field(description="Missed, or with an NME over 10.", examples=[4.1])
    auc: float = Field(description="The area under `curve`, of the most.", examples=[52.0])
    without_nme: int = Field(description="Found faces whose label has no eye distance.")
    precision: float | None = Field(None, description="Of not visible, against the flags.")
    recall: float | None = Field(None, description="Of not visible, against the flags.")
    turned_away: float | None = Field(None, description="Of points flagged 2, those not visible.")


class ErrorCurve(Schema):
    nme: list[float] = Field(description="0 to 10, in steps of 0.1.")
    share: list[float] = Field(description="The % of all faces with at most that NME.")
    auc: float


class EvaluationItem(Errors):
    name: str = Field(description="The label's file, or `file:line`.", examples=["photo_1.pts"])
    photo: str = Field(examples=["photo.jpg"])
    found: bool
    failed: bool
    score: float | None
    reliable: bool | None
    iterations: int | None


class SkippedFile(Schema):
    name: str = Field(examples=["other.pts"])
    reason: str = Field(examples=["The label has 5 points; it needs 68."])


class EvaluationHead(Schema):
    model: ModelRef
    aligner: AlignerName
    detector: str = Field(description="`provided` if boxes were given.", examples=["auto"])
    boxes: str = Field(examples=["detect"])
    skipped: list[SkippedFile]


class Evaluation(EvaluationHead):
    summary: EvaluationSummary
    warning: str | None = Field(description="Set if the labels look wrong.", examples=[None])
    curve: ErrorCurve
    regions: dict[str, Errors]
    items: list[EvaluationItem]


class StabilityLevel(Schema):
    """Edge-aware errors from the result on the clean photo, over the passes that found the face."""

    partitions: int = Field(description="How many of the 14 were blacked out.", examples=[3])
    hidden_points: float = Field(description="The mean count, of 68.", examples=[14.4])
    found: float = Field(description="The % of passes that found the face.", examples=[100.0])
    mean: float | None = Field(examples=[1.2])
    min: float | None = Field(examples=[0.4])
    max: float | None = Field(examples=[3.1])


class StabilityItem(Schema):
    name: str = Field(description="The photo, or its label.", examples=["photo.jpg"])
    photo: str = Field(examples=["photo.jpg"])
    levels: list[StabilityLevel]


class Stability(EvaluationHead):
    seed: int
    trials: int
    count: int = Field(description="Faces tested.", examples=[5])
    levels: list[StabilityLevel] = Field(description="For 0 to 7 partitions, over all faces.")
    items: list[StabilityItem]
