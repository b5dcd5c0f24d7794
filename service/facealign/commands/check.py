"""`facealign check`: photos in, one verdict each."""

import argparse
from functools import partial
from typing import TYPE_CHECKING

from facealign.checks.rules import CHECKS, THRESHOLDS, Rules
from facealign.commands import common, photo_lines

if TYPE_CHECKING:
    from facealign.photos.photo import Photo
    from facealign.result import Alignment


def add_parser(subparsers: common.Subparsers) -> None:
    parser = subparsers.add_parser(
        "check",
        help="say if photos will do for a sign-up or an ID",
        description="Print the photo check of each photo as JSON. "
        "A photo that does not pass is no error: read `passed`.",
    )
    photo_lines.add_flags(parser)
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        choices=CHECKS,
        metavar="CHECK",
        help=f"leave a check out; may repeat: {', '.join(CHECKS)}",
    )
    group = parser.add_argument_group("thresholds")
    for name, (default, _, _, meaning) in THRESHOLDS.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=float,
            default=default,
            metavar="X",
            help=f"{meaning[0].lower()}{meaning[1:]} (default: {default})",
        )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    rules = Rules.of(args.skip, {name: getattr(args, name) for name in THRESHOLDS})
    return photo_lines.print_lines(args, partial(_answer, rules))


def _answer(rules: Rules, photo: Photo, alignment: Alignment) -> photo_lines.Answer:
    from facealign.checks.judge import check_photo

    return photo_lines.Answer(check_photo(photo, alignment, rules).to_dict())
