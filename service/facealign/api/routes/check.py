"""The route of the photo check."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, create_model

from facealign.api import schemas
from facealign.api.answers import Body
from facealign.api.describe import upload_operation
from facealign.api.jobs import PHOTO, answer_photo
from facealign.api.queries import PhotoQuery
from facealign.checks.judge import check_photo
from facealign.checks.rules import THRESHOLDS, CheckName, Rules
from facealign.errors import DamagedPhoto, NotAPhoto, TooManyPixels
from facealign.photos.photo import Photo
from facealign.result import Alignment

router = APIRouter(tags=["alignment"])


class _Query(PhotoQuery):
    max_faces: int | None = Field(
        None, ge=1, description="Changes nothing here: `one_face` counts them all."
    )
    skip: tuple[CheckName, ...] = Field((), description="A check to leave out. May repeat.")

    def rules(self) -> Rules:
        return Rules.of(self.skip, {name: getattr(self, name) for name in THRESHOLDS})


_THRESHOLD_FIELDS: dict[str, Any] = {
    name: (float, Field(default, ge=least, le=most, description=f"{meaning}."))
    for name, (default, least, most, meaning) in THRESHOLDS.items()
}
CheckQuery = create_model("CheckQuery", __base__=_Query, **_THRESHOLD_FIELDS)


@router.post(
    "/v1/check",
    operation_id="check",
    summary="Say if a photo will do for a sign-up or an ID",
    responses={200: {"model": schemas.PhotoCheck, "description": "The verdict, passed or not."}},
    openapi_extra=upload_operation(CheckQuery, PHOTO, TooManyPixels, NotAPhoto, DamagedPhoto),
)
async def check(request: Request) -> Response:
    """Each check that fails has advice for the person. It does not test that the face is live."""
    query = CheckQuery.of(request)
    rules = query.rules()

    def answer(photo: Photo, alignment: Alignment) -> Body:
        return Body([check_photo(photo, alignment, rules).to_json()])

    return await answer_photo(request, query.model_copy(update={"max_faces": None}), answer)
