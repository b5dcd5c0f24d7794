"""Two models' reports on the same labels, face by face."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np

from facealign.arrays import Floats
from facealign.datasets.files import Skipped
from facealign.evaluation.report import Report, rounded
from facealign.evaluation.runner import nothing_to_score

SIDES = ("a", "b")
TIE = 0.1
"""Two NMEs of one face that are this close count as the same."""


@dataclass(frozen=True)
class Comparison:
    """Both reports hold the same labels in the same order. A difference is b's NME less a's."""

    a: Report
    b: Report

    @classmethod
    def of(cls, a: Report, b: Report) -> Comparison:
        """A label that only one report could score is left out of both."""
        shared = {item.label for item in a.items} & {item.label for item in b.items}
        skipped = list(dict.fromkeys(a.skipped + b.skipped))
        if not shared:
            raise nothing_to_score("no label suits both models", skipped)
        a, b = (
            replace(report, items=[i for i in report.items if i.label in shared], skipped=skipped)
            for report in (a, b)
        )
        return cls(a, b)

    @property
    def skipped(self) -> list[Skipped]:
        return self.a.skipped

    @property
    def warning(self) -> str | None:
        """Labels that suit one of the models are not to blame."""
        return self.a.warning if self.b.warning else None

    @cached_property
    def differences(self) -> Floats:
        """(n,) Infinite where one model missed the face; NaN where both did, or it has no NME."""
        with np.errstate(invalid="ignore"):
            differences = self.b.nmes - self.a.nmes
        only_a, only_b = self.a.found & ~self.b.found, self.b.found & ~self.a.found
        return np.select([only_a, only_b], [np.inf, -np.inf], differences)

    @cached_property
    def summary(self) -> dict[str, Any]:
        a, b, differences = self.a, self.b, self.differences
        both = np.isfinite(differences)
        paired = differences[both]
        interval = None
        if len(paired) > 1:
            reach = _t_95(len(paired) - 1) * paired.std(ddof=1) / np.sqrt(len(paired))
            interval = [rounded(paired.mean() - reach), rounded(paired.mean() + reach)]
        counts: dict[str, SupportsInt] = {
            "count": len(differences),
            "found_by_both": (a.found & b.found).sum(),
            "found_only_by_a": (a.found & ~b.found).sum(),
            "found_only_by_b": (b.found & ~a.found).sum(),
            "a_better": (differences > TIE).sum(),
            "b_better": (differences < -TIE).sum(),
        }
        means = {"nme_a": a.nmes, "nme_b": b.nmes, "difference": differences}
        return (
            {name: int(count) for name, count in counts.items()}
            | {name: rounded(v[both].mean()) if both.any() else None for name, v in means.items()}
            | {"interval": interval}
        )

    def rows(self) -> list[dict[str, Any]]:
        """One a label."""
        return [
            {"name": a["name"], "photo": a["photo"]}
            | {
                f"{figure}_{side}": row[figure]
                for figure in ("found", "nme")
                for side, row in zip(SIDES, (a, b), strict=True)
            }
            | {
                "difference": rounded(difference) if np.isfinite(difference) else None,
                "better": "a" if difference > TIE else "b" if difference < -TIE else None,
            }
            for a, b, difference in zip(self.a.rows(), self.b.rows(), self.differences, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        a, b = self.a.to_dict(), self.b.to_dict()
        return {
            "models": {"a": a["model"], "b": b["model"]},
            "summary": self.summary,
            "warning": self.warning,
            "items": self.rows(),
            "reports": {"a": a, "b": b},
            "skipped": a["skipped"],
        }


def _t_95(freedom: int) -> float:
    """Student's two-sided 95% factor, to within 1%."""
    return {1: 12.71, 2: 4.30, 3: 3.18}.get(freedom, 1.96 + 2.37 / freedom + 3.5 / freedom**2)
