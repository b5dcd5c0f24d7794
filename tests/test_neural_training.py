"""Training a neural model: from nothing, on from another, and with a teacher."""

import cmath
import copy
import io
import json
import shutil
from collections import namedtuple
from contextlib import redirect_stderr
from dataclasses import replace
from itertools import count, islice
from random import Random
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example as also
from hypothesis import given, settings
from hypothesis import strategies as st
from label_samples import pts
from PIL import Image

import facealign
from facealign.cli import main
from facealign.datasets.labels import read_folder
from facealign.detection.base import Vote
from facealign.evaluation.metrics import point_errors
from facealign.photos.photo import Photo
from facealign.shape import scheme
from facealign.shape.frame import FaceFrame
from facealign.shape.plane import as_points, as_xy
from facealign.store.catalogue import Catalogue
from facealign.training.neural import batches, going_on, labelling, lookalikes, loop, recipe
from facealign.training.neural.calibration import fit_points, with_visibility_of
from facealign.training.neural.conventions import Convention, comparable, under_moustache
from facealign.training.neural.covering import covered_copies
from facealign.training.neural.device import predict
from facealign.training.neural.examples import Example
from facealign.training.neural.landmark_task import LandmarkTask
from facealign.training.neural.networks import LandmarkNetwork
from facealign.training.neural.occlusion import Occluder
from facealign.training.neural.optimiser import Optimiser
from facealign.training.neural.render import Renderer, pool_of
from facealign.training.neural.rounding import rounded
from facealign.training.neural.shapes import Completer
from facealign.training.neural.sprites import draw_sprites
from facealign.training.neural.teacher import Teacher
from facealign.training.neural.verifier_task import VerifierTask
from facealign.training.neural.warp import Warp
from facealign.training.neural.weights import LANDMARK_WEIGHTS, load_weights
from facealign.training.neural.window import Window
from facealign.training.split import held_out

HEAD = as_points(scheme.HEAD[:, :2])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model, portrait, second_portrait):
    """The two portraits, model-labelled. The second lacks some points."""
    folder = tmp_path_factory.mktemp("faces")
    for i, pixels in enumerate([portrait, second_portrait]):
        Image.fromarray(pixels).save(folder / f"face{i}.png")
        points = model.align(pixels).faces[0].landmarks.copy()
        points[: 3 * i] = -2  # Written as "-1 -1".
        (folder / f"face{i}.pts").write_bytes(pts(points))
    return folder


@pytest.fixture(scope="module")
def example(folder, portrait):
    points = read_folder(folder)[0][0].points
    return Example(Photo.open(portrait), FaceFrame(0, 0, 1)).with_points(points)


def renderer_of(face):
    wall = [Example(face.photo, FaceFrame(400, 60, 60))]
    return Renderer([face], wall, wall, Occluder(draw_sprites(0, 2), []))


def network_in(version):
    network = LandmarkNetwork().eval()
    load_weights(network, version / LANDMARK_WEIGHTS)
    return network


def bundled_network():
    return network_in(Catalogue().resolve("default").folder)


def train(store, *arguments, minutes=0.03):
    flags = ["--store", store, "--landmarks-minutes", minutes]
    return main(["train", *map(str, [*arguments, *flags])])


def manifests(store):
    return [json.loads(p.read_bytes()) for p in sorted(store.glob("custom/*/manifest.json"))]


def test_photos_and_labels_alone_give_a_model_and_a_second_run_resumes(folder, tmp_path, portrait):
    store, flags = tmp_path / "store", ["--checkpoints", tmp_path, "--detector-minutes", 0.02]
    for _ in range(2):
        assert train(store, folder, "--licence", "Ours", *flags) == 0
    first, second = manifests(store)
    assert first["licence"] == "Ours"
    assert all(first["training"]["settings"]["steps"].values())
    assert first["quality"]["training_faces"]["count"] == 2
    # The second run found its time already spent, and so wrote the same networks.
    assert second["files"] == first["files"]
    (face,) = facealign.load("custom", store=store).align(portrait, boxes=[(170, 80, 99, 99)]).faces
    assert np.isfinite(face.landmarks).all()


