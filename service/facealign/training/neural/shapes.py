"""What the labelled shapes say of each other: their missing points, and their yaw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from facealign.arrays import Floats
from facealign.shape import scheme
from facealign.shape.plane import Points, as_points, as_xy
from facealign.shape.pose import head_pose
from facealign.training.neural.examples import Example

_LEAST_YAW_LABELS = 100
_GUESSED_YAW_TRUST = 0.4


class Completer:
    """Guesses missing points as the mean of a Gaussian of whole shapes, given the known points."""

    def __init__(self, shapes: Sequence[Floats]) -> None:
        head = as_points(scheme.HEAD[:, :2])
        whole = [as_points(shape) for shape in shapes if np.isfinite(shape).all()]
        whole += [head, *map(scheme.mirrored, whole)]
        aligned = as_xy(np.stack([_mapped(shape, head, shape) for shape in whole]))
        self._mean: Points = as_points(aligned.mean(0))
        rows = (aligned - aligned.mean(0)).reshape(len(whole), -1)
        pose = as_xy(np.stack([head, head * 1j, head * 0 + 1, head * 0 + 1j])).reshape(4, -1)
        self._covariance = rows.T @ rows / len(rows) + pose.T @ pose

    def __call__(self, shape: Floats) -> Floats:
        """A shape (68, 2) with its NaNs filled in."""
        points = as_points(shape)
        known = np.isfinite(points)
        if known.all():
            return shape
        seen, rows = _mapped(points[known], self._mean[known], points[known]), known.repeat(2)
        system = self._covariance[rows][:, rows] + 1e-4 * np.eye(rows.sum())
        pull = np.linalg.solve(system, as_xy(seen - self._mean[known]).ravel())
        guess = self._mean + (self._covariance[:, rows] @ pull).view(complex)
        return as_xy(np.where(known, points, _mapped(seen, points[known], guess)))


def _mapped(source: Points, target: Points, points: Points) -> Points:
    """`points` under the similarity that best takes `source` to `target`."""
    centred = source - source.mean()
    moved: Points = (points - source.mean()) * np.vdot(centred, target) / np.vdot(centred, centred)
    return moved + complex(target.mean())


def with_yaws(faces: Sequence[Example]) -> list[Example]:
    """Each face that has points and no yaw gets the yaw that its shape suggests."""
    placed = [i for i, face in enumerate(faces) if face.points is not None]
    shapes = np.stack([face.points for face in faces if face.points is not None])
    given = np.array([faces[i].yaw if faces[i].yaw_trust == 1 else np.nan for i in placed])
    guesses = np.array([head_pose(as_xy(shape)).yaw for shape in shapes])
    if (known := np.isfinite(given)).sum() >= _LEAST_YAW_LABELS:
        # A rigid head reads too little yaw near profile. The labels say by how much.
        rows, mirrored = (
            as_xy(np.ascontiguousarray(s - s.mean(1, keepdims=True))).reshape(len(s), -1)
            for s in (shapes, scheme.mirrored(shapes))
        )
        gaps = (given - guesses)[known]
        ridge = KernelRidge(0.05, kernel="rbf", gamma=0.1)
        guesses += ridge.fit(np.r_[rows[known], mirrored[known]], np.r_[gaps, -gaps]).predict(rows)
    taught = list(faces)
    for i, guess in zip(placed, guesses.clip(-90, 90).tolist(), strict=True):
        if faces[i].yaw_trust <= _GUESSED_YAW_TRUST:
            taught[i] = replace(faces[i], yaw=guess, yaw_trust=_GUESSED_YAW_TRUST)
    return taught
