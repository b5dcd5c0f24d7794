"""Keeps OpenCV on the calling thread: its pool spins for longer than these small jobs take."""

import threading

import cv2


class _OneOpencvThread:
    """The setting is the whole process's, so the last block to end gives the host's back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = self._hosts = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._hosts = cv2.getNumThreads()
                cv2.setNumThreads(0)  # Unlike 1, this leaves the host's pool standing.
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                cv2.setNumThreads(self._hosts)


one_opencv_thread = _OneOpencvThread()