@pytest.fixture(scope="module")
def trained_on(folder, flagged, dino, tmp_path_factory):
    """The store and the messages of a run that goes on from `default`, with a poor teacher."""
    store = tmp_path_factory.mktemp("store")
    teacher = "--teacher", dino, "--teacher-minutes", 0.002
    flags = ["--from", "default", "--licence", "Ours", *teacher]
    with pytest.MonkeyPatch.context() as patch, redirect_stderr(io.StringIO()) as messages:
        # Every machine takes the same steps.
        patch.setattr(loop, "time", SimpleNamespace(monotonic=count(0, 0.1).__next__))
        assert train(store, folder, f"{flagged}=2.5", *flags) == 0
    return SimpleNamespace(store=store, messages=messages.getvalue())


def test_training_on_from_a_model_keeps_its_skill_detector_and_licence(
    trained_on, flagged, model, portrait
):
    store = trained_on.store
    (made,), start = manifests(store), Catalogue().resolve("default").manifest
    assert made["licence"].startswith(start.licence)
    assert made["licence"].endswith("Ours")
    for name in ("detector.onnx", "verifier.onnx"):
        assert made["files"][name] == start.files[name]
    assert made["training"]["settings"]["folders"][flagged.name] == 2.5
    assert made["training"]["settings"]["steps"]["landmarks"] > 15
    # A mirrored, darker photo is not one that it was given.
    photo = portrait[:, ::-1] // 2
    (before,), (after,) = (
        m.align(photo).faces for m in (model, facealign.load("custom", store=store))
    )
    assert point_errors(after.landmarks, before.landmarks).mean() < 1.5
    assert after.sigma.mean() < 1.05 * before.sigma.mean()
    network = network_in(store / "custom" / "1")
    variances = (each.to_8[0][1].running_var for each in (network, bundled_network()))
    assert torch.equal(*variances)


def test_training_that_gains_nothing_gives_back_the_start_and_says_so(
    folder, tmp_path, capsys, model, portrait
):
    assert train(tmp_path, folder, "--from", "default", minutes=1e-6) == 0
    assert "the landmark network of default:2 is kept" in capsys.readouterr().err
    assert manifests(tmp_path)[0]["files"] == Catalogue().resolve("default").manifest.files
    (before,), (after,) = (
        m.align(portrait).faces for m in (model, facealign.load("custom", store=tmp_path))
    )
    assert after.to_dict() == before.to_dict()


def test_going_on_at_a_rate_of_nothing_changes_nothing(example, tmp_path):
    network, task = bundled_network(), LandmarkTask(renderer_of(example), pool_of([]), 2, 1)
    assert loop.fit(network, task, loop.Schedule(1e-6, 0, keeps_norms=True), tmp_path / "a.pt")
    torch.testing.assert_close(network.state_dict(), bundled_network().state_dict())


@pytest.mark.parametrize(("grown", "left"), [(0.2, 0), (-0.2, -0.2)])
def test_deviations_that_grew_are_taken_back_and_those_that_shrank_stay(example, grown, left):
    start, network = bundled_network(), bundled_network()
    task = LandmarkTask(renderer_of(example), pool_of([]), 4, 1)
    samples, unseen = (task.batch(Random(seed)).crops for seed in (0, 1))
    network.head.narrow(torch.full((68, 2), -grown))
    going_on.keep_as_sure(start, network, [samples.numpy()])
    before, after = (predict(each, unseen) for each in (start, network))
    growth = (after.factors - before.factors).mean((0, 1)).tolist()
    assert growth == pytest.approx([left, left, 0], abs=0.01)
    assert torch.equal(after.points, before.points)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--scenes", "nowhere"], "not a folder"),
        (["nowhere=-1"], "weight above 0"),
        (["--kind", "classic", "--scenes", "."], "alone"),
        (["--from", "default:1"], "default:1 keeps no trainable weights"),
        (["--from", "classic"], "keeps no trainable weights"),
        (["--detector-minutes", "0"], "--from"),
        (["--teacher"], ".occ flags"),
    ],
)
def test_a_mistake_is_refused_before_training(folder, tmp_path, capsys, flags, cause):
    assert train(tmp_path, folder, *flags, minutes=60) == 1
    assert cause in capsys.readouterr().err


