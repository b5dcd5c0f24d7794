"""The search finds a face whatever else the photo holds, with every neural model."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from searching import CASES, Collage, behind_another_head
from skimage import data as samples

import facealign
from facealign.detection.base import Detection, Vote
from facealign.detection.neural import NeuralDetector
from facealign.detection.scans import scan
from facealign.options import Options
from facealign.overlaps import distinct
from facealign.photos.encode import encode
from facealign.photos.photo import Photo
from facealign.search import search
from facealign.shape.frame import Box, FaceFrame


@pytest.fixture(scope="module")
def head(model, portrait):
    points = model.align(portrait).faces[0].landmarks
    return lambda: (portrait, points)


@pytest.fixture(scope="module")
def first_release():
    return facealign.load("default:1")


@pytest.fixture(scope="module")
def crowd(portrait):
    """200 heads, of which one is larger."""
    small, large = (
        cv2.resize(portrait[30:210, 145:305], size, interpolation=cv2.INTER_AREA)
        for size in ((80, 90), (160, 180))
    )
    pixels = np.tile(small, (10, 20, 1))
    return np.vstack([pixels, np.pad(large, ((0, 0), (720, 720), (0, 0)))])


AT_THE_LIMIT = "24 px behind large, VGA"


def test_most_faces_at_the_limit_are_found(model, head):
    """The model card gives the share: a lone head of this size is at the detector's limit."""
    (size, build), found = CASES[AT_THE_LIMIT], []
    for seed in range(20):
        build(collage := Collage(size, head, seed))
        found.append(all(collage.found(model)))
    assert np.mean(found) >= 0.8


@pytest.mark.parametrize("case", [case for case in CASES if case != AT_THE_LIMIT])
def test_a_face_is_found_beside_others_and_in_a_turned_photo(model, first_release, head, case):
    size, build = CASES[case]
    build(collage := Collage(size, head, seed=1))
    assert all(collage.found(model))
    if not case.startswith(("sideways", "lone")):
        assert all(collage.found(first_release))


def test_the_points_behind_another_head_are_not_visible(model, head):
    figures = behind_another_head(model, head, trials=4)
    assert figures["found"] == 100
    assert figures["hidden_flagged"] > 80


@pytest.mark.parametrize(
    ("size", "floor"), [((640, 480), 24), ((1920, 1080), 24), ((4000, 3000), 66.7)]
)
def test_the_answer_says_how_small_a_face_was_sought(client, head, size, floor):
    collage = Collage(size, head, seed=0)
    collage.paste(size[1] / 3, size[0] / 2, size[1] / 2)
    photo = encode(collage.pixels, "jpeg")

    def searched(**params):
        return client.post("/v1/align", content=photo, params=params).json()["min_face_size"]

    assert searched() == floor
    assert searched(min_face_size=20) == 20
    assert searched(min_face_size=300) == 300
    assert searched(box="1,1,50,50") is None


def test_every_face_of_a_crowd_is_found_once(model, crowd):
    answer = model.align(crowd)
    assert answer.faces_detected == len(answer.faces) == 201


def test_of_two_faces_on_the_same_eyes_the_surer_stays_however_little_of_it_shows(model, portrait):
    (face,) = model.align(portrait).faces
    masked = replace(face, visibility=face.visibility * (np.arange(68) < 48))
    points = 2 * face.keypoints[:2].mean(0) - face.landmarks
    upside_down = replace(
        face, landmarks=points, box=Box.around(points), pose=face.pose._replace(roll=180), score=0.8
    )
    beside = replace(upside_down, landmarks=points + 200, box=Box.around(points + 200))
    assert set(distinct([upside_down, masked, beside])) == {masked, beside}


@pytest.mark.parametrize("apart", [0, 0.5])
def test_a_reliable_fit_beats_a_toppled_one_with_a_higher_score(model, portrait, apart):
    (face,) = model.align(portrait).faces
    points = 2 * face.landmarks.mean(0) - face.landmarks - (0, apart * face.box.height)
    toppled = replace(
        face,
        landmarks=points,
        box=Box.around(points),
        pose=face.pose._replace(roll=180),
        fit=face.fit._replace(reliable=False),
    )
    upright = replace(face, score=0.9)
    assert distinct([toppled, upright]) == [upright]


def test_max_faces_counts_a_crowd_without_placing_it(model, crowd, monkeypatch):
    place, placed = type(model.landmarker).place, []

    def counting(self, photo, frames, *rest):
        placed.extend(frames)
        return place(self, photo, frames, *rest)

    monkeypatch.setattr(type(model.landmarker), "place", counting)
    answer = model.align(crowd, max_faces=1)
    assert answer.faces_detected == 201
    assert answer.faces[0].box.y > 900
    assert len(placed) < 67


def test_an_unsure_candidate_on_a_placed_face_gets_no_look(model, portrait):
    frame = FaceFrame.around(model.align(portrait).faces[0].landmarks)
    middle, detector, asked = complex(frame.x, frame.y), model.detectors["neural"], []
    votes = [Vote(0.99, middle, frame.size), Vote(0.5, middle + 10, frame.size / 5)]
    echoing = SimpleNamespace(
        name="neural",
        settings=detector.settings,
        scan=lambda *_: votes,
        verify=lambda _, found: found,
        largest_in=max,
    )

    def confirm(photo, found, least_score):
        asked.extend(each.score for each in found)
        return model.faces_at(photo, found, least_score, "ransac")

    search(Photo.open(portrait), echoing, confirm, Options(min_face_size=12))
    assert asked == [0.99]


