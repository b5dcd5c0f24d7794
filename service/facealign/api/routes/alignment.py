"""The routes that align photos: align, batch, overlay and crop."""

from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import Field

from facealign.api import schemas
from facealign.api.answers import Body, HeldBody, alignment_json, answer_as_made
from facealign.api.describe import upload_operation
from facealign.api.jobs import PHOTO, Job, answer_photo, find_model
from facealign.api.problems import problem
from facealign.api.queries import ModelQuery, PhotoQuery
from facealign.api.service import Service, service_of
from facealign.api.uploads import Intake, Received, receive, too_large
from facealign.api.work import Work
from facealign.errors import (
    BadParameter,
    DamagedPhoto,
    FacealignError,
    NoFace,
    NotAPhoto,
    TooManyFiles,
    TooManyPixels,
)
from facealign.options import Options
from facealign.photos.draw import overlay
from facealign.photos.encode import PictureFormat, encode
from facealign.photos.photo import Photo
from facealign.photos.templates import TemplateName, aligned_crop
from facealign.result import Alignment

router = APIRouter(tags=["alignment"])

BATCH = Intake("images", "max_batch_bytes", "max_batch_photos")
_PHOTO_ERRORS = (TooManyPixels, NotAPhoto, DamagedPhoto)
# To make a picture: the canvas, its copy in the encoder's colour order, and the file, twice.
_BYTES_A_PICTURE_PIXEL = 12
# A decoded photo with its halvings.
_BYTES_A_VIEW_PIXEL = 4
# A picture, and then its Base64: as bytes, as text, and twice as JSON.
_BYTES_A_BASE64_PIXEL = 20
# So that one answer cannot fill the scratch space.
_MOST_CROP_PIXELS = 100_000_000
_MAX_CROP_SIDE = 2048
_SIZE = "The crop's side in pixels: by default 112 for `arcface`, otherwise 256."


class BatchQuery(ModelQuery):
    crop: TemplateName | None = Field(
        None, description="A template, as for `/v1/crop`. Each face then comes with its crop."
    )
    crop_size: int | None = Field(None, ge=16, le=_MAX_CROP_SIDE, description=_SIZE)

    def options(self) -> Options:
        if self.crop_size and not self.crop:
            raise BadParameter("Parameter crop_size needs crop, such as crop=arcface.")
        return super().options()

    def pieces(self, photo: Photo, alignment: Alignment) -> Iterator[bytes]:
        """The photo's JSON. Crops are cut as it is written, so only one is in memory."""
        template, size = self.crop, self.crop_size
        if not template:
            return alignment_json(alignment)
        if len(alignment.faces) * (size or 0) ** 2 > _MOST_CROP_PIXELS:
            raise BadParameter(
                f"{len(alignment.faces):,} crops of {size} px are over the limit of "
                f"{_MOST_CROP_PIXELS:,} pixels for one photo. Lower crop_size or max_faces."
            )
        return alignment_json(
            alignment,
            lambda face: (
                face.to_dict() | {"crop": aligned_crop(photo, face, template, size).to_dict()}
            ),
        )

    def crop_memory(self, _: Photo) -> int:
        return _BYTES_A_BASE64_PIXEL * (self.crop_size or 0) ** 2


class AlignQuery(BatchQuery, PhotoQuery):
    pass


class OverlayQuery(PhotoQuery):
    format: PictureFormat = "jpeg"
    max_side: int = Field(
        8192, ge=16, le=8192, description="A photo with a longer side is scaled down to this."
    )


class CropQuery(PhotoQuery):
    template: TemplateName = Field(
        "arcface",
        description="`arcface` is what recognition models expect; `face` holds the landmarks with "
        "a small margin; `head` holds the hair and ears too.",
    )
    size: int | None = Field(None, ge=16, le=_MAX_CROP_SIDE, description=_SIZE)
    face: int = Field(0, ge=0, description="Which face, from 0, in the order of `/v1/align`.")
    format: PictureFormat = "png"


def _picture(description: str, **headers: str) -> dict[int | str, dict[str, Any]]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    headers |= {"Model": "`NAME:VERSION`.", "Faces": "How many faces were found."}
    return {
        200: {
            "description": description,
            "content": {"image/jpeg": binary, "image/png": binary},
            "headers": {
                f"X-{name}": {"description": text, "schema": {"type": "string"}}
                for name, text in headers.items()
            },
        }
    }


@router.post(
    "/v1/align",
    operation_id="align",
    summary="Find the faces of a photo and their landmarks",
    responses={200: {"model": schemas.Alignment, "description": "The faces, if any."}},
    openapi_extra=upload_operation(AlignQuery, PHOTO, *_PHOTO_ERRORS),
)
async def align(request: Request) -> Response:
    """Send the photo as the form field `image`, or as the whole body with any content type."""
    query = AlignQuery.of(request)
    return await answer_photo(
        request, query, lambda *aligned: Body(query.pieces(*aligned)), query.crop_memory
    )


