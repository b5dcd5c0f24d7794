"""An evaluation's figures: for the whole set, by region and for each label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from facealign.arrays import Flags, Floats
from facealign.datasets.files import Skipped
from facealign.datasets.labels import LabelledFace
from facealign.evaluation import metrics
from facealign.result import Face
from facealign.shape import scheme

_THRESHOLDS = np.arange(101) * metrics.FAILURE_NME / 100
_ERROR_NAMES = (("nme", "e_n", "e_o"), ("edge_error", "edge_e_n", "edge_e_o"))


class Item(NamedTuple):
    label: LabelledFace
    face: Face | None
    """None if the model missed it."""


@dataclass(frozen=True)
class Report:
    """Errors and shares are in %. A mean over no points is None."""

    head: dict[str, Any]
    items: list[Item]
    skipped: list[Skipped]
    warning: str | None = None
    """Set if the labels look wrong."""

    @cached_property
    def nmes(self) -> Floats:
        """(n,) Each item's NME; infinite for a missed face, NaN for a found one that has none."""
        among = self._point_sets[0]
        counts = np.where(among.any(1), among.sum(1), np.nan)
        nmes: Floats = np.where(self.found, self._errors[0].sum(1, where=among) / counts, np.inf)
        return nmes

    @property
    def _curve_nmes(self) -> Floats:
        known = self.nmes[~np.isnan(self.nmes)]
        return known if len(known) else np.array([np.inf])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Means are over the points of all found faces together, not over each face's mean."""
        summary = {
            "count": len(self.items),
            "found": rounded(self.found.mean() * 100),
            "failed": rounded(metrics.failed_share(self.nmes)),
            "auc": rounded(metrics.curve_area(self._curve_nmes)),
            "without_nme": int(np.isnan(self.nmes).sum()),
        } | {name: _mean(errors, among) for name, errors, among in self._measures}
        if self._has_flags:
            visible, covered, turned_away = self._flag_sets
            flagged = np.zeros_like(visible)
            flagged[self.found] = [~face.visible for _, face in self.items if face] or False
            shares = metrics.precision_recall(flagged & (visible | covered), covered)
            summary["precision"], summary["recall"] = map(rounded, shares)
            summary["turned_away"] = rounded(metrics.precision_recall(flagged, turned_away)[1])
        return summary

    def to_dict(self) -> dict[str, Any]:
        """The service's answer."""
        return self.head | {
            "summary": self.summary,
            "warning": self.warning,
            "curve": {
                "nme": _THRESHOLDS.tolist(),
                "share": metrics.cumulative_curve(self._curve_nmes, _THRESHOLDS).round(3).tolist(),
                "auc": self.summary["auc"],
            },
            "regions": {
                region: {
                    name: _mean(errors[:, span], among[:, span])
                    for name, errors, among in self._measures
                }
                for region, span in scheme.REGIONS.items()
            },
            "items": self.rows(),
            "skipped": [skip._asdict() for skip in self.skipped],
        }

    def rows(self) -> list[dict[str, Any]]:
        """One a label."""
        means = {name: _row_means(errors, among) for name, errors, among in self._measures}
        failed = (self.nmes > metrics.FAILURE_NME).tolist()
        return [
            {
                "name": label.name,
                "photo": label.photo_name,
                "found": face is not None,
                "failed": failed[i],
                **{name: values[i] for name, values in means.items()},
                "score": rounded(face.score) if face else None,
                "reliable": face.fit.reliable if face else None,
                "iterations": face.fit.iterations if face else None,
            }
            for i, (label, face) in enumerate(self.items)
        ]

    @cached_property
    def found(self) -> Flags:
        return np.array([face is not None for _, face in self.items])

    @cached_property
    def _has_flags(self) -> bool:
        return any(label.covered is not None for label, _ in self.items)

    @cached_property
    def _errors(self) -> Floats:
        """(2, n, 68) The plain and the edge-aware errors; NaN where there is none."""
        errors = np.full((2, len(self.items), scheme.COUNT), np.nan)
        for i, (label, face) in enumerate(self.items):
            if face and metrics.has_nme(label.points):
                errors[0, i] = metrics.point_errors(face.landmarks, label.points)
                errors[1, i] = metrics.edge_errors(face.landmarks, label.points)
        return errors

    @cached_property
    def _flag_sets(self) -> Flags:
        """(3, n, 68) Of the found faces: the points labelled visible, covered and turned away."""
        sets = np.zeros((3, len(self.items), scheme.COUNT), bool)
        for i, (label, face) in enumerate(self.items):
            if face and label.covered is not None:
                sets[2, i] = False if label.turned_away is None else label.turned_away
                sets[0, i], sets[1, i] = ~label.covered, label.covered & ~sets[2, i]
        return sets

    @cached_property
    def _point_sets(self) -> Flags:
        """(3, n, 68) The points that have an error: all, those labelled visible, and covered."""
        measured = ~np.isnan(self._errors[0])
        return np.stack([measured, *(measured & self._flag_sets[:2])])

    @cached_property
    def _measures(self) -> list[tuple[str, Floats, Flags]]:
        """Each mean that the report gives: its name, its errors and the points that it is over."""
        return [
            (names[k], errors, self._point_sets[k])
            for names, errors in zip(_ERROR_NAMES, self._errors, strict=True)
            for k in range(3 if self._has_flags else 1)
        ]


def rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)


def _mean(errors: Floats, among: Flags) -> float | None:
    return rounded(errors.mean(where=among)) if among.any() else None


def _row_means(errors: Floats, among: Flags) -> list[float | None]:
    sums, counts = errors.sum(1, where=among).tolist(), among.sum(1).tolist()
    return [rounded(s / count) if count else None for s, count in zip(sums, counts, strict=True)]
