"""Query parameters. One class both validates them and documents them."""

from functools import lru_cache
from typing import Annotated, Self, cast
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import HTTPConnection

from facealign.api.service import service_of
from facealign.detection.base import DetectorName
from facealign.errors import BadParameter
from facealign.fitting.base import AlignerName
from facealign.options import DEFAULT_MIN_SCORE, Options
from facealign.shape.frame import Box

_USUAL_BYTES = 200
_NUMBER = r" *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)? *"
BoxText = Annotated[str, Field(pattern=f"^{','.join([_NUMBER] * 4)}$", examples=["178,78,95,95"])]


class ModelQuery(BaseModel):
    """The parameters of every route that aligns."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    model: str | None = Field(
        None,
        description="`NAME` for its promoted version, or `NAME:VERSION`.",
        examples=["default"],
    )
    aligner: AlignerName = Field("ransac", description="How the shape is fitted.")
    detector: DetectorName | None = Field(
        None, description="How faces are found. The model's manifest gives the default."
    )
    max_faces: int | None = Field(None, ge=1, description="Keep only this many, largest first.")
    min_face_size: float | None = Field(
        None,
        ge=0,
        description="Search for faces down to this many pixels on the box's longer side, and drop "
        "smaller ones. By default the search covers 24 px, or 1/45 of the photo's shorter side.",
    )
    min_score: float = Field(
        DEFAULT_MIN_SCORE, ge=0, le=1, description="Lower finds more faces, and more false ones."
    )

    @classmethod
    def of(cls, request: HTTPConnection) -> Self:
        """The request's parameters. An unknown one is refused: it is most often a typo."""
        text = request.scope["query_string"]
        parse = cls._parse_usual if len(text) <= _USUAL_BYTES else cls._parse
        return cast(Self, parse(text, service_of(request).settings.max_boxes))

    @classmethod
    @lru_cache(64)
    def _parse_usual(cls, text: bytes, max_boxes: int) -> ModelQuery:
        """Most clients send the same few parameters every time."""
        return cls._parse(text, max_boxes)

    @classmethod
    def _parse(cls, text: bytes, max_boxes: int) -> ModelQuery:
        values: dict[str, str | list[str]] = {}
        repeated: dict[str, list[str]] = {"box": [], "skip": []}
        for name, value in parse_qsl(text.decode("latin-1"), True):
            if name not in cls.model_fields:
                known = ", ".join(cls.model_fields)
                raise BadParameter(f"Unknown parameter {name[:50]!r}. This route takes {known}.")
            if name in repeated:
                repeated[name].append(value)
                values[name] = repeated[name]
            elif values.setdefault(name, value) != value:
                raise BadParameter(f"Parameter {name} is given twice, with different values.")
        if len(boxes := repeated["box"]) > max_boxes:
            raise BadParameter(
                f"{len(boxes)} boxes are over the limit of {max_boxes} (FACEALIGN_MAX_BOXES)."
            )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            field, given = fault["loc"][0], str(fault["input"])[:50]
            cause = "Input should be x,y,width,height" if field == "box" else fault["msg"]
            raise BadParameter(f"Parameter {field} is {given!r}. {cause}.") from None

    def options(self) -> Options:
        return Options(
            self.aligner,
            self.detector,
            self._boxes(),
            self.max_faces,
            self.min_face_size,
            self.min_score,
        )

    def _boxes(self) -> tuple[Box, ...]:
        return ()


class PhotoQuery(ModelQuery):
    """The parameters of the routes that take one photo."""

    box: tuple[BoxText, ...] = Field(
        (),
        description="`x,y,width,height` of a face, from any detector. Skips detection. May repeat.",
    )

    def _boxes(self) -> tuple[Box, ...]:
        return tuple(Box(*map(float, text.split(","))) for text in self.box)
