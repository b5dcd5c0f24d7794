"""Aligning the photos of a request."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from facealign.api.answers import Body, answer_with
from facealign.api.queries import PhotoQuery
from facealign.api.scratch import Upload
from facealign.api.service import service_of
from facealign.api.uploads import Intake, receive
from facealign.api.work import Work
from facealign.options import Options
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.result import Alignment

PHOTO = Intake("image", "max_upload_bytes")


async def find_model(connection: HTTPConnection, ref: str | None) -> Model:
    registry = service_of(connection).registry
    return registry.loaded(ref) or await asyncio.to_thread(registry.get, ref)


@dataclass(slots=True)
class Job:
    """What to do with each photo of a request."""

    work: Work
    model: Model
    options: Options
    extra_memory: Callable[[Photo], int] = lambda _: 0

    async def run[T](self, upload: Upload, answer: Callable[[Photo, Alignment], T]) -> T:
        """`answer` runs in the model's thread, on the terms of `Work.on_photo`."""

        def align(photo: Photo) -> tuple[int, T]:
            alignment = self.model.run(photo, self.options)
            return len(alignment.faces), answer(photo, alignment)

        faces, answered = await self.work.on_photo(
            upload.size, upload.read, align, self.extra_memory
        )
        self.work.trace.count(f"{self.model.name}:{self.model.version}", 1, faces)
        return answered


async def answer_photo(
    request: Request,
    query: PhotoQuery,
    answer: Callable[[Photo, Alignment], Body],
    extra_memory: Callable[[Photo], int] = lambda _: 0,
) -> Response:
    """The whole of a route that takes one photo."""
    # All that can be refused without the body is refused before it comes. A request takes its
    # place in the queue only afterwards, so that slow uploads cannot fill the queue.
    service = service_of(request)
    service.pool.places.check()
    model, work = await find_model(request, query.model), Work(request)
    job = Job(work, model, query.options(), extra_memory)
    with await receive(request, PHOTO) as (upload,):
        service.pool.places.check()
        held = await job.run(upload, lambda *aligned: answer(*aligned).hold(service.scratch))
    return answer_with(held, work.client)
