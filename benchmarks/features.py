"""Times each feature through Python, HTTP and the command line, then start-up. Use an idle machine.

photo_sets.py says what `--data` holds.
"""

import argparse
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import httpx
import numpy as np
from photo_sets import DATA, photo_sets
from soak import running
from websockets.sync.client import connect

import facealign
from facealign.datasets.labels import read_folder
from facealign.evaluation.runner import Runner
from facealign.evaluation.scoring import evaluate
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.photos.templates import aligned_crop

COMMAND = Path(sys.executable).with_name("facealign")
Job = Callable[[], object]


def poster(port: int, target: str, field: str, paths: list[Path]) -> Job:
    """A multipart POST, built ahead and sent on a bare socket, so that no client is timed."""
    connection = socket.create_connection(("127.0.0.1", port))
    files = [(field, (path.name, path.read_bytes())) for path in paths]
    request = httpx.Request("POST", f"http://localhost{target}", files=files)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    message = f"POST {target} HTTP/1.1\r\n{head}\r\n".encode() + request.read()

    def post() -> None:
        connection.sendall(message)
        head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), body
        left = int(re.search(rb"content-length: (\d+)", head, re.IGNORECASE)[1]) - len(body)
        while left:
            left -= len(connection.recv(min(left, 1 << 20)))

    return post


def command(*arguments: object) -> Job:
    return partial(subprocess.run, [COMMAND, *map(str, arguments)], capture_output=True, check=True)


def row(name: str, *interfaces: list[Job]) -> None:
    """Each interface's mean over its jobs of the median time.

    Python and HTTP take turns for a second, and a command runs three times.
    """
    times: list[list[list[float]]] = [[] for _ in interfaces]
    began = time.perf_counter()
    while not times[0] or time.perf_counter() - began < 1:
        for jobs, rounds in zip(interfaces[:2], times, strict=False):
            rounds.append([timed(job) for job in jobs])
    times[2] = [[timed(job) for job in interfaces[2]] for _ in range(3)]
    means = [np.median(rounds, axis=0).mean() if rounds[0] else np.nan for rounds in times]
    print(f"{name:26}", *(f"{ms:9.2f}" for ms in (*means, means[1] / means[0])), flush=True)


def timed(job: Job) -> float:
    began = time.perf_counter()
    job()
    return (time.perf_counter() - began) * 1000


def features(port: int, data: Path) -> None:
    sets = photo_sets(data)
    models = {name: facealign.load(name) for name in ("default", "classic")}
    model, portraits = models["default"], sets["portrait"]
    post = partial(poster, port)

    def aligning(title: str, paths: list[Path], name="default", aligner="ransac") -> None:
        row(
            title,
            [partial(models[name].align, path.read_bytes(), aligner=aligner) for path in paths],
            [post(f"/v1/align?model={name}&aligner={aligner}", "image", [p]) for p in paths],
            [command("align", "--model", name, "--aligner", aligner, paths[0])],
        )

    def drawn(photo: bytes) -> bytes:
        return encode(np.asarray(model.align(photo).draw()), "jpeg")

    def cropped(photo: bytes) -> list[bytes]:
        opened = Photo.open(photo)
        crops = (aligned_crop(opened, face, "arcface")[0] for face in model.align(opened).faces)
        return [encode(crop, "png") for crop in crops]

    print(f"{'ms':26}", *(f"{t:>9}" for t in ("Python", "HTTP", "command", "HTTP/Py")))
    frames = sets["video"]
    for name, paths in sets.items():
        if paths is not frames:
            aligning(name, paths)
    for name in models:
        for aligner in ("ransac", "sparse", "btsm"):
            aligning(f"{name}, {aligner}", portraits[:5], name, aligner)
    for paths in (portraits[:3], portraits, portraits * 10):
        row(
            f"batch of {len(paths)}",
            [lambda paths=paths: [model.align(path) for path in paths]],
            [post("/v1/align/batch", "images", paths)],
            [command("align", *paths)],
        )
    for name in ("portrait", "12 MP", "group of 30"):
        path = sets[name][0]
        photo = path.read_bytes()
        for title, job, route, arguments in (
            ("check", model.check, "check", ["check"]),
            ("overlay", drawn, "overlay", ["align", "--overlays"]),
            ("crops", cropped, "align?crop=arcface", ["align", "--crop", "arcface", "--crops"]),
        ):
            with tempfile.TemporaryDirectory() as folder:
                row(
                    f"{title}, {name}",
                    [partial(job, photo)],
                    [post(f"/v1/{route}", "image", [path])],
                    [command(*arguments, *[folder] * (title != "check"), path)],
                )
    with tempfile.TemporaryDirectory() as folder, connect(f"ws://127.0.0.1:{port}/v1/track") as ws:
        data_of_frames, tracker = [path.read_bytes() for path in frames], model.tracker()
        writer = cv2.VideoWriter(f"{folder}/a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
        for path in frames * 10:
            writer.write(cv2.imread(path))
        writer.release()
        row(
            f"track {10 * len(frames)} frames",
            [lambda: [tracker.update(frame) for frame in data_of_frames * 10]],
            [lambda: [(ws.send(frame), ws.recv()) for frame in data_of_frames * 10]],
            [command("track", f"{folder}/a.mp4")],
        )
    if (folder := data / "test/occluded").is_dir():
        photos = [path.read_bytes() for path in sorted(folder.glob("*.jpg"))]
        row(
            f"evaluate {len(photos)}",
            [lambda: evaluate(Runner(model), read_folder(folder)[0]).to_dict()],
            [post("/v1/evaluate", "files", sorted(folder.iterdir()))],
            [command("evaluate", folder)],
        )
        row("only align them", [lambda: [model.align(photo) for photo in photos]], [], [])


def growth(data: Path) -> None:
    """The time of ten times the pixels or faces. Taking turns cancels the machine's changes."""
    sets, model = photo_sets(data), facealign.load()
    for small, large in (("portrait", "3 MP"), ("group of 3", "group of 30")):
        photos = [path.read_bytes() for path in sets[small] + sets[large]]
        rounds = [[timed(partial(model.align, photo)) for photo in photos] for _ in range(20)]
        few, many = np.split(np.median(rounds, axis=0), [len(sets[small])])
        print(f"{large} over {small}: {many.mean() / few.mean():.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    photo_sets(data)
    with running() as worker:
        features(worker.url.port, data)
    growth(data)
    starts = []
    for _ in range(5):
        began = time.perf_counter()
        with running():
            starts.append(time.perf_counter() - began)
    print(f"start to ready: {np.median(starts):.2f} s")


if __name__ == "__main__":
    main()
