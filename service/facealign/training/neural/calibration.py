"""Fits the numbers of a manifest on held-out data, with the networks as they are served."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from sklearn.linear_model import LogisticRegression

from facealign.detection.base import Detection, Detector, DetectorSettings
from facealign.detection.verifier import looks
from facealign.detection.votes import bounded_logit, bounded_score
from facealign.fitting.settings import NEURAL_SETTINGS
from facealign.landmarkers.neural import NeuralLandmarker, NeuralSettings
from facealign.landmarkers.prediction import Prediction
from facealign.photos.photo import Photo
from facealign.runtime import Network
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.training.neural import detector_task, lookalikes
from facealign.training.neural.covering import covered_copies
from facealign.training.neural.examples import Example, Scene
from facealign.training.neural.networks import MARGIN, SIDE
from facealign.training.neural.sprites import Sprite

# What holds before anything is fitted. A crop may be off by a little over two deviations of
# training's jitter.
UNFITTED_LANDMARKER = NeuralSettings(
    side=SIDE,
    margin=MARGIN,
    standardise=True,
    off_centre=0.09,
    off_size=0.14,
    off_roll=0.24,
    first_reject_ratio=0.03,
    face_weight=1,
    sharp_weight=0,
    score_shift=0,
    turned_penalty=1,
)
UNFITTED_SEARCH = DetectorSettings(
    smallest=detector_task.SMALLEST + 3,
    faintest=detector_task.SMALLEST,
    largest=detector_task.LARGEST,
    log_light=True,
    knows_roll=True,
)
# The network's visible peaks are better than the shape model's guess, as those of format 1 are not.
# Following them further would make the points less steady.
ALIGNERS = NEURAL_SETTINGS | {"ransac": NEURAL_SETTINGS["ransac"] | {"following": 0.7}}

_MOST_FACES, _LEAST_TRIALS, _COVERED_SCENES = 800, 50, 150
# A fit is good under this NME, and this share of the good fits may be called unreliable.
_GOOD_NME, _FALSE_ALARMS = 6, 0.03
# That limit lies far out in a tail, so each face is tried behind this many pasted things.
_PASTED_COPIES = 4
# The share of faces, as they were photographed, that get a second look.
_SECOND_LOOKS = 0.25
# The quantiles of the "hidden" logit that lie around its threshold.
_MATCHED_RANKS = 0.75, 0.98
# The share of faces that the candidate score and the verified score may each lose, and of false
# ones above the sure score.
_LOST_CANDIDATES, _UNSURE = 0.01, 0.01
# Against a missed one. Nearly every held-out photo has faces, where many of users' have none.
_FALSE_FACE_COST = 2

Trial = tuple[Example, Prediction]


def fit_points(
    landmarker: NeuralLandmarker, faces: Sequence[Example], cutouts: Sequence[Sprite]
) -> NeuralSettings:
    """Visibility, sigma and reliability, on faces as they are and behind unfamiliar things."""
    faces = Random(0).sample(faces, min(len(faces), _MOST_FACES))
    once = replace(landmarker, settings=replace(landmarker.settings, doubtful_spread=math.inf))
    doubtful = np.quantile([seen.spread for _, seen in _trials(once, faces)], 1 - _SECOND_LOOKS)
    landmarker = replace(once, settings=replace(once.settings, doubtful_spread=float(doubtful)))
    plain = list(_trials(landmarker, faces))
    pasted = list(_trials(landmarker, _covered(faces * _PASTED_COPIES, cutouts)))
    slope, jaw_shift, shift = _platt(plain, pasted)
    settings = replace(landmarker.settings, slope=slope, shift=shift, jaw_shift=jaw_shift)
    trials = plain * _PASTED_COPIES + pasted
    return _with_reliability(_with_sigma(settings, trials), trials)


def with_visibility_of(
    start: NeuralLandmarker, landmarker: NeuralLandmarker, faces: Sequence[Example]
) -> NeuralSettings:
    """The scaling under which a network calls these faces' points hidden as its start did.

    Training on faces with little real cover makes a network slow to call a point hidden.
    """
    faces = Random(0).sample(faces, min(len(faces), _MOST_FACES))
    before, after = (
        np.concatenate([seen.hidden for _, seen in _trials(each, faces)])
        for each in (start, landmarker)
    )
    # By rank, since a regression would shrink the logits by as much as the two networks differ.
    levels = np.linspace(*_MATCHED_RANKS)
    wanted = np.quantile(before, levels) * start.settings.slope + start.settings.shift
    slope, shift = np.polyfit(np.quantile(after, levels), wanted, 1).tolist()
    return replace(
        landmarker.settings, slope=slope, shift=shift, jaw_shift=start.settings.jaw_shift
    )


def has_real_cover(faces: Sequence[Example]) -> bool:
    """Whether their own flags are enough to calibrate on."""
    flags = [face.hidden for face in faces if face.hidden is not None]
    return bool(min(len(flags), np.sum(flags)) >= _LEAST_TRIALS)


def fit_scores(
    landmarker: NeuralLandmarker,
    detector: Detector,
    verifier: Network,
    scenes: Sequence[Scene],
) -> tuple[NeuralSettings, DetectorSettings]:
    """What makes a face of a candidate, on what the detector finds in the scenes."""
    rows = []
    for index, frame, score, began_on_face in lookalikes.candidates(detector, scenes):
        scene = scenes[index]
        ((better, second),) = looks(verifier, scene.photo, [frame])
        (settled,) = landmarker.settle(scene.photo, [Detection(better, score, "")], 0.002)
        seen = settled and settled[0]
        # Judged where it ends: a crop that began beside a face may have moved onto it.
        if seen and (is_face := lookalikes.verdict(seen.frame, scene)) is not None:
            logits = seen.face, bounded_logit(score), bounded_logit(second)
            rows.append((*logits, score, is_face, began_on_face))
    table = np.reshape(rows, (-1, 6))
    features, scores, (truth, began) = table[:, :3], table[:, 3], table.T[4:] == 1
    if min(truth.sum(), (~truth).sum()) < _LEAST_TRIALS:
        return landmarker.settings, detector.settings
    # Weighed without the landmarker, since these two decide whether it looks at all.
    (early,) = LogisticRegression().fit(features[:, 1:], truth).coef_
    verified = features[:, 1:] @ early / early.sum()
    curve = LogisticRegression().fit(features, truth, np.where(truth, 1, _FALSE_FACE_COST))
    (face_weight, *weights), shift = curve.coef_[0].tolist(), curve.intercept_.item()
    kept = curve.predict(features)
    # One that only ended on a face is not needed: that face has a candidate of its own.
    needed = kept & truth & began
    order = np.argsort(-scores)
    false = np.cumsum(~(kept | truth)[order]) / np.arange(1, len(order) + 1)
    return (
        replace(landmarker.settings, face_weight=face_weight, score_shift=shift),
        replace(
            detector.settings,
            evidence_weight=sum(weights),
            verifier_share=float(early[1] / early.sum()),
            evidence_share=weights[1] / sum(weights),
            candidate_score=float(np.quantile(scores[needed], _LOST_CANDIDATES)),
            verified_score=bounded_score(float(np.quantile(verified[needed], _LOST_CANDIDATES))),
            sure_score=float(scores[order][false <= _UNSURE].min(initial=0.95)),
        ),
    )


def covered_scenes(faces: Sequence[Example], cutouts: Sequence[Sprite]) -> list[Scene]:
    """Scenes hold few covered faces, and a score that was fitted without any would refuse them."""
    some = Random(0).sample(faces, min(len(faces), _COVERED_SCENES))
    return [Scene(f.photo, [f.frame], [True], complete=False) for f in _covered(some, cutouts)]


def mean_error(landmarker: NeuralLandmarker, faces: Sequence[Example]) -> float:
    """In sides of the frame."""
    trials = _trials(landmarker, faces[:_MOST_FACES])
    return float(np.nanmean([face.errors(seen.points) for face, seen in trials]))


def _covered(faces: Sequence[Example], cutouts: Sequence[Sprite]) -> Iterator[Example]:
    """Where the photo's own cover is unknown, the points that nothing is pasted on are NaN."""
    for face, (pixels, covered) in zip(faces, covered_copies(faces, cutouts, 2), strict=True):
        own = np.nan if face.hidden is None else face.hidden
        yield replace(face, photo=Photo.open(pixels), hidden=np.where(covered, 1.0, own))


