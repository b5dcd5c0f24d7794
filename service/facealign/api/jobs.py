"""One uploaded photo's way through the pool."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from starlette.requests import Request

from facealign.api.pool import watching
from facealign.api.scratch import Upload
from facealign.api.service import service_of
from facealign.api.trace import trace_of
from facealign.options import Options
from facealign.photos.photo import Photo
from facealign.pipeline import Model
from facealign.result import Alignment

T = TypeVar("T")

# Past any of these, a photo goes to the lane for large ones.
_ORDINARY_FILE_BYTES = 16_000_000
_ORDINARY_MEMORY = 24_000_000
_ORDINARY_BOXES = 32


async def find_model(request: Request, ref: str | None) -> Model:
    service = service_of(request)
    registry = service.registry
    return registry.loaded(ref) or await service.pool.large.run(lambda: registry.get(ref))


@dataclass(frozen=True, slots=True)
class Job(Generic[T]):
    """What to do with each photo of a request."""

    request: Request
    model: Model
    options: Options
    answer: Callable[[Photo, Alignment], T]
    """Runs in the same thread as the model, so that the pixels never wait in a queue."""

    async def run(self, upload: Upload) -> T:
        """Align a photo. The ordinary lane reads its header, and passes it on if it is large."""
        service, trace = service_of(self.request), trace_of(self.request.scope)
        limits = service.settings.photo_limits
        queued = time.perf_counter()

        def work(max_memory: float) -> T | None:
            started = time.perf_counter()
            photo = Photo.open(upload.read(), limits)
            if photo.memory_needed > max_memory:
                return None
            alignment = self.model.run(photo, self.options)
            trace.model = f"{alignment.model_name}:{alignment.model_version}"
            trace.photos += 1
            trace.faces += len(alignment.faces)
            answer = self.answer(photo, alignment)
            trace.add("queue", started - queued)
            trace.add("work", time.perf_counter() - started)
            return answer

        answer = None
        if upload.size <= _ORDINARY_FILE_BYTES and len(self.options.boxes) <= _ORDINARY_BOXES:
            answer = await service.pool.ordinary.run(lambda: work(_ORDINARY_MEMORY))
        if answer is None:
            with watching(self.request) as stop_if_left:

                def work_unless_left() -> T | None:
                    stop_if_left()
                    return work(float("inf"))

                answer = await service.pool.large.run(work_unless_left)
        assert answer is not None
        return answer