def test_a_network_that_grew_slow_to_flag_is_scaled_back_to_its_start(model, example):
    start = model.landmarker

    def drifted(crops):
        peaks, roots, hidden, *rest = start.network(crops)
        return peaks, roots, hidden / 2 - 1, *rest

    settings = with_visibility_of(start, replace(start, network=drifted), [example] * 3)
    assert settings.slope == pytest.approx(2 * start.settings.slope, abs=0.01)
    assert settings.shift == pytest.approx(start.settings.shift + settings.slope, abs=0.01)


def test_a_face_counts_by_its_weight_in_the_limit_of_a_reliable_fit(model, example, portrait):
    blurred = replace(example, photo=Photo.open(cv2.GaussianBlur(portrait, (0, 0), 5)))

    def limit(share):
        faces = [example, replace(blurred, share=share)] * 3
        return fit_points(model.landmarker, faces, []).most_nme

    assert limit(0.001) < limit(1000)


def test_the_verifiers_lessons_are_what_the_bundled_one_answers(model, example):
    batch = VerifierTask(renderer_of(example), pool_of([]), 96).batch(Random(0))
    (seen,), truth = model.detectors["neural"].verifier(batch.crops.numpy()), batch.truth.numpy()
    faces = truth[:, 0] == 1
    assert np.mean((seen[:, 0] > 0) == faces) > 0.85
    errors = np.median(abs(seen - truth)[faces, 1:4].sum(1))
    assert errors < 0.7 * np.median(abs(truth[faces, 1:4]).sum(1))


