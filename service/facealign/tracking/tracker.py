"""Each frame starts from the last one's faces, and is searched for new ones only now and then."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from facealign.detection.base import Detection
from facealign.options import Options
from facealign.overlaps import distinct
from facealign.photos.origin import NO_ORIGIN, Origin, open_with_origin
from facealign.photos.photo import Photo, PhotoSource
from facealign.result import Face
from facealign.shape.frame import FaceFrame
from facealign.tracking.result import TrackedFrame
from facealign.tracking.tracks import Track, match

if TYPE_CHECKING:
    from facealign.pipeline import Model

# With the trial below, any face that enters is reported within 10 frames.
_SEARCH_EVERY = 6
# A face that is missed is searched for in this many frames, and its id is kept for that many.
_SEARCHED_MISSES, _MOST_MISSES = 3, 30
# For a while, as when a hand passes, a followed face may score only this share of `min_score`.
_DOUBTFUL_SCORE = 0.3
# A video gives a lookalike many chances to pass `min_score` once. So a new face must have this many
# times those odds, or else pass in that many frames in a row.
_SURE_ODDS, _TRIAL = 9, 5
# Under `max_faces`, a face must be this much larger than a followed one to take its place.
_INCUMBENCY = 1.2


class Tracker:
    """Follows the faces of one video. It belongs to one thread at a time."""

    def __init__(self, model: Model, options: Options) -> None:
        """Use `Model.tracker`."""
        self._model, self._options = model, options
        odds = _SURE_ODDS * options.min_score
        self._sure_score = odds / (odds + 1 - options.min_score)
        self._tracks: list[Track] = []
        self._size = 0, 0
        self._frame = self._next_id = self._next_search = self._left_out = 0

    def update(self, image: PhotoSource, *, bgr: bool = False) -> TrackedFrame:
        """The faces of the next frame, given as to `align`. If this raises, nothing has changed."""
        return self.run(*open_with_origin(image, bgr))

    def run(self, photo: Photo, origin: Origin = NO_ORIGIN) -> TrackedFrame:
        """As `update`. With no `origin`, the result does not hold the frame."""
        tracks = self._tracks
        size = photo.width, photo.height
        if tracks and size != self._size:
            tracks = [t.scaled(size[0] / self._size[0], size[1] / self._size[1]) for t in tracks]
        faces = self._follow(photo, tracks)
        searching = self._should_search(tracks, faces)
        found = self._model.find(photo, self._options, faces) if searching else None

        if found:
            followed = set(map(id, faces))
            new = [face for face in found.faces if id(face) not in followed]
            new = [face for face in new if not any(t.is_upended_in(face) for t in tracks)]
            faces = distinct(faces + new)
            # Nothing below can fail or be interrupted.
            self._next_search = self._frame + _SEARCH_EVERY
        self._tracks, left_out = self._advance(tracks, faces)
        self._size = size
        shown = [track.face for track in self._tracks if not (track.missed or track.is_on_trial)]
        shown.sort(key=lambda face: -face.box.width * face.box.height)
        if found:
            self._left_out = left_out + found.detected - len(found.faces)
        return TrackedFrame(
            model_name=self._model.name,
            model_version=self._model.version,
            width=photo.width,
            height=photo.height,
            faces_detected=len(shown) + self._left_out,
            faces=tuple(shown),
            min_face_size=found and found.min_face_size,
            origin=origin,
            frame=self.skip(),
        )

    def skip(self) -> int:
        """Count a frame without looking at it, as for one that is damaged. Returns its number."""
        self._frame += 1
        return self._frame - 1

    def _follow(self, photo: Photo, tracks: Sequence[Track]) -> list[Face]:
        """The faces that are where the tracks expect them."""
        options = self._options
        doubtful, least_size = options.min_score * _DOUBTFUL_SCORE, options.min_face_size or 0
        expected = [Detection(track.expected, 1.0, track.face.detector) for track in tracks]
        placed = self._model.faces_at(photo, expected, doubtful, options.aligner)
        faces = [
            face
            for track, face in zip(tracks, placed, strict=True)
            if face
            and track.could_turn_to(face)
            and (face.score >= options.min_score or track.may_be_doubted)
            and max(face.box[2:]) >= least_size
        ]
        return distinct(faces)

    def _should_search(self, tracks: Sequence[Track], faces: Sequence[Face]) -> bool:
        wanted = sum(track.missed < _SEARCHED_MISSES for track in tracks)
        return self._frame >= self._next_search or len(faces) < max(wanted, 1)

    def _advance(self, tracks: Sequence[Track], faces: Sequence[Face]) -> tuple[list[Track], int]:
        """The next tracks, and how many faces `max_faces` left out."""
        frames = [FaceFrame.around(face.landmarks) for face in faces]
        pairs = match(tracks, frames)

        def claim(i: int) -> float:
            is_followed = i in pairs and not tracks[pairs[i]].missed
            return frames[i].size * (_INCUMBENCY if is_followed else 1)

        sure_score = self._sure_score
        if faces and not self._frame:  # The first frame is one chance, as a photo is.
            sure_score = min(sure_score, max(face.score for face in faces))
        advanced, unseen = [], dict(enumerate(tracks))
        room, left_out = self._options.max_faces or len(faces), 0
        for i in sorted(range(len(faces)), key=claim, reverse=True):
            if not room:
                left_out += 1
                continue
            if i in pairs:
                sure = faces[i].score >= self._options.min_score
                track = unseen.pop(pairs[i]).continued(faces[i], frames[i], sure=sure)
            else:
                track = Track.begun(faces[i], frames[i])
            if track.is_on_trial and (faces[i].score >= sure_score or track.run >= _TRIAL):
                track = track._replace(face=replace(track.face, id=self._next_id))
                self._next_id += 1
            advanced.append(track)
            room -= not track.is_on_trial
        kept = [t for t in unseen.values() if t.missed < _MOST_MISSES and not t.is_on_trial]
        return advanced + [track.coasted() for track in kept], left_out
