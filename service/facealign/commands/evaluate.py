"""`facealign evaluate`: score a model on labelled photos, compare two, or test its stability."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from facealign.commands import common
from facealign.commands.outputs import Kind, Output, check_outputs
from facealign.errors import BadParameter

if TYPE_CHECKING:
    from facealign.datasets.files import File
    from facealign.evaluation.comparison import Comparison
    from facealign.evaluation.job import Job
    from facealign.evaluation.report import Report
    from facealign.evaluation.stability import StabilityReport
    from facealign.pipeline import Model

_PAGE = Kind("an HTML page", rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype )?html")
# A table of labels is a CSV too, so only a report's own header will do.
_SHEET = Kind(
    "a report's CSV", rb'(\xef\xbb\xbf)?"?name"?[,;]"?(photo"?[,;]"?found|partitions"?[,;])'
)


def add_parser(subparsers: common.Subparsers) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="score a model on labelled photos",
        description="Score a model on photos with .pts, imglab XML or CSV labels. "
        "Prints the service's JSON report.",
    )
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="FOLDER_OR_ZIP", help="or photos and labels"
    )
    common.add_model_flags(parser, compares=True)
    parser.add_argument(
        "--boxes",
        choices=("detect", "labels", "clean"),
        default="detect",
        help="labels: skip detection and take each label's box; "
        "clean: in the stability test, keep the box found on the clean photo (default: detect)",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the report's page")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the items as CSV")
    group = parser.add_argument_group("stability test")
    group.add_argument(
        "--stability",
        action="store_true",
        help="black out 0 to 7 of 14 parts of each face and measure how far the points move; "
        "needs no labels",
    )
    group.add_argument("--seed", type=int, default=0, help="draws the parts (default: 0)")
    group.add_argument("--trials", type=int, default=5, help="draws for each face (default: 5)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import orjson
    from tqdm import tqdm

    from facealign.evaluation.job import Limits, open_job
    from facealign.evaluation.runner import Runner
    from facealign.evaluation.spreadsheet import to_csv

    _check(args)
    page_file = Output(args.html, _PAGE) if args.html else None
    sheet_file = Output(args.csv, _SHEET) if args.csv else None
    check_outputs([output for output in (page_file, sheet_file) if output], args.paths)
    files = list(_files(args.paths))
    model, *rivals = common.models_from(args, most=1 if args.stability else 2)
    with tqdm(unit="face", disable=None, leave=False) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        runner = Runner(model, common.options_from(args), common.photo_limits(), progress=progress)
        with open_job(runner, files, Limits()) as job:
            report, page = _report(job, rivals, args)
    if page_file:
        page_file.write(page.encode())
    if sheet_file:
        sheet_file.write(to_csv(report.rows()))
    answer = report.to_dict()
    sys.stdout.buffer.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()
    for side, own in answer.get("reports", {}).items():
        _print({side: "{name}:{version}".format(**own["model"])} | own["summary"])
    for figures in answer["levels"] if args.stability else [answer["summary"]]:
        _print(figures)
    if report.skipped:
        name, reason = report.skipped[0]
        print(f"{len(report.skipped):,} skipped, first {name!r}: {reason!r}", file=sys.stderr)
    if warning := answer.get("warning"):
        print(warning, file=sys.stderr)


def _print(figures: dict[str, object]) -> None:
    print("  ".join(f"{name} {value}" for name, value in figures.items()), file=sys.stderr)


def _check(args: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail only after the long run."""
    if args.boxes == "clean" and not args.stability:
        raise BadParameter("--boxes clean is for --stability.")
    if args.seed < 0 or args.trials < 1:
        raise BadParameter("--seed must be 0 or more, and --trials 1 or more.")


def _files(paths: list[Path]) -> Iterator[File]:
    """One folder's files are named from inside it, as a zip of it would name them."""
    from facealign.datasets.files import folder_files, local_file

    for path in dict.fromkeys(paths):
        if not path.exists():
            raise BadParameter(f"There is no folder or file {path}.")
        if path.is_dir():
            yield from folder_files(path, str(path) if len(paths) > 1 else "")
        else:
            yield local_file(path, str(path))


def _report(
    job: Job, rivals: list[Model], args: argparse.Namespace
) -> tuple[Report | Comparison | StabilityReport, str]:
    """The report, and its page if one is wanted."""
    from facealign.evaluation.pages.accuracy import accuracy_page
    from facealign.evaluation.pages.comparison import comparison_page
    from facealign.evaluation.pages.stability import stability_page

    if args.stability:
        stability = job.stability(args.boxes, args.seed, args.trials)
        return stability, stability_page(stability) if args.html else ""
    if rivals:
        comparison = job.compare(rivals[0], args.boxes)
        return comparison, comparison_page(comparison, job.runner) if args.html else ""
    report = job.evaluate(args.boxes)
    return report, accuracy_page(report, job.runner) if args.html else ""
