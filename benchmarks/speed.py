"""Our speed and accuracy beside MediaPipe's and dlib's, on one core, in one run: `make bench`.

Accuracy needs the labelled data: DATA/train/faces, and common, occluded and wflw in DATA/test.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from photo_sets import DATA, WORK, photo_sets
from sklearn.linear_model import Ridge

from facealign.datasets.labels import read_folder
from facealign.evaluation import metrics
from facealign.shape import scheme
from facealign.shape.frame import Box

PEERS = {
    "mediapipe": ["mediapipe==0.10.21"],
    "dlib": ["dlib-bin", "face-recognition-models", "numpy", "pillow"],
}
# The MediaPipe that the figures are of has no build for a later Python.
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", "python3.12")
# Who races on each set. Ratios are to the first.
PAIR = "default", "mediapipe"
RACES = {
    "portrait": (*PAIR, "classic", "classic/viola_jones", "dlib"),
    "smooth portrait": PAIR,
    "covered": (*PAIR, "classic", "classic/viola_jones", "dlib"),
    "no face": PAIR,
    "12 MP": PAIR,
    "smooth 12 MP": PAIR,
    "video": ("default+video", "mediapipe+video"),
}
ROUNDS, SLOW_ROUNDS = 7, 2


class Contender:
    def __init__(self, name: str) -> None:
        self.name = name
        peer, self.log = name.partition("+")[0], WORK / f"{name.replace('/', '-')}.log"
        python = environment(peer) if peer in PEERS else Path(sys.executable)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, Path(__file__).with_name("contender.py"), name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def align(self, photo: Path) -> dict:
        print(photo, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.name} stopped; see {self.log}")
        return json.loads(line)


def environment(peer: str) -> Path:
    """A peer's own Python, so that it never becomes a dependency of ours."""
    python, done = WORK / peer / "bin/python", WORK / peer / "installed"
    if not done.exists():
        subprocess.run([PEERS_PYTHON, "-m", "venv", WORK / peer], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[peer]], check=True)
        done.touch()
    return python


def race(contenders: list[Contender], photos: list[Path]) -> dict[str, np.ndarray]:
    """CPU and wall milliseconds: the mean over the photos of each photo's median."""
    times: dict[str, list] = {contender.name: [] for contender in contenders}
    for done in range(ROUNDS):
        for contender in contenders[: None if done < SLOW_ROUNDS else 2]:
            contender.align(photos[-1])  # Refills the caches that the last contender emptied.
            answers = [contender.align(photo) for photo in photos]
            times[contender.name].append([(a["cpu"], a["wall"]) for a in answers])
    return {name: np.median(runs, axis=0).mean(0) * 1000 for name, runs in times.items()}


def mesh_mapping(mediapipe: Contender, folder: Path) -> np.ndarray:
    """(68, 468) Each landmark as a mix of MediaPipe's mesh points, by ridge regression."""
    meshes, shapes = [], []
    for label in read_folder(folder)[0][::4]:
        faces = np.array(mediapipe.align(folder / label.photo_name)["faces"])
        best = metrics.best_match(label.points, [Box.around(mesh) for mesh in faces])
        if best is not None:
            centre, size = faces[best].mean(0), faces[best].std(0).mean()
            meshes.append((faces[best] - centre).T / size)
            shapes.append((label.points - centre).T / size)
    mix = Ridge(1.0, fit_intercept=False).fit(np.vstack(meshes), np.vstack(shapes)).coef_
    return mix + (1 - mix.sum(1, keepdims=True)) / mix.shape[1]


def accuracy(contender: Contender, folder: Path, mapping: np.ndarray) -> tuple[float, ...]:
    """Found, NME and failed, in %."""
    nmes = []
    for label in read_folder(folder)[0]:
        faces = [mapping @ face for face in contender.align(folder / label.photo_name)["faces"]]
        best = metrics.best_match(label.points, [Box.around(face) for face in faces])
        nmes.append(
            np.inf if best is None else metrics.point_errors(faces[best], label.points).mean()
        )
    found = np.isfinite(nmes)
    return 100 * found.mean(), np.mean(nmes, where=found), metrics.failed_share(np.array(nmes))


def plot(times: dict[str, np.ndarray], failed: dict[str, float], path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, share in failed.items():
        place = times[name][1], share
        axes.plot(*place, "o", color="tab:gray" if name in PEERS else "tab:blue")
        text = name if name in PEERS else f"facealign {name}"
        axes.annotate(text, place, xytext=(6, 4), textcoords="offset points")
    axes.set(xscale="log", xlim=(1, 400), ylim=(0, 75), ylabel="Covered faces failed (%)")
    axes.set_xlabel("Milliseconds for a covered 640×480 portrait, one core")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--plot", type=Path, help="write speed against failures to this PNG")
    parser.add_argument("--no-accuracy", action="store_true")
    args = parser.parse_args()
    sets = photo_sets(args.data)
    free = Contender("default")
    for name in ("portrait", "no face", "group of 30", "12 MP"):
        cpu, wall = race([free], sets[name])["default"]
        print(f"{name}, on all cores: CPU time is {cpu / wall:.2f} of wall time")
    free.process.communicate()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    named = {name: Contender(name) for name in dict.fromkeys(chain(*RACES.values()))}

    print(f"{'':37}{'CPU ms':>9}{'wall ms':>9}   time over the first's: CPU, wall")
    times = {}
    for name, racers in RACES.items():
        times[name] = race([named[racer] for racer in racers], sets[name])
        for contender, (cpu, wall) in times[name].items():
            ratios = "{:7.2f}{:7.2f}".format(*(cpu, wall) / times[name][racers[0]])
            print(f"{name:17}{contender:20}{cpu:9.2f}{wall:9.2f}{ratios}", flush=True)
    if args.no_accuracy:
        return
    if not args.data.is_dir():
        print("Accuracy was not measured: it needs --data.")
        return

    mesh = mesh_mapping(named["mediapipe"], args.data / "train/faces")
    print(f"\n{'':31}{'found':>9}{'NME':>9}{'failed':>9}")
    failed = {}
    for name in ("wflw", "common", "occluded"):
        for contender in map(named.get, RACES["covered"]):
            mapping = mesh if contender.name == "mediapipe" else np.eye(scheme.COUNT)
            found, nme, failed[contender.name] = accuracy(
                contender, args.data / "test" / name, mapping
            )
            print(
                f"{name:11}{contender.name:20}{found:9.1f}{nme:9.2f}{failed[contender.name]:9.1f}"
            )
    if args.plot:
        plot(times["covered"], failed, args.plot)


if __name__ == "__main__":
    main()
