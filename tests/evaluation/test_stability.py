"""The paper's stability test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_samples import files, form, pts, zipped

from facealign.api.evaluation_schemas import Stability
from facealign.cli import main
from facealign.evaluation import metrics, partitions
from facealign.evaluation.runner import Runner
from facealign.evaluation.stability import Subject, measure_stability
from facealign.photos.encode import encode
from facealign.shape import scheme


@pytest.fixture(scope="module")
def landmarks(model, portrait):
    return model.align(portrait).faces[0].landmarks


def stability(client, contents, **params):
    params = {"boxes": "clean", "trials": 2} | params
    return client.post("/v1/evaluate/stability", files=form(contents), params=params).json()


def test_fourteen_partitions_share_the_points_and_each_holds_its_own(landmarks):
    large = landmarks * 4
    partition = partitions.partition_points(large)
    assert sorted(np.bincount(partition)) == [4] * 4 + [5] * 8 + [6] * 2
    regions = partitions.partition_pixels(large, partition, 1400, 1000)
    xs, ys = np.rint(large).astype(int).T
    assert (regions[ys, xs] == partition).all()
    assert regions[0, 0] == partitions.COUNT


@given(st.integers(0, 10_000))
def test_seven_partitions_never_hide_more_than_half_the_points(landmarks, seed):
    partition = partitions.partition_points(landmarks)
    order = partitions.draw_order(partition, np.random.default_rng(seed))
    assert len(set(order)) == 7
    assert np.isin(partition, order).sum() <= scheme.COUNT / 2


def test_the_error_is_of_the_blacked_out_face_against_the_clean_result(model, portrait_jpeg):
    subject = Subject("a.jpg", files({"a.jpg": portrait_jpeg})[0])
    report = measure_stability(Runner(model), [subject], boxes="clean", trials=1)
    levels = report.to_dict()["levels"]
    assert [example.partitions for example in report.examples] == [1, 3, 5, 7]
    for count, pixels, truth, face in report.examples:
        xs, ys = np.rint(truth).astype(int).T
        black = (pixels[ys, xs] == 0).all(1).sum()
        assert black == pytest.approx(levels[count]["hidden_points"], abs=2)
        error = metrics.edge_errors(face.landmarks, truth).mean()
        assert levels[count]["mean"] == pytest.approx(error, abs=1e-3)


def test_a_seed_gives_one_report_and_needs_no_labels(client, portrait_jpeg):
    contents = {"a.jpg": portrait_jpeg, "wall.png": encode(np.zeros((64, 64, 3), np.uint8), "png")}
    report = stability(client, contents)
    assert Stability.model_validate(report).model_dump() == report
    assert [level["partitions"] for level in report["levels"]] == list(range(8))
    assert report["levels"][0]["max"] == 0
    assert all(0 < at["min"] <= at["mean"] <= at["max"] for at in report["levels"][1:])
    assert [skip["name"] for skip in report["skipped"]] == ["wall.png"]
    assert stability(client, {"set.zip": zipped(contents)}) == report
    assert stability(client, contents, seed=1)["levels"] != report["levels"]


def test_a_labels_box_chooses_the_face(client, portrait_jpeg, landmarks):
    contents = {"a.jpg": portrait_jpeg, "a_1.pts": pts(landmarks)}
    report = stability(client, contents, boxes="labels", trials=1)
    assert [item["name"] for item in report["items"]] == ["a_1.pts"]
    assert all(level["found"] == 100 for level in report["levels"])


def test_each_given_box_is_a_face_to_test(client, portrait_jpeg):
    boxes = ["175,80,100,100", "170,75,110,110", "900,900,50,50"]
    report = stability(client, {"a.jpg": portrait_jpeg}, box=boxes, trials=1)
    assert (report["count"], report["detector"]) == (2, "provided")
    assert "outside the photo" in report["skipped"][0]["reason"]


def test_the_page_plots_the_test_with_detection_in_every_pass(portrait_jpeg, tmp_path):
    photo, page, sheet = (tmp_path / name for name in ("a.jpg", "report.html", "report.csv"))
    photo.write_bytes(portrait_jpeg)
    outputs = ["--html", str(page), "--csv", str(sheet)]
    assert main(["evaluate", str(photo), "--stability", "--trials", "1", *outputs]) == 0
    html = page.read_text("utf-8")
    assert (html.count('class="chart"'), html.count("<image ")) == (1, 4)
    assert len(sheet.read_text().splitlines()) == 1 + 8
