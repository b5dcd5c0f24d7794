"""The classic model on real photos."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from label_samples import pts
from PIL import Image
from skimage import data

from facealign.datasets.labels import read_folder
from facealign.errors import BadParameter
from facealign.evaluation.metrics import point_errors
from facealign.fitting.settings import build_aligners
from facealign.landmarkers.classic.landmarker import ClassicLandmarker
from facealign.shape import scheme
from facealign.shape.frame import Box
from facealign.shape.pdm import ShapeModel

MOUTH = scheme.REGIONS["mouth"]


@pytest.fixture(scope="module")
def face(classic, portrait):
    [face] = classic.align(portrait).faces
    return face


def resized(pixels, scale):
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def test_the_eyes_and_mouth_are_where_the_photo_has_them(face):
    centres = [
        face.landmarks[scheme.REGIONS[n]].mean(0) for n in ("right_eye", "left_eye", "mouth")
    ]
    np.testing.assert_allclose(centres, [(203, 101), (247, 104), (224, 145)], atol=3)
    assert face.visible.mean() > 0.9
    assert face.fit.reliable


@pytest.mark.parametrize(("scale", "left", "top"), [(1, 37, 11), (0.5, 0, 0), (2.5, 20, 5)])
def test_a_moved_or_scaled_photo_moves_the_answer(classic, portrait, face, scale, left, top):
    [moved] = classic.align(resized(portrait[top:, left:], scale)).faces
    back = (moved.landmarks + 0.5) / scale - 0.5 + (left, top)
    assert point_errors(back, face.landmarks).mean() < 2.5


def test_a_mirrored_photo_gives_mirrored_points(classic, portrait, face):
    [mirrored] = classic.align(portrait[:, ::-1]).faces
    back = mirrored.landmarks[scheme.MIRROR] * (-1, 1) + (portrait.shape[1] - 1, 0)
    assert point_errors(back, face.landmarks).mean() < 3


def test_eight_threads_get_the_same_answers_as_one(classic, portrait, second_portrait):
    photos = [portrait, second_portrait, portrait[20:300, 90:400], second_portrait[:, ::-1]]
    alone = [classic.align(photo).to_json() for photo in photos]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda photo: classic.align(photo).to_json(), photos * 6))
    assert together == alone * 6


def test_any_number_of_library_threads_gives_the_same_answer(classic, portrait_jpeg):
    script = (
        "import sys, facealign;"
        "sys.stdout.buffer.write(facealign.load('classic').align(sys.stdin.buffer.read()).to_json())"
    )
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"
    for threads in "14":
        env = os.environ | dict.fromkeys(names, threads)
        answer = subprocess.check_output(
            [sys.executable, "-c", script], input=portrait_jpeg, env=env
        )
        assert answer == classic.align(portrait_jpeg).to_json()


@pytest.mark.parametrize(("move", "most"), [(0.001, 0.1), (3, 1.5)])
def test_a_moved_box_hardly_moves_the_points(classic, portrait, face, move, most):
    boxes = face.box + np.random.default_rng(0).normal(0, 2, (8, 4))
    faces = (classic.align(portrait, boxes=boxes + shift).faces for shift in (0, move))
    moves = [point_errors(a.landmarks, b.landmarks) for a, b in zip(*faces, strict=True)]
    assert np.mean(moves) < most


def test_ransac_beats_btsm_when_a_part_of_the_face_is_black(classic, portrait, face):
    x, y, width, height = map(round, face.box)
    errors = {"ransac": [], "btsm": []}
    for left, top in np.ndindex(3, 3):
        patched = portrait.copy()
        patched[y + top * height // 4 :, x + left * width // 4 :][: height // 2, : width // 2] = 0
        for aligner, own in errors.items():
            [covered] = classic.align(patched, boxes=[face.box], aligner=aligner).faces
            own.append(point_errors(covered.landmarks, face.landmarks))
    assert np.mean(errors["ransac"]) < 0.7 * np.mean(errors["btsm"])


def test_a_black_patch_hides_the_mouth_and_leaves_the_eyes(classic, portrait, face):
    x, y, width, height = map(round, Box.around(face.landmarks[MOUTH]))
    inferred = []
    for margin in range(3, 10):
        patched = portrait.copy()
        patched[y - margin : y + height + margin, x - margin : x + width + margin] = 0
        [covered] = classic.align(patched, boxes=[face.box]).faces
        errors = point_errors(covered.landmarks, face.landmarks)
        assert covered.visible[scheme.EYES].all()
        assert errors[scheme.EYES].mean() < 1.5
        assert covered.sigma[MOUTH].mean() > 1.5 * face.sigma[MOUTH].mean()
        inferred.append(covered.visible[MOUTH].mean() < 0.2 and errors[MOUTH].mean() < 10)
    # The patch's lower edge can pass for a lip, and the collar below it for a chin.
    assert np.mean(inferred) > 0.5


@pytest.mark.parametrize("aligner", ["ransac", "sparse", "btsm"])
def test_a_box_with_or_without_forehead_gives_the_same_points(classic, portrait, face, aligner):
    x, y, width, height = face.box
    boxes = [face.box, (x - 0.05 * width, y - 0.35 * height, 1.1 * width, 1.35 * height)]
    for given in classic.align(portrait, boxes=boxes, aligner=aligner).faces:
        assert point_errors(given.landmarks, face.landmarks).mean() < 4


@pytest.mark.parametrize("wall", [data.brick, data.grass, data.coffee, data.text])
def test_a_box_on_a_wall_gets_a_low_score(classic, wall):
    [nothing] = classic.align(Image.fromarray(wall()), boxes=[(100, 20, 130, 130)]).faces
    assert nothing.score < 0.5
    assert not nothing.fit.reliable


def test_a_tight_crop_is_found(classic, portrait, face):
    x, y, width, height = map(round, face.box)
    [tight] = classic.align(portrait[y - 5 : y + height, x : x + width]).faces
    assert point_errors(tight.landmarks + np.array([x, y - 5]), face.landmarks).mean() < 4


def test_small_faces_in_a_group_are_found(classic, portrait):
    group = np.tile(resized(portrait[:256, 100:356], 0.35), (3, 4, 1))
    photo = np.pad(group, ((100, 110), (140, 140), (0, 0)), constant_values=128)
    assert len(classic.align(photo).faces) == 12


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (30, 30), (480, 640)])
def test_a_blank_photo_of_any_size_has_no_face(classic, size):
    blank = np.full((*size, 3), 200, np.uint8)
    assert classic.align(blank).faces == ()
    assert classic.align(blank, min_face_size=5000).faces == ()
    assert classic.align(blank, boxes=[(0, 0, 20, 20)]).faces[0].score < 0.5


def test_a_dozen_photos_train_a_model_and_a_second_run_resumes(
    classic, portrait, second_portrait, tmp_path, monkeypatch
):
    pytest.importorskip("sklearn")
    from facealign.training import classic as training

    for i in range(12):
        pixels = resized((portrait, second_portrait)[i % 2][:350, 100:400], 0.6 + i / 30)
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG")
        points = classic.align(file.getvalue()).faces[0].landmarks
        (tmp_path / f"p{i}.jpg").write_bytes(file.getvalue())
        (tmp_path / f"p{i}.pts").write_bytes(pts(points))
    faces, _ = read_folder(tmp_path)
    partial = replace(
        faces[0], points=np.where(np.arange(68)[:, None] < 3, np.nan, faces[0].points)
    )
    with pytest.raises(BadParameter, match="all 68 points"):
        training.train_classic([partial], tmp_path / "none", tmp_path / "checkpoints")
    faces.append(partial)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "train_confidence", interrupt)
        training.train_classic(faces, tmp_path / "first", tmp_path / "checkpoints")
    monkeypatch.setattr(training, "train_level", None)
    training.train_classic(faces, tmp_path / "model", tmp_path / "checkpoints")

    own = replace(
        classic,
        landmarker=ClassicLandmarker.load(tmp_path / "model"),
        aligners=build_aligners(ShapeModel.load(tmp_path / "model" / "shape.npz"), {}),
    )
    [wanted], [got] = classic.align(portrait).faces, own.align(portrait).faces
    assert point_errors(got.landmarks, wanted.landmarks).mean() < 4