@pytest.mark.parametrize(
    ("score", "size", "hint_at", "kept"),
    [(0.2, 12, 500, False), (0.2, 12, 210, True), (0.6, 12, 500, True), (0.2, 20, 500, True)],
)
def test_a_coarser_scans_small_and_unlikely_vote_needs_a_hint_of_the_finer_scan(
    model, score, size, hint_at, kept
):
    settings = model.detectors["neural"].settings
    by_side = {800: [Vote(0.05, hint_at + 200j, 45)], 200: [Vote(score, 50 + 50j, size)]}
    detector = SimpleNamespace(
        name="neural",
        settings=settings,
        scan=lambda pixels, least: [v for v in by_side[len(pixels)] if v.score >= least],
        largest_in=lambda *_: settings.largest,
    )
    photo = Photo.open(np.zeros((800, 800, 3), np.uint8))
    found = scan(photo, detector, 1, settings.candidate_score)
    assert [each.frame.size for each in found] == pytest.approx([4 * size] * kept)


def test_gravel_is_not_taken_for_a_crowd(model):
    detector, gravel = model.detectors["neural"], Photo.open(samples.gravel())
    assert len(scan(gravel, detector, 1, detector.settings.candidate_score)) < 100
    assert not model.align(gravel).faces


@pytest.mark.parametrize("quarters", range(4))
def test_the_verifier_frames_a_face_better_and_doubts_a_lookalike(model, portrait, quarters):
    pixels, detector = np.rot90(portrait, quarters), model.detectors["neural"]
    true = FaceFrame.around(model.align(pixels).faces[0].landmarks)
    off = FaceFrame(true.x + 10, true.y - 8, true.size * 1.25, true.roll + 0.4)

    def errors(frame):
        """Of its place, size and roll, as shares of those of `off`."""
        apart = math.hypot(frame.x - true.x, frame.y - true.y) / math.hypot(10, 8)
        turned = math.remainder(frame.roll - true.roll, math.tau)
        return [apart, math.log(frame.size / true.size, 1.25), turned / 0.4]

    found = [Detection(frame, 0.3, "neural") for frame in (off, FaceFrame(256, 256, 50))]
    face, suit = detector.verify(Photo.open(pixels), found)
    assert suit.score < 0.3 < face.score
    assert errors(face.frame) == pytest.approx([0] * 3, abs=0.6)


@pytest.mark.parametrize("in_score", [True, False])
def test_the_verifier_has_one_share_of_the_score_and_another_of_the_evidence(
    model, portrait, in_score
):
    bundled = model.detectors["neural"]
    shares = {"verifier_share": float(in_score), "evidence_share": float(not in_score)}
    detector = replace(bundled, settings=replace(bundled.settings, **shares))
    undecided = Detection(FaceFrame.around(model.align(portrait).faces[0].landmarks), 0.5, "neural")
    (face,) = detector.verify(Photo.open(portrait), [undecided])
    if in_score:
        assert (face.score > 0.9, face.evidence) == (True, 0)
    else:
        assert (face.score, face.evidence > 2) == (0.5, True)


def test_a_small_photo_with_no_face_is_scanned_once(model):
    answer = model.align(encode(cv2.resize(samples.coffee(), (640, 480)), "jpeg"))
    assert (answer.faces, answer.min_face_size) == ((), 24)


def test_min_score_keeps_only_faces_that_reach_it(model, portrait):
    both = np.hstack([portrait, cv2.GaussianBlur(portrait, (0, 0), 6)])
    sharp, soft = sorted(model.align(both).faces, key=lambda face: face.box.x)
    (kept,) = model.align(both, min_score=(sharp.score + soft.score) / 2).faces
    assert kept.box == sharp.box


def test_a_format_1_detector_in_a_store_is_searched_by_the_same_rule(portrait):
    old = facealign.load("tiny-neural", store=Path(__file__).parent / "fixtures/store_v1")
    assert old.align(cv2.resize(portrait, (960, 960))).min_face_size == 24


def test_opencv_keeps_to_one_thread_in_a_search_and_gets_its_setting_back(
    model, portrait, monkeypatch
):
    hosts, scan, during = cv2.getNumThreads(), NeuralDetector.scan, set()

    def failing(self, *arguments):
        during.add(cv2.getNumThreads())
        scan(self, *arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(NeuralDetector, "scan", failing)
    with pytest.raises(KeyboardInterrupt):
        model.align(portrait)
    assert (during, cv2.getNumThreads()) == ({1}, hosts)


@pytest.mark.parametrize("sizes", [[900], []], ids=["portrait", "no face"])
def test_a_large_jpeg_with_no_small_face_is_decoded_once(model, head, sizes):
    collage = Collage((4000, 3000), head, seed=0)
    for size in sizes:
        collage.paste(size, 2000, 1500)
    photo = Photo.open(encode(collage.pixels, "jpeg"))
    assert model.align(photo).faces_detected == len(sizes)
    assert photo.decoded_scale == 1 / 4
