"""The aligner seam."""

from typing import Protocol

from facealign.responses.base import Fit, Responses


class Aligner(Protocol):
    """Safe to share between threads. The same responses always give the same fit."""

    def fit(self, responses: Responses) -> Fit:
        """Fit the shape model to one face's responses."""
