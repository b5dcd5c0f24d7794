"""Bends a training face, to mimic another build, a turn of the head or a wider mouth."""

from random import Random

import numpy as np

from facealign.shape import scheme
from facealign.shape.plane import Points

# The bumps: the dome of the head, the nose on it, and two small ones anywhere.
_FALLOFFS = (-0.5 / np.array([0.34, 0.11, 0.17, 0.17]) ** 2).astype(np.float32)
_OPEN_MOUTH, _WIDEST_MOUTH = 0.07, 0.42


class Warp:
    """A smooth map from the bent face's plane to the photographed face's, and back."""

    def __init__(self, random: Random, points: Points, *, turn: bool) -> None:
        def normal(x: float, y: float) -> complex:
            return complex(random.gauss(0, x), random.gauss(0, y))

        self.turns = turn
        swing = complex(random.uniform(-0.13, 0.13) * turn, random.uniform(-0.09, 0.09))
        nose = points[scheme.NOSE_TIP] - swing
        centres = [nose / 2, nose, normal(0.25, 0.25), normal(0.25, 0.25)]
        shifts = [swing * 0.8, swing * 0.25, normal(0.016, 0.016), normal(0.016, 0.016)]
        self._centres, self._shifts = np.array([centres, shifts], np.complex64)
        self._stretch = random.gauss(0, 0.035)
        upper, lower = points[scheme.LIP_GAPS[1]].tolist()
        self._lip, self._gap = upper, max((lower - upper).imag, 1e-3)
        wider = self._gap > _OPEN_MOUTH and random.random() < 0.5
        room = min(0.8 * self._gap, max(0, _WIDEST_MOUTH - self._gap))
        self._drop = wider * random.uniform(0, room)

    def source(self, places: Points) -> Points:
        """Where each of the bent face's places (n,) is in the photographed one."""
        places = places + self._shift(places)
        if self._drop:
            drop = self._jaw_drop(places)
            below = (places.imag - self._lip.imag) / (self._gap + drop)
            places = places - 1j * drop * below.clip(0, 1)
        return places

    def bend(self, points: Points) -> Points:
        """The inverse of `source`, by fixed-point iteration."""
        if self._drop:
            below = (points.imag - self._lip.imag) / self._gap
            points = points + 1j * self._jaw_drop(points) * below.clip(0, 1)
        bent = points
        for _ in range(10):
            bent = points - self._shift(bent)
        return bent

    def _shift(self, places: Points) -> Points:
        apart = places - self._centres[:, None]
        weights = np.exp((apart.real**2 + apart.imag**2) * _FALLOFFS[:, None])
        shift: Points = self._shifts @ weights + self._stretch * places.conj()
        return shift

    def _jaw_drop(self, places: Points) -> np.ndarray:
        drop: np.ndarray = self._drop * np.exp((places.real - self._lip.real) ** 2 * -4)
        return drop
