"""`facealign track`, and the recipes of docs/video.md.

The two videos pan over NASA's portrait of Eileen Collins. They are stored on their sides, with a
rotation, as phones store them: one as H.264, the other as 10-bit HEVC in HLG.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from manual import examples, run_example

from facealign.cli import main
from facealign.tracking.video import Video, VideoWriter

VIDEOS = Path(__file__).parents[1] / "fixtures" / "videos"
RECIPES = examples("video.md")


@pytest.fixture
def track(capfd):
    def track(*arguments):
        status = main(["track", *map(str, arguments)])
        out, err = capfd.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return track


@pytest.fixture
def clip(tmp_path):
    return Path(shutil.copy(VIDEOS / "h264_turned.mp4", tmp_path / "clip.mp4"))


@pytest.mark.parametrize("name", ["h264_turned.mp4", "hevc_hdr_turned.mov"])
def test_a_phones_video_is_tracked_upright(track, model, portrait, name):
    status, lines, _ = track(VIDEOS / name)
    assert (status, len(lines)) == (0, 6)
    truth = model.align(portrait).faces[0].box
    for i, line in enumerate(lines):
        (face,) = line["faces"]
        assert (line["frame"], line["seconds"], face["id"]) == (i, round(i / 30, 3), 0)
        assert line["image"] == {"width": 192, "height": 256}
        corner = face["box"]["x"], face["box"]["y"]
        assert corner == pytest.approx((truth.x - 120 - 4 * i, truth.y), abs=4)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_the_overlay_has_every_frame_with_its_shape(track, clip, suffix):
    drawn = clip.with_name(f"drawn 100%d é{suffix}")
    assert track(clip, "--overlay", drawn)[0] == 0
    with Video(clip) as before, Video(drawn) as after:
        for (plain, _), (marked, _) in zip(before, after, strict=True):
            bluer = marked[..., 2].astype(int) - marked[..., 0] > 40
            assert bluer.sum() > 100 + (plain[..., 2].astype(int) - plain[..., 0] > 40).sum()


def test_the_overlay_replaces_no_video(track, clip):
    other = Path(shutil.copy(clip, clip.with_name("holiday.mp4")))
    for target, cause in (clip, "input"), (other, "Will not"), (clip.with_suffix(".gif"), ".webm"):
        status, lines, err = track(clip, "--overlay", target)
        assert (status, lines) == (1, [])
        assert cause in err
    assert clip.read_bytes() == other.read_bytes() == (VIDEOS / "h264_turned.mp4").read_bytes()


def test_what_is_no_video_is_named(track, tmp_path):
    (tmp_path / "notes.mp4").write_text("hello")
    for name, cause in ("notes.mp4", "not a video"), ("missing.mp4", "No such file"):
        status, lines, err = track(tmp_path / name)
        assert (status, lines) == (1, [])
        assert cause in err


def test_a_video_that_is_cut_short_gives_its_frames_and_fails(track, portrait, tmp_path):
    path = tmp_path / "cut.mkv"
    with VideoWriter(path, 5) as writer:
        for i in range(30):
            writer.write(np.roll(portrait[:200, 130:330], i, 1))
    os.truncate(path, path.stat().st_size // 2)
    status, lines, err = track(path)
    assert status == 1
    assert 0 < len(lines) < 30
    assert "cut short" in err


@pytest.mark.parametrize(("language", "code"), RECIPES, ids=[kind for kind, _ in RECIPES])
def test_the_manuals_recipes_run(server, clip, portrait_jpeg, language, code):
    (clip.parent / "frames").mkdir()
    for i in range(6):
        (clip.parent / "frames" / f"{i}.jpg").write_bytes(portrait_jpeg)
    printed = run_example(language, code, server, clip.parent)
    assert len((printed or (clip.parent / "faces.jsonl").read_text()).splitlines()) == 6
