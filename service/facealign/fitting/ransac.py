"""The aligner of "Face Alignment Robust to Occlusion": hypothesise, test, refit and refine.

The work is done in the shape model's frame, where a shape is its offsets from the mean. Mapping
the peaks into that frame gives the same residual as eq. 7's mapping Σ_m out of it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facealign.arrays import Flags, Floats
from facealign.fitting.base import Fit, ResponseMaps, Responses
from facealign.fitting.hough import hough_filter
from facealign.fitting.maps import SmoothedMaps
from facealign.fitting.residuals import median, root_median
from facealign.fitting.sampling import Sampler, iteration_bound
from facealign.fitting.solver import Solver
from facealign.shape.pdm import ShapeModel
from facealign.shape.plane import Ellipses, Points, Similarity, as_xy

# In radii of the face: about how far one piece of cover reaches.
_NEIGHBOURHOOD = 0.5
# For each mode. The most turned of the labelled profiles have about 2.
_MOST_ENERGY = 2.5
# A covered point follows its peak less, by this share.
_COVERED_DOUBT = 0.7


@dataclass(frozen=True, slots=True)
class RansacSettings:
    modes: int = 28
    """The modes that are solved for. Finer detail comes from each point's own peak."""
    stiffness: float = 0.7
    """Scales the prior on them."""
    noise: float = 0.8
    """Σ_f of eq. 7, as a share of a peak's covariance."""
    least_deviation: float = 0.0
    """No peak is taken as surer than this, in radii of the face, whatever its covariance says."""
    covered_noise: float = 8.0
    """Further scales the covariance of a covered point's peak."""
    hough_pairs: int = 24
    """Pairs of peaks that the Hough filter tries. 0 turns it off."""
    hough_slack: float = 0.4
    """The variance of a vote, as a share of its landmark's in the shape model."""
    subset_size: int = 6
    """M, the landmarks in a subset."""
    max_subsets: int = 64
    """Caps eq. 4."""
    slack: float = 0.35
    """Σ_m of eq. 7 for a subset's shape, as a share of the shape model's variance."""
    refits: int = 3
    """Refits on the inliers, over which the slack falls to 0."""
    odds: float = 3.5
    """That a peak of full confidence, which lies right on the shape, is the true one."""
    confidence_power: float = 2.2
    """The odds fall as the peak's confidence to this power."""
    neighbour_power: float = 0.55
    """They also fall as the share of inliers around it to this power: cover hides neighbours."""
    inertia: float = 0.015
    """The weight of the starting shape, as that of a peak which is sure to one cell of a map."""
    margin: float = 0.55
    """The log-likelihood that a subset's fit must gain to replace the fit from the start."""
    gate: float = 4.0
    """The greatest residual of an inlier."""
    confidence_penalty: float = 4.2
    """Added to the residual of a peak with no confidence, or surely covered; less for others."""
    following: float = 0.0
    """The share of the way that a visible point then moves to its first peak, if the two agree."""
    kernel: float = 0.3
    """Σ of eq. 8, as a share of the landmark's spread."""
    reach: float = 1.0
    """How far refinement looks along a normal, in deviations of that spread."""
    least_strength: float = 0.4
    """The strength (eq. 8) at which refinement adds an inlier."""


class _Peaks(NamedTuple):
    """One face's responses in the shape model's frame."""

    pose: Similarity
    offsets: Points
    """(68, K)"""
    covariances: Ellipses
    """(68, K) Σ_f, and the detail that the modes leave out."""


class _Consensus(NamedTuple):
    """A fit to the peaks that agree with each other."""

    peaks: _Peaks
    shape: Points
    """(68,) Φp."""
    precisions: Ellipses
    pulls: Points
    """(68,) With `precisions`, the b and A of eq. 6."""
    energy: float
    likelihood: float = 0.0
    """Its log."""