@router.post(
    "/v1/align/batch",
    operation_id="align_batch",
    summary="Align several photos",
    responses={200: {"model": schemas.Batch, "description": "A result for each photo."}},
    openapi_extra=upload_operation(BatchQuery, BATCH, TooManyFiles),
)
async def align_batch(request: Request) -> Response:
    """One model version aligns them all. A bad photo gets an `error`, and the rest go on."""
    query, service = BatchQuery.of(request), service_of(request)
    service.pool.places.check()
    job = Job(
        Work(request), await find_model(request, query.model), query.options(), query.crop_memory
    )
    results = _batch_json(service, job, query, await receive(request, BATCH))
    return await answer_as_made(results, service.scratch, job.work.client)


async def _batch_json(
    service: Service, job: Job, query: BatchQuery, files: Received
) -> AsyncGenerator[bytes]:
    """A photo at a time, so that other requests take their turns in between."""

    def entry(opening: bytes, photo: Photo, alignment: Alignment) -> HeldBody:
        return Body(_inside(opening, query.pieces(photo, alignment))).hold(service.scratch)

    with files as uploads:
        service.pool.places.check()
        job.work.client.watch()
        for place, upload in enumerate(uploads):
            opening = b"," if place else b'{"results":['
            opening += b'{"filename":%b,' % orjson.dumps(upload.filename)
            try:
                if upload.size > service.settings.max_upload_bytes:
                    raise too_large(PHOTO, service.settings.max_upload_bytes)
                job.work.check_time()
                result = await job.run(upload, partial(entry, opening))
            except FacealignError as error:
                yield b'%b"error":%b}' % (opening, orjson.dumps(problem(error)))
            else:
                for chunk in result.chunks():
                    yield chunk
    yield b"]}"


def _inside(opening: bytes, pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A JSON object's pieces, with `opening` in place of its first brace."""
    yield opening + next(pieces)[1:]
    yield from pieces


@router.post(
    "/v1/overlay",
    operation_id="overlay",
    summary="Draw the shapes on the photo",
    response_class=Response,
    responses=_picture("The upright photo, with no metadata."),
    openapi_extra=upload_operation(OverlayQuery, PHOTO, *_PHOTO_ERRORS),
)
async def draw_overlay(request: Request) -> Response:
    """Visible and covered points get different marks."""
    query = OverlayQuery.of(request)

    def answer(photo: Photo, alignment: Alignment) -> Body:
        picture = encode(overlay(photo, alignment.faces, query.max_side), query.format)
        return Body([picture], f"image/{query.format}", _headers(alignment))

    def drawing_memory(photo: Photo) -> int:
        """What the decoder has let go of by then serves again."""
        pixels = photo.width * photo.height
        drawing = _BYTES_A_PICTURE_PIXEL * min(pixels, query.max_side**2)
        return max(0, drawing - max(0, photo.memory_needed - _BYTES_A_VIEW_PIXEL * pixels))

    return await answer_photo(request, query, answer, drawing_memory)


@router.post(
    "/v1/crop",
    operation_id="crop",
    summary="Cut out one upright, aligned face",
    response_class=Response,
    responses=_picture(
        "The crop, with no metadata.",
        Transform="The 2×3 matrix from photo pixels to crop pixels, as JSON.",
        Score="How surely this is a face, from 0 to 1.",
    ),
    openapi_extra=upload_operation(CropQuery, PHOTO, *_PHOTO_ERRORS, NoFace),
)
async def crop(request: Request) -> Response:
    """The face is turned and scaled to a template. Black lies beyond the photo's edge."""
    query = CropQuery.of(request)

    def answer(photo: Photo, alignment: Alignment) -> Body:
        count = len(alignment.faces)
        if not count:
            raise NoFace("No face was found in the photo.")
        if query.face >= count:
            raise NoFace(f"There is no face {query.face}: the faces are 0 to {count - 1}.")
        face = alignment.faces[query.face]
        pixels, matrix = aligned_crop(photo, face, query.template, query.size)
        headers = _headers(alignment) | {
            "X-Transform": orjson.dumps(matrix.tolist()).decode(),
            "X-Score": str(round(face.score, 3)),
        }
        picture = encode(pixels, query.format)
        return Body([picture], f"image/{query.format}", headers)

    memory = _BYTES_A_PICTURE_PIXEL * (query.size or 0) ** 2
    return await answer_photo(request, query, answer, lambda _: memory)


def _headers(alignment: Alignment) -> dict[str, str]:
    return {
        "X-Model": f"{alignment.model_name}:{alignment.model_version}",
        "X-Faces": str(alignment.faces_detected),
    }
