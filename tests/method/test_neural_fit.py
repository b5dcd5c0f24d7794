"""RANSAC on the landmark network's own responses, and on real faces' labels."""

from dataclasses import replace

import numpy as np
import pytest

import facealign
from facealign.datasets.labels import read_folder
from facealign.detection.base import Detection
from facealign.evaluation.metrics import eye_distance, point_errors
from facealign.fitting.base import Responses
from facealign.fitting.settings import build_aligners
from facealign.photos.photo import Photo
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.pdm import ShapeModel
from facealign.shape.plane import as_points, as_xy
from facealign.store.catalogue import Catalogue


@pytest.fixture(scope="module")
def seen(model, portrait):
    [face] = model.align(portrait).faces
    [prediction] = model.landmarker.predict(
        Photo.open(portrait), [FaceFrame.around(face.landmarks)]
    )
    return prediction


@pytest.fixture(scope="module", params=["default", "default:1"])
def ransac(request):
    return facealign.load(request.param).aligners["ransac"]


def fitted(ransac, seen, moves=0, sureness=1, covered=None):
    covariances = seen.covariances.scaled(1 / np.square(sureness))
    points = seen.points + moves * eye_distance(as_xy(seen.points))
    covered = np.zeros(68) if covered is None else covered
    return ransac.fit(Responses.of_points(points, covariances, covered))


def test_a_clear_face_takes_one_hypothesis_and_keeps_every_point(ransac, seen):
    fit = fitted(ransac, seen)
    assert fit.iterations == 1
    assert fit.inliers.all()
    assert point_errors(fit.shape, as_xy(seen.points)).mean() < 1.5


@pytest.mark.parametrize("sureness", [1, 10])
def test_40_percent_planted_outliers_are_rejected_however_sure_they_claim_to_be(
    ransac, seen, sureness
):
    for seed in range(50):
        random = np.random.default_rng(seed)
        thrown = random.permutation(68) < 27
        moves = thrown * random.uniform(0.4, 1.5, 68) * np.exp(2j * np.pi * random.random(68))
        fit = fitted(ransac, seen, moves, np.where(thrown, sureness, 1))
        assert (fit.inliers == ~thrown).all()
        assert point_errors(fit.shape, fitted(ransac, seen).shape).mean() < 1.5


def test_any_one_wrong_point_that_is_called_visible_is_no_inlier(ransac, seen):
    clean = fitted(ransac, seen)
    for wrong in np.eye(68, dtype=bool):
        fit = fitted(ransac, seen, wrong * (0.2 + 0.2j))
        assert (fit.inliers == ~wrong).all()
        assert point_errors(fit.shape, clean.shape)[wrong] < 8


def test_a_visible_point_keeps_detail_that_no_mode_draws_and_a_covered_one_does_not(model, seen):
    ransac, dented = model.aligners["ransac"], np.arange(68) == scheme.CHIN

    def followed(covered):
        before, after = (
            fitted(ransac, seen, dented * depth, covered=dented * covered) for depth in (0, 0.03j)
        )
        return point_errors(after.shape, before.shape)[scheme.CHIN] / 3

    assert followed(0.0) > 0.75
    assert followed(1.0) < 0.5


def test_a_point_that_is_barely_called_visible_is_no_inlier(ransac, seen):
    covered = np.zeros(68)
    covered[scheme.CHIN], covered[scheme.NOSE_TIP] = 0.4, 0.1
    assert np.flatnonzero(~fitted(ransac, seen, covered=covered).inliers).tolist() == [scheme.CHIN]


@pytest.fixture(scope="module")
def labels(shared_data):
    folders = "faces", "shut_eyes", "open_mouths", "profiles"
    return {f: [face.points for face in read_folder(shared_data / "train" / f)[0]] for f in folders}


@pytest.mark.parametrize("folder", ["shut_eyes", "open_mouths", "profiles"])
def test_unusual_true_faces_are_neither_rejected_nor_smoothed_away(seen, labels, folder):
    learnt = ShapeModel.train(np.vstack([shapes[100:] for shapes in labels.values()]))
    shipped = Catalogue().resolve("default").manifest.aligners
    ransac, shapes = build_aligners(learnt, shipped, "neural")["ransac"], labels[folder][:100]
    own = FaceFrame.around(as_xy(seen.points)).size
    fits = [
        ransac.fit(
            Responses.of_points(
                as_points(points),
                seen.covariances.mapped(FaceFrame.around(points).size / own),
                np.zeros(68),
            )
        )
        for points in shapes
    ]
    assert np.mean([fit.inliers for fit in fits]) > 0.98
    if folder != "profiles":
        upper, lower = ([37, 38, 43, 44], [41, 40, 47, 46]) if "eyes" in folder else ([62], [66])
        true, fit = (
            np.array(
                [np.linalg.norm(s[upper] - s[lower], axis=1).mean() / eye_distance(s) for s in each]
            )
            for each in (shapes, [fit.shape for fit in fits])
        )
        assert np.percentile(np.abs(fit - true), 90) < (0.03 if "eyes" in folder else 0.06)


def test_a_look_in_the_mirror_gives_the_same_face(model, portrait, seen):
    [mirrored] = model.landmarker.predict(Photo.open(portrait), [seen.frame], mirrored=True)
    assert point_errors(as_xy(mirrored.points), as_xy(seen.points)).mean() < 2.5
    assert mirrored.yaw == pytest.approx(seen.yaw, abs=4)
    assert mirrored.spread == pytest.approx(seen.spread, rel=0.2)
    assert np.vdot(mirrored.covariances.skew, seen.covariances.skew).real > 0


def test_two_looks_follow_the_surer_and_are_less_sure_where_they_differ(seen):
    same = seen.merged(seen, 1)
    assert same.points == pytest.approx(seen.points)
    assert same.deviations == pytest.approx(seen.deviations)
    vague = seen._replace(points=seen.points + 17, covariances=seen.covariances.scaled(4))
    merged = seen.merged(vague, 1)
    assert merged.points == pytest.approx(seen.points + 1)
    assert (merged.deviations > seen.deviations).all()


def test_a_fourth_look_counts_for_a_quarter(seen):
    other = seen._replace(points=seen.points + 8, hidden=seen.hidden + 4, yaw=seen.yaw - 12)
    merged = seen.merged(other, 3)
    assert merged.points == pytest.approx(seen.points + 2)
    assert merged.hidden == pytest.approx(seen.hidden + 1, abs=1e-4)
    assert merged.yaw == pytest.approx(seen.yaw - 3)


@pytest.mark.parametrize(
    ("hidden", "looks"),
    [((), 1), ([scheme.REGIONS["mouth"]], 2), ([scheme.REGIONS["mouth"], scheme.EYES], 4)],
)
def test_the_less_of_a_face_shows_the_more_looks_it_gets(model, portrait, seen, hidden, looks):
    pixels, crops = Photo.open(portrait).view(1).pixels.copy(), []
    for region in hidden:
        points, reach = as_xy(seen.points[region]), 0.25 * seen.frame.size
        (left, top), (right, bottom) = np.int_([points.min(0) - reach, points.max(0) + reach])
        pixels[top:bottom, left:right] = 60, 90, 160

    def network(batch):
        crops.extend(batch)
        return model.landmarker.network(batch)

    landmarker = replace(model.landmarker, network=network)
    landmarker.settle(Photo.open(pixels), [Detection(seen.frame, 1, "neural")], 0)
    assert len(crops) == looks