def _trials(landmarker: NeuralLandmarker, faces: Iterable[Example]) -> Iterator[Trial]:
    """From a frame that is off as a detector's is."""
    random = Random(0)
    for face in faces:
        frame = face.frame
        x, y = (random.gauss(value, 0.04 * frame.size) for value in (frame.x, frame.y))
        size, roll = frame.size * math.exp(random.gauss(0, 0.06)), random.gauss(frame.roll, 0.12)
        found = Detection(FaceFrame(x, y, size, roll), 1, "")
        (settled,) = landmarker.settle(face.photo, [found], 0)
        assert settled is not None
        yield face, settled[0]


def _platt(plain: Sequence[Trial], pasted: Sequence[Trial]) -> list[float]:
    """On real flags where there are enough, since pasted cover is easier than they are."""
    trials = [(face, seen) for face, seen in plain if face.hidden is not None]
    if not has_real_cover([face for face, _ in trials]):
        trials = [*trials, *pasted]
    logits = np.concatenate([seen.hidden for _, seen in trials])
    truth = np.nan_to_num(np.concatenate([np.asarray(face.hidden) for face, _ in trials])) > 0.5
    jaw = np.tile(np.arange(scheme.COUNT) < scheme.REGIONS["jaw"].stop, len(trials))
    curve = LogisticRegression().fit(np.c_[logits, jaw], truth)
    return [*curve.coef_[0].tolist(), curve.intercept_.item()]