class Ransac:
    def __init__(self, model: ShapeModel, settings: RansacSettings) -> None:
        self._model, self._settings = model, settings
        self._solver = Solver(model, settings.modes, settings.stiffness)
        self._mean, self._detail = model.mean[:, None], self._solver.detail[:, None]
        self._variances = model.point_variances[:, None]
        falling = np.linspace(1, 0, settings.refits)[:, None, None] ** 2
        self._slacks = settings.slack * falling * self._variances
        self._pairs = Sampler(settings.hough_pairs, 2, seed=0)
        self._subsets = Sampler(settings.max_subsets, settings.subset_size, seed=1)
        nearness = np.exp(-0.5 * (np.abs(self._mean - model.mean) / _NEIGHBOURHOOD) ** 2)
        np.fill_diagonal(nearness, 0)
        self._neighbours = nearness / nearness.sum(1, keepdims=True)

    def fit(self, responses: Responses) -> Fit:
        peaks = self._in_frame_of(responses.start, responses)
        if responses.maps is None and (fit := self._fit_to_all(responses, peaks)):
            return fit
        # The first hypothesis is the start. The better it is, the fewer subsets eq. 4 asks for.
        best = self._refit(responses, peaks, responses.start)
        weights = self._sampling_weights(responses, peaks)
        count = self._subsets_needed(best, weights) - 1
        if count:
            shape = self._least_median(responses, peaks, weights, count)
            rival = self._refit(responses, self._in_frame_of(shape, responses), shape)
            if rival.likelihood > best.likelihood + self._settings.margin:
                best = rival
        added = None
        if responses.maps and responses.final:
            best, added = self._refine(responses.maps, best)
        return self._answer(responses, best, self._residuals(best), 1 + count, added)

    def _in_frame_of(self, shape: Points, responses: Responses) -> _Peaks:
        settings, pose = self._settings, self._model.pose_of(shape)
        noise = responses.covered * (settings.noise * (settings.covered_noise - 1)) + settings.noise
        mean, skew = responses.covariances.mapped(1 / pose.scale_rotation)
        covariances = Ellipses(np.maximum(mean, settings.least_deviation**2), skew)
        covariances = covariances.scaled(noise[:, None]).widened(self._detail)
        return _Peaks(pose, pose.undo(responses.peaks) - self._mean, covariances)

    def _fit_to_all(self, responses: Responses, peaks: _Peaks) -> Fit | None:
        """The fit to every first peak, if it has no outlier. A network's seldom has."""
        precisions, offsets = peaks.covariances.at(np.s_[:, 0]).inverse(), peaks.offsets[:, 0]
        pulls = precisions.times(offsets)
        shape, energy = self._solver.fit(precisions, pulls)
        residuals = precisions.quadratic_form(offsets - shape)
        if residuals.max() > self._settings.gate or not self._is_face(energy):
            return None
        consensus = _Consensus(peaks, shape, precisions, pulls, energy)
        return self._answer(responses, consensus, residuals[:, None], 1, None)

    def _is_face(self, energy: float) -> bool:
        return energy <= _MOST_ENERGY * self._settings.modes

    def _sampling_weights(self, responses: Responses, peaks: _Peaks) -> Floats:
        """(68, K) How likely each peak is to be drawn."""
        settings = self._settings
        weights = (responses.confidences * (1 - responses.covered[:, None])) ** 2 + 1e-9
        if not settings.hough_pairs:
            return weights
        return hough_filter(
            peaks.offsets + self._mean,
            peaks.pose.undo(responses.start),
            weights,
            settings.hough_slack * self._variances + peaks.covariances.mean,
            self._pairs.draw(weights),
        )

    def _subsets_needed(self, best: _Consensus, weights: Floats) -> int:
        """Eq. 4. The paper takes half of the points as true; this counts those that `best` fits."""
        settings = self._settings
        share = weights[self._residuals(best) <= settings.gate].sum() / weights.sum()
        bound = iteration_bound(share * self._is_face(best.energy), settings.subset_size)
        return math.ceil(min(bound, settings.max_subsets))

    def _least_median(
        self, responses: Responses, peaks: _Peaks, weights: Floats, count: int
    ) -> Points:
        """Of `count` subsets' shapes, the one (68,) of least median residual, in the photo."""
        picks = self._subsets.draw(weights, count)
        shapes = self._solver.hallucinate(
            picks[0], peaks.offsets[picks], peaks.covariances.at(picks)
        )
        precisions = peaks.covariances.widened(self._slacks[0]).inverse()
        costs = precisions.quadratic_form(peaks.offsets - shapes[..., None])
        costs = (costs + self._penalties(responses)).min(2)
        # The paper assumes that half of the points are visible. Leaving out those known to be
        # covered lets the median hold behind a mask and sunglasses together.
        seen = responses.covered < 0.5
        medians = median(costs[:, seen] if seen.sum() >= 2 * self._settings.subset_size else costs)
        return peaks.pose.apply(self._model.mean + shapes[medians.argmin()])

    def _refit(self, responses: Responses, peaks: _Peaks, hypothesis: Points) -> _Consensus:
        """The refit on the inliers of a shape (68,) in the photo, by expectation–maximisation.

        The paper cuts at the median. Here a peak weighs its probability of being true, so that
        hypotheses near each other end at one fit, and no small change makes the landmarks jump.
        """
        settings, (pose, offsets, covariances) = self._settings, peaks
        shape = pose.undo(hypothesis) - self._model.mean
        prior_odds = settings.odds * responses.confidences**settings.confidence_power
        own = covariances.inverse()
        own_pulls = own.times(offsets)
        tests = covariances.widened(self._slacks).inverse()
        # Points that no peak holds stay near where the coarser pass left them.
        cell = abs(responses.maps.step / pose.scale_rotation) if responses.maps else math.inf
        inertia = settings.inertia / cell**2
        start_pulls = inertia * (pose.undo(responses.start) - self._model.mean)
        for test in map(Ellipses, tests.mean, tests.skew, strict=True):
            residuals = test.quadratic_form(offsets - shape[:, None])
            odds = prior_odds * np.exp(-0.5 * np.minimum(residuals, 100))
            any_odds = odds.sum(1)
            around = 2 * self._neighbours @ (any_odds / (1 + any_odds)) + 0.01
            support = around**settings.neighbour_power
            evidence = 1 + support * any_odds
            chances = odds * (support / evidence)[:, None]
            precisions = Ellipses(
                np.vecdot(chances, own.mean) + inertia, np.vecdot(chances, own.skew)
            )
            pulls = np.vecdot(chances, own_pulls) + start_pulls
            shape, energy = self._solver.fit(precisions, pulls)
        likelihood = float(np.log(evidence).sum()) - energy / 2
        return _Consensus(peaks, shape, precisions, pulls, energy, likelihood)

    def _refine(self, maps: ResponseMaps, best: _Consensus) -> tuple[_Consensus, Flags]:
        """Shape refinement: add the points that have a strong response (eq. 8) on their normal."""
        settings, pose = self._settings, best.peaks.pose
        shape = pose.apply(self._model.mean + best.shape)
        found, strength = SmoothedMaps(maps, settings.kernel).search_normals(shape, settings.reach)
        odds = (strength / settings.least_strength) ** 3
        spread = maps.spread.mapped(maps.step / pose.scale_rotation).widened(self._solver.detail)
        # The spread is far wider than a peak, so this moves only the points that have none.
        more = spread.inverse().scaled(odds / (1 + odds))
        precisions = Ellipses(best.precisions.mean + more.mean, best.precisions.skew + more.skew)
        pulls = best.pulls + more.times(pose.undo(found) - self._model.mean)
        shape, energy = self._solver.fit(precisions, pulls)
        return _Consensus(best.peaks, shape, precisions, pulls, energy), odds >= 1

    def _residuals(self, fitted: _Consensus) -> Floats:
        """(68, K) Eq. 7."""
        _, offsets, covariances = fitted.peaks
        return covariances.inverse().quadratic_form(offsets - fitted.shape[:, None])

    def _penalties(self, responses: Responses) -> Floats:
        """(68, K)"""
        confidences = responses.confidences * (1 - responses.covered[:, None])
        return self._settings.confidence_penalty * (1 - confidences)

    def _answer(
        self,
        responses: Responses,
        best: _Consensus,
        residuals: Floats,
        subsets: int,
        added: Flags | None,
    ) -> Fit:
        settings = self._settings
        shape = best.shape + self._solver.detail * (best.pulls - best.precisions.times(best.shape))
        if settings.following:
            agreement = np.maximum(1 - residuals[:, 0] / settings.gate, 0)
            shares = settings.following * agreement * (1 - _COVERED_DOUBT * responses.covered)
            shape += shares * (best.peaks.offsets[:, 0] - shape)
        inliers = (residuals + self._penalties(responses)).min(1) <= settings.gate
        if added is not None:
            inliers |= added
        return Fit(
            as_xy(best.peaks.pose.apply(self._model.mean + shape)),
            inliers & (responses.covered < 0.5),
            subsets,
            root_median(responses, residuals),
        )
