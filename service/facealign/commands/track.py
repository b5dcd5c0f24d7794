"""`facealign track`: a video in, one line of JSON a frame."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from facealign.commands import common
from facealign.commands.outputs import Kind, Output, check_outputs

# A drawn video cannot be told from one that the user filmed, so none is replaced.
_NEW_FILE = Kind("an empty file", rb"\Z")


def add_parser(subparsers: common.Subparsers) -> None:
    parser = subparsers.add_parser("track", help="follow the faces of a video, a line a frame")
    parser.add_argument("video", type=Path, metavar="VIDEO", help="such as an MP4 or MOV file")
    common.add_model_flags(parser)
    parser.add_argument("--max-faces", type=int, metavar="N", help="follow the N largest faces")
    common.add_search_flags(parser)
    parser.add_argument(
        "--overlay",
        type=Path,
        metavar="FILE",
        help="write the video with the shapes and ids drawn: .mp4, or .webm for browsers",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    # Their own remarks would bury the message that names the cause.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    import orjson
    from tqdm import tqdm

    from facealign.tracking.draw import draw_tracks
    from facealign.tracking.tracker import Tracker
    from facealign.tracking.video import Video, VideoWriter

    check_outputs([Output(args.overlay, _NEW_FILE)] if args.overlay else [], [args.video])
    options = common.options_from(args)
    with ExitStack() as stack:
        video = stack.enter_context(Video(args.video))
        drawn = args.overlay and stack.enter_context(VideoWriter(args.overlay, video.rate))
        tracker = Tracker(common.model_from(args), options)
        # Lines on the same terminal would tear the bar.
        hidden = sys.stdout.isatty() or None
        for pixels, seconds in tqdm(video, total=video.count, unit="frame", disable=hidden):
            result = tracker.update(pixels)
            line = {"frame": result.frame, "seconds": round(seconds, 3)} | result.to_dict()
            sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            if drawn:
                draw_tracks(pixels, result.faces)
                drawn.write(pixels)
