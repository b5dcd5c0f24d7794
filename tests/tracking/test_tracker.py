"""`model.tracker()`, on the clips of benchmarks/tracking.py, made of public-domain portraits."""

import cv2
import numpy as np
import pytest
import tracking as clips

import facealign
from facealign.errors import BadParameter, NotAPhoto
from facealign.interruption import supervised
from facealign.shape.frame import Box


@pytest.fixture(scope="module")
def heads(model, portrait, second_portrait):
    photos = portrait, second_portrait
    return [clips.Head(photo, model.align(photo).faces[0].landmarks) for photo in photos]


def follow(tracker, script, hide=None):
    return [tracker.update(frame) for frame, _ in clips.film(script, hide)]


def ids(results):
    return [[face.id for face in result.faces] for result in results]


@pytest.mark.parametrize("name", ["default", "default:1", "classic"])
def test_every_model_follows_a_moving_face_under_one_id(name, heads):
    tracker = facealign.load(name).tracker()
    for i, (frame, (truth,)) in enumerate(
        clips.film([(heads[0], 150 + 9 * i, 140)] for i in range(10))
    ):
        result = tracker.update(frame)
        assert (result.frame, result.faces_detected, ids([result])) == (i, 1, [[0]])
        assert np.linalg.norm(result.faces[0].landmarks - truth, axis=1).mean() < 0.06 * clips.WIDTH


def test_the_first_frame_is_aligned_as_a_photo_and_few_others_are_searched(model, portrait):
    tracker = model.tracker()
    results = [tracker.update(portrait) for _ in range(10)]
    expected = model.align(portrait).to_dict()
    expected["faces"][0]["id"] = expected["frame"] = 0
    assert results[0].to_dict() == expected
    assert [result.frame for result in results if result.min_face_size] == [0, 6]


def test_a_still_face_is_steadier_than_when_each_frame_is_aligned(model, heads):
    assert clips.jitter(model, heads) <= 0.5


def test_a_moving_face_does_not_lag(model, heads):
    # The true points are the model's own here, so `align` has an advantage; go by the distance.
    script = [[(heads[0], 300 - abs(i - 8) * 9, 140)] for i in range(16)]
    rows = clips.both_ways(model, script)
    assert len(rows) == len(script)
    for tracked, _, truth in rows:
        assert np.linalg.norm((tracked.landmarks - truth).mean(0)) < 0.015 * clips.WIDTH


def test_a_blink_of_three_frames_shows(model, heads):
    assert clips.blink_depth(model, heads[:1]) > 0.8


def test_the_regions_of_a_half_covered_face_do_not_flicker(model, heads):
    assert clips.still_flips(model, heads)[0] <= 1


def test_cover_shows_within_two_frames(model, heads):
    tracker, script = model.tracker(), [[(heads[0], 240, 140)]] * 2
    assert follow(tracker, script * 2)[-1].faces[0].regions["mouth"] > 0.5
    (face,) = follow(tracker, script, Box(200, 142, 80, 50))[-1].faces
    assert face.regions["mouth"] < 0.5 < face.regions["left_eye"]
    assert not (face.inlier_mask & ~face.visible).any()


@pytest.mark.parametrize("drop", [1.1, 0])
def test_two_people_who_cross_keep_their_ids(model, heads, drop):
    assert clips.keeps_ids(model, clips.crossing(*heads, drop))


def test_a_face_that_enters_is_found_within_ten_frames(model, heads):
    assert clips.frames_to_find(model, *heads, 1) <= 10


@pytest.mark.parametrize(("gone", "next_id"), [(5, 0), (35, 1)])
def test_a_face_that_is_gone_is_not_reported_and_its_id_waits_a_while(model, heads, gone, next_id):
    there = [[(heads[0], 240, 140)]]
    results = follow(model.tracker(), there * 2 + [[]] * gone + there)
    assert ids(results) == [[0]] * 2 + [[]] * gone + [[next_id]]


def test_a_face_that_barely_passes_must_do_so_five_times_in_a_row(model, portrait):
    least = 2 * model.align(portrait).faces[0].score - 1  # About half of its odds.
    frames = [portrait * 0, *[portrait] * 4] * 2 + [portrait]
    assert ids(map(model.tracker(min_score=least).update, frames)) == [[]] * 10 + [[0]]
    assert model.tracker(min_score=least).update(portrait).faces


def test_a_face_elsewhere_gets_a_new_id(model, heads):
    assert ids(follow(model.tracker(), [[(heads[0], 100, 140)], [(heads[1], 380, 140)]])) == [
        [0],
        [1],
    ]


def test_max_faces_stays_with_one_of_two_equal_faces_and_counts_both(model, heads):
    script = [[(heads[0], 120, 140), (heads[0], 340, 140)]] * 26
    results = follow(model.tracker(max_faces=1), script)
    assert ids(results) == [[0]] * 26
    assert {result.faces_detected for result in results} == {2}


def test_a_track_goes_on_when_the_frames_change_size(model, portrait):
    tracker = model.tracker()
    (whole,) = tracker.update(portrait).faces
    (half,) = tracker.update(cv2.resize(portrait, None, fx=0.5, fy=0.5)).faces
    assert half.id == whole.id
    assert np.abs(2 * half.landmarks - whole.landmarks).mean() < 3


def test_a_frame_that_fails_or_is_interrupted_changes_nothing(model, heads):
    frames = [frame for frame, _ in clips.film([(heads[0], 200 + 5 * i, 140)] for i in range(3))]
    plain, troubled = model.tracker(), model.tracker()
    for frame in frames:
        with pytest.raises(NotAPhoto):
            troubled.update(b"hello")
        with pytest.raises(ZeroDivisionError), supervised(lambda: 1 / 0):
            troubled.update(frame)
        assert troubled.update(frame) == plain.update(frame)


def test_a_result_can_be_drawn_and_bgr_is_taken(model, portrait):
    result = model.tracker().update(portrait[..., ::-1].copy(), bgr=True)
    assert result == model.tracker().update(portrait)
    assert result.draw().size == (512, 512)
    assert repr(result.faces[0]).startswith("<Face 0, ")
    with pytest.raises(BadParameter, match="max_faces"):
        model.tracker(max_faces=0)