def _with_sigma(settings: NeuralSettings, trials: Sequence[Trial]) -> NeuralSettings:
    deviations = np.array([seen.deviations / face.frame.size for face, seen in trials])
    errors = np.array([face.errors(seen.points) for face, seen in trials])
    hidden = np.array([settings.covered(seen.hidden) > 0.5 for _, seen in trials])
    spreads = np.array([seen.spread for _, seen in trials])
    # The network has not seen itself fail as it does on new faces, so its doubts are too mild.
    ratios = np.nanmean(errors, 1) / deviations.mean(1)
    power = float(np.polyfit(np.log(spreads), np.log(ratios), 1)[0].clip(0, 0.5))
    deviations *= spreads[:, None] ** power
    visible, covered = (
        float(errors[some].sum() / deviations[some].sum()) if some.any() else 1.0
        for some in (np.isfinite(errors) & (hidden == flag) for flag in (False, True))
    )
    return replace(settings, visible_sigma=visible, covered_sigma=covered, sigma_power=power)


def _with_reliability(settings: NeuralSettings, trials: Sequence[Trial]) -> NeuralSettings:
    """A face counts by its folder's weight, as in training."""
    good = [
        (seen.expected_nme(settings.sigma(seen, settings.covered(seen.hidden))), face.share)
        for face, seen in trials
        if _nme(face, seen) < _GOOD_NME
    ]
    if not good:
        return replace(settings, most_nme=0)
    expected, shares = np.transpose(good)
    most = np.quantile(expected, 1 - _FALSE_ALARMS, weights=shares, method="inverted_cdf")
    return replace(settings, most_nme=float(most))


def _nme(face: Example, seen: Prediction) -> float:
    right, left = face.photo_points[list(scheme.OUTER_EYE_CORNERS)]
    error = float(np.nanmean(face.errors(seen.points))) * face.frame.size
    return 100 * error / math.dist(right, left)