def test_an_unlabelled_face_beside_a_labelled_one_is_no_lookalike(model, example, tmp_path):
    twins = replace(example, photo=Photo.open(np.tile(example.photo.view(1).pixels, (2, 2, 1))))
    face, suit = complex(example.frame.x, example.frame.y), 200 + 380j

    def scan(pixels, least_score):
        places = (face, face + 512, suit) if len(pixels) == 1024 else ()
        return [Vote(0.3, place, example.frame.size) for place in places]

    detector = model.detectors["neural"]
    fooled = SimpleNamespace(
        name="neural", settings=detector.settings, scan=scan, largest_in=lambda *_: 1024
    )
    (found,) = lookalikes.beside_faces(fooled, model.landmarker, [twins], tmp_path / "kept.npz")
    assert complex(found.frame.x, found.frame.y) == pytest.approx(suit, abs=1)


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    """The folder of a tiny DINOv2 with random weights."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("dino")
    small = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2)
    Dinov2Model(small).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("teacher", "share_left"), [(False, 0.5), (True, 0.7)])
def test_a_short_run_lowers_the_error(example, dino, teacher, share_left):
    torch.manual_seed(0)
    task = LandmarkTask(renderer_of(example), pool_of([]), 6, 1)
    network = Teacher(str(dino)) if teacher else LandmarkNetwork()
    network.to(memory_format=torch.channels_last)
    unseen, optimiser = replace(task, count=16).batch(Random(1)), Optimiser(network)

    def error():
        with torch.no_grad():
            points = predict(network, unseen.crops).points[:16]
        return (points - unseen.points).norm(dim=2).mean().item()

    before = error()
    optimiser.rate.fill_(3e-3)
    for _ in islice(loop.learning(network, task, optimiser, batches.batches(task.batch, 0)), 40):
        pass
    assert error() < share_left * before


@pytest.mark.parametrize(("gap", "ratio"), [(0.02, 1), (0.25, 4)])
def test_only_a_wide_mouth_costs_more_too_narrow_than_too_wide(example, gap, ratio):
    task = LandmarkTask(renderer_of(example), pool_of([]), 1, 1)
    batch = task.batch(Random(0))._replace(half=torch.tensor([[1.0, 0]]))
    upper, lower = scheme.LIP_GAPS.T
    batch.points[0, lower, 1] = batch.points[0, upper, 1] + gap

    def cost(wider):
        points = batch.points.clone()
        points[0, lower, 1] += wider
        losses = task.losses(lambda crops: LandmarkNetwork()(crops)._replace(points=points), batch)
        return losses["gaps"].item()

    assert cost(-0.01) == pytest.approx(ratio * cost(0.01), rel=0.01)


def test_an_interrupted_fit_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    class Task:
        calls = 0

        def batch(self, random):
            return None

        def losses(self, network, batch):
            self.calls += 1
            if self.calls == 30:
                raise KeyboardInterrupt
            return {"size": network.weight.square().sum()}

    task, schedule = Task(), loop.Schedule(100, 0.1)
    monkeypatch.setattr(loop.time, "monotonic", lambda: float(task.calls * 2))
    with pytest.raises(KeyboardInterrupt):
        loop.fit(torch.nn.Linear(1, 1), task, schedule, tmp_path / "line.pt")
    network = torch.nn.Linear(1, 1)
    assert loop.fit(network, task, schedule, tmp_path / "line.pt") == 50
    assert task.calls == 30 + 50 - 16  # Sixteen steps were saved.
    assert abs(network.weight.item()) < 0.1


def test_labels_follow_the_pixels_through_every_augmentation(example):
    dots = np.zeros((512, 512, 3), np.uint8)
    for point in (example.photo_points * 16).round().astype(int).tolist():
        cv2.circle(dots, tuple(point), 24, (255,) * 3, -1, shift=4)
    face = replace(example, photo=Photo.open(dots))
    renderer, random, lit, hidden = renderer_of(face), Random(0), [], []
    for _ in range(60):
        staging = renderer.stage(random, face, bend=random.random() < 0.7, cover=1, cut=0)
        window = Window(0.03j, cmath.rect(1.7 / 192, random.uniform(-3, 3)), 192, 192)
        places = window.pixels_of(staging.points).round()
        lit += list(staging.draw(window)[places.imag.astype(int), places.real.astype(int), 0] > 60)
        hidden += list(staging.hidden() == 1)
    lit, hidden = np.array(lit), np.array(hidden)
    assert 0.05 < hidden.mean() < 0.5
    assert lit[~hidden].mean() > 0.97
    assert lit[hidden].mean() < 0.8


@settings(max_examples=50)
@given(st.integers(), st.floats(0, 0.3))
@also(40234582, 0.0)  # So steep a warp that its inverse converges slowly.
def test_a_warp_and_its_inverse_agree(seed, lip_gap):
    points = HEAD + 1j * lip_gap * (HEAD.imag > HEAD[scheme.LIP_GAPS[1, 0]].imag + 0.02)
    warp = Warp(Random(seed), points, turn=True)
    assert abs(warp.source(warp.bend(points)) - points).max() < 0.002


def test_missing_points_are_guessed_from_the_known_ones(example):
    complete, points = Completer([example.photo_points]), example.photo_points * 3 + 40
    partial = points.copy()
    partial[scheme.REGIONS["left_eye"]] = np.nan
    assert point_errors(complete(partial), points).max() < 2


def turned_heads(yaws):
    angles = np.radians(yaws)[:, None]
    x, y, z = scheme.HEAD.T
    return x * np.cos(angles) - z * np.sin(angles) + 1j * y


def test_a_convention_that_is_measured_from_the_front_holds_in_profile(example):
    def as_labelled(shapes):
        """The brows are short, and every point lies to the right."""
        labels = shapes + 0.01
        labels[:, [17, 26]] += 0.5 * (shapes[:, [18, 25]] - shapes[:, [17, 26]])
        return [Example(example.photo, FaceFrame(0, 0, 1), points=label) for label in labels]

    front, profiles = turned_heads(np.linspace(-30, 30, 300)), turned_heads([-70, 70])
    convention = Convention.measured(as_labelled(front), as_xy(front))
    wanted = Convention(np.zeros((68, 68)), np.zeros(68, complex))
    for face, true in zip(as_labelled(profiles), profiles, strict=True):
        assert abs(face.points - true).max() > 0.04
        assert abs(convention.converted(face, wanted).points - true).max() < 0.015


@pytest.mark.parametrize(
    ("gap", "pull", "widens"), [(0.2, 1, True), (0.2, -1, False), (0, 1, False)]
)
def test_a_convention_only_ever_widens_an_open_mouth(example, gap, pull, widens):
    upper, lower = scheme.LIP_GAPS[1]
    points, blend, upright = HEAD.copy(), np.zeros((68, 68)), np.zeros(68, complex)
    points[lower] = points[upper] + 1j * gap
    blend[lower, [scheme.CHIN, upper]] = 0.1 * pull, -0.1 * pull
    own, wanted = Convention(0 * blend, upright), Convention(blend, upright)
    moved = own.converted(replace(example, points=points), wanted).points - points
    assert moved[lower].imag == pytest.approx(0.033 * widens)


def test_a_convention_is_measured_only_in_the_first_folders_poses(example):
    first, other = (
        [replace(example, yaw=yaw) for yaw in yaws] for yaws in (range(-30, 31), (-20, 50, 80))
    )
    assert [face.yaw for face in comparable(other, first)] == [-20]


def test_rounded_kernels_move_the_points_less_than_plain_rounding(example):
    exact = bundled_network()
    task = LandmarkTask(renderer_of(example), pool_of([]), 48, 1)
    samples, unseen = (task.batch(Random(seed)).crops for seed in (0, 1))
    careful, plain = rounded(exact, [samples.numpy()]), copy.deepcopy(exact)
    with torch.no_grad():
        for network in (careful, plain):
            for kernel in (each for each in network.parameters() if each.ndim == 4):
                step = kernel.abs().amax((1, 2, 3), keepdim=True) / 64
                kernel.copy_((kernel / step).round() * step)
        truth, near, far = (
            network(unseen.permute(0, 3, 1, 2) - 128.0).points
            for network in (exact, careful, plain)
        )
    assert (near - truth).norm(dim=2).mean() < 0.6 * (far - truth).norm(dim=2).mean()


def test_faces_are_drawn_by_their_weights(example):
    pool, random = pool_of([example, replace(example, share=3)]), Random(0)
    assert np.mean([pool.draw(random).share == 3 for _ in range(2000)]) == pytest.approx(0.75, 0.05)


def test_crops_of_one_photo_are_held_out_together():
    for number in range(40):
        names = f"image{number}.jpg", f"image{number}_0519.jpg", f"image{number}_1_12.jpg"
        assert len(set(map(held_out, names))) == 1
    assert 50 < sum(held_out(f"shut_{number:04}.jpg") for number in range(1200)) < 150


def test_the_default_model_flags_what_a_covered_copy_hides(example, model):
    agreement = [
        (model.align(pixels, boxes=[(178, 85, 94, 92)]).faces[0].visible != hidden).mean()
        for pixels, hidden in covered_copies([example] * 6, [])
    ]
    assert np.mean(agreement) > 0.9


def test_only_steady_model_labels_that_agree_with_their_box_are_learnt_from(example):
    boxed = Example(example.photo, example.frame)
    labels = labelling.ModelLabels(
        np.stack([example.photo_points] * 4),
        sigma=np.full((4, 68), 0.01),
        hidden=np.zeros((4, 68)),
        yaw=np.zeros(4),
        classes=np.eye(5)[[0, 0, 4, 0]],
        view_spread=np.array([0.005, 0.1, 0.005, 0.005]),
    )
    faces = [boxed] * 3 + [replace(boxed, frame=FaceFrame(400, 400, 90))]
    good, *others = labelling.taught(faces, labels, labelling.Skill.PUPIL, boxed=True)
    assert good.photo_points == pytest.approx(example.photo_points)
    assert others == [None] * 3


@pytest.fixture(scope="module")
def flagged(folder, tmp_path_factory):
    flagged = tmp_path_factory.mktemp("flagged")
    for i in range(55):
        for suffix in ("png", "pts"):
            shutil.copy(folder / f"face0.{suffix}", flagged / f"copy{i}.{suffix}")
        (flagged / f"copy{i}.occ").write_text("1 " * 5 + "0 " * 63)
    return flagged


def test_a_teacher_that_is_worse_than_its_pupil_labels_nothing(trained_on):
    settings = manifests(trained_on.store)[0]["training"]["settings"]
    assert settings["steps"]["teacher"] > 0
    assert not settings["teacher_labelled"]
    assert "--teacher-minutes" in trained_on.messages


def test_a_better_teacher_labels_the_unlabelled_faces(flagged, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "Teacher", lambda name: bundled_network())
    flags = ["--teacher", "--teacher-minutes", 1e-6, "--detector-minutes", 0.01]
    assert train(tmp_path, flagged, "--unlabelled", folder, *flags, minutes=0.01) == 0
    settings = manifests(tmp_path)[0]["training"]["settings"]
    assert settings["teacher_labelled"]
    assert settings["model_labelled_faces"] > 0


def test_a_teacher_learns_no_flags_from_a_face_that_has_none(example):
    flagged = replace(example, hidden=np.zeros(68))
    unknown, known = (
        LandmarkTask(renderer_of(face), pool_of([]), 8, 1, guesses_flags=False).batch(Random(0))
        for face in (example, flagged)
    )
    assert not unknown.hidden_trust.any()
    assert known.hidden_trust.mean() > 1


def test_a_teacher_fills_in_missing_points_and_meets_the_others_half_way(example):
    face = replace(example, trust=(np.arange(68) >= 3) * 1.0, hidden=np.ones(68))
    points = np.stack([example.photo_points + 2, example.photo_points + 30])
    labels = labelling.ModelLabels(points, np.full((2, 68), 0.01), np.zeros((2, 68)), *[None] * 3)
    near, far = labelling.corrected([face, face], labels)
    assert (near.photo_points - example.photo_points)[:, 0] == pytest.approx([2] * 3 + [1] * 65)
    assert near.trust.min() > 0.5
    assert (near.hidden == 0.5).all()
    assert far is face


@pytest.mark.parametrize(
    ("covered", "still_hidden"),
    [
        ([*range(48, 55), *range(60, 65)], 5),  # A moustache.
        ([*range(29, 36), *range(48, 55), *range(60, 65)], 12),  # A hand over the nose.
        (range(48, 68), 20),
    ],
)
def test_a_moustache_never_teaches_a_hidden_mouth(example, covered, still_hidden):
    face = replace(example, hidden=np.isin(np.arange(68), covered) * 1.0)
    assert under_moustache(face).hidden[scheme.REGIONS["mouth"]].sum() == still_hidden


def test_a_replay_joins_whole_batches_of_the_newest_that_fit():
    Pair = namedtuple("Pair", "pictures labels")

    def stack(first):
        numbers = torch.arange(first, first + 2)
        return Pair(numbers[:, None, None].repeat(1, 3, 5), -numbers[:, None].repeat(1, 3))

    replay = batches.Replay(stack(0), 2 * sum(field.nbytes for field in stack(0)))
    for newest, kept in ((None, {0, 1}), (2, {0, 1, 2, 3}), (4, {2, 3, 4, 5})):
        if newest:
            replay.add(stack(newest))
        seen = set()
        for _ in range(100):
            pictures, labels = replay.sample()
            assert pictures.shape == (6, 5)
            assert (pictures[:, 0] == -labels).all()
            seen |= set(pictures[:, 0].tolist())
        assert seen == kept
