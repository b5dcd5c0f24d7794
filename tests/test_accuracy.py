"""The default model keeps its accuracy: each bound leaves the model card's figure a little room."""

import pytest
from accuracy import Bench

AT_LEAST = {
    "real_cover": {"recall": 64, "precision": 75, "inner_recall": 57, "turned_away": 59},
    "eyes": {"shut": 93, "open": 98},
    "mouths": {"right": 76},
    "wflw": {"found": 97},
    "occluded": {"recall": 92},
    "scenes": {"recall": 90, "dark": 75},
    "reliable": {"over_10": 60},
    "ar/neutral": {"right": 96},
    "ar/sunglasses": {"right": 99},
    "ar/scarf": {"right": 98},
    "masked": {"found": 98, "right": 94.5},
}
AT_MOST = {
    "real_cover": {"false_regions": 0.5, "ece": 0.015},
    "wflw": {"nme": 6.6, "failed": 14},
    "common": {"nme": 3.3},
    "occluded": {"nme": 4.54, "failed": 2},
    "scenes": {"false_per_100": 3.7},
    "poses": {"yaw_error": 4, "profiles": 4.5},
    "reliable": {"under_6": 2.2},
    "no_face": {"false_per_100": 0.7},
}


@pytest.fixture(scope="module")
def bench(model, shared_data):
    return Bench(model, shared_data / "test")


@pytest.mark.parametrize("name", AT_LEAST | AT_MOST)
def test_accuracy_has_not_slipped(bench, name):
    figures = bench.measure(name)
    assert not {k: figures[k] for k, v in AT_LEAST.get(name, {}).items() if not figures[k] >= v}
    assert not {k: figures[k] for k, v in AT_MOST.get(name, {}).items() if not figures[k] <= v}


def test_the_service_flags_a_real_hand_over_a_mouth(client, shared_data):
    photo = (shared_data / "test/wflw/wflw_1025.jpg").read_bytes()
    regions = client.post("/v1/align", content=photo).json()["faces"][0]["regions"]
    assert not regions["mouth"]["visible"]
    assert regions["nose"]["visible"]
