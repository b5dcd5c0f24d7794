"""Prometheus metrics. With several workers, any of them answers for all."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from facealign.api.trace import Trace

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        self.in_flight = Gauge(
            "facealign_requests_in_flight",
            "Requests to /v1 routes that are uploading, waiting or running.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._requests = Counter(
            "facealign_requests", "Answered requests.", ["route", "status"], registry=registry
        )
        self._duration = Histogram(
            "facealign_request_duration_seconds",
            "From a request's headers to its answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._wait = Histogram(
            "facealign_queue_wait_seconds",
            "How long a request waited for a thread.",
            buckets=_SECONDS,
            registry=registry,
        )
        self._errors = Counter("facealign_errors", "Error answers.", ["code"], registry=registry)
        self._photos = Counter("facealign_photos", "Photos aligned.", ["model"], registry=registry)
        self._faces = Counter("facealign_faces", "Faces returned.", ["model"], registry=registry)

    def record(self, route: str, status: int, seconds: float, trace: Trace) -> None:
        self._requests.labels(route, status).inc()
        self._duration.labels(route).observe(seconds)
        if "queue" in trace.seconds:
            self._wait.observe(trace.seconds["queue"])
        if trace.error_code:
            self._errors.labels(trace.error_code).inc()
        if trace.photos:
            self._photos.labels(trace.model).inc(trace.photos)
            self._faces.labels(trace.model).inc(trace.faces)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        everyone = CollectorRegistry()
        MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
        return generate_latest(everyone)
