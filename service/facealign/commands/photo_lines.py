"""What `align` and `check` share: photos and folders in, one line of JSON for each photo out."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from facealign.commands import common
from facealign.commands.parallel import ordered_map
from facealign.errors import BadParameter, DamagedModel, FacealignError

if TYPE_CHECKING:
    from facealign.datasets.files import File
    from facealign.photos.photo import Photo
    from facealign.pipeline import Model
    from facealign.result import Alignment


class Source(NamedTuple):
    name: str
    """As it is printed."""
    photo: str | bytes | File
    place: PurePosixPath
    """Its path inside the folder that was given, or else its bare name."""


class Answer(NamedTuple):
    line: dict[str, Any]
    overlay: bytes | None = None
    crops: Sequence[bytes] = ()


class Done(NamedTuple):
    """An answer on its way from a worker."""

    line: bytes
    overlay: bytes | None = None
    crops: Sequence[bytes] = ()
    fault: str | None = None


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGE_OR_FOLDER",
        help="a photo, or a folder with all that is under it; - reads stdin",
    )
    common.add_model_flags(parser)
    parser.add_argument(
        "--box",
        type=_box,
        action="append",
        default=[],
        metavar="X,Y,WIDTH,HEIGHT",
        help="a face from another detector; may repeat; for one photo only",
    )
    common.add_search_flags(parser)
    parser.add_argument(
        "--with-filename",
        action="store_true",
        help="add `filename` to every line, as a folder does",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes (default: one for each core)"
    )


def print_lines(
    args: argparse.Namespace,
    answer: Callable[[Photo, Alignment], Answer],
    save: Callable[[Source, Done], bytes] = lambda _, done: done.line,
    is_output: Callable[[Path], bool] = lambda _: False,
) -> int:
    """The exit status. `answer` runs in the workers; `save` runs here, in order, for the line."""
    if args.workers is not None and args.workers < 1:
        raise BadParameter(f"--workers is {args.workers}; the least is 1.")
    if args.box and (len(args.images) > 1 or _is_folder(args.images[0])):
        raise BadParameter("--box is for one photo only.")
    job, sources = _Job(args, answer), list(_sources(args.images, is_output))
    status, bar, on_screen = 0, None, sys.stdout.isatty()
    with ExitStack() as stack:
        results = ordered_map(job, sources, args.workers or os.process_cpu_count() or 1)
        for source, done in zip(sources, stack.enter_context(closing(results)), strict=True):
            # Only once the workers have forked, as the bar starts a thread.
            if bar is None and len(sources) > 1 and sys.stderr.isatty():
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(total=len(sources), unit="photo", leave=False))
            if bar is not None and (on_screen or done.fault):
                bar.clear()
            if done.fault:
                print(f"facealign: {source.name!r}: {done.fault}", file=sys.stderr)
                status = 1
            sys.stdout.buffer.write(save(source, done) + b"\n")
            sys.stdout.buffer.flush()
            if bar is not None:
                bar.update()
    return status


class _Job:
    """What a worker does with each photo."""

    def __init__(
        self, args: argparse.Namespace, answer: Callable[[Photo, Alignment], Answer]
    ) -> None:
        self._answer, self._limits, self._store = answer, common.photo_limits(), args.store
        self._named = args.with_filename or any(map(_is_folder, args.images))
        self._options = common.options_from(args)
        self._model = common.model_from(args)
        self._ref = f"{self._model.name}:{self._model.version}"

    @cached_property
    def _model(self) -> Model:
        """Where workers are not forked, each loads the same version again."""
        import facealign

        return facealign.load(self._ref, store=self._store)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __call__(self, source: Source) -> Done:
        import orjson

        from facealign.photos.photo import Photo

        named = {"filename": source.name}
        try:
            photo = Photo.open(_readable(source.photo), self._limits)
            line, overlay, crops = self._answer(photo, self._model.run(photo, self._options))
        except DamagedModel:  # No fault of this photo, and it would fail them all.
            raise
        except FacealignError as error:
            problem = {"code": error.code, "detail": str(error)}
        except OSError as error:
            detail = f"The file cannot be read: {error.strerror}." if error.errno else str(error)
            problem = {"code": "unreadable_file", "detail": detail}
        else:
            return Done(orjson.dumps(named | line if self._named else line), overlay, crops)
        return Done(orjson.dumps(named | {"error": problem}), fault=problem["detail"])


def _sources(names: list[str], is_output: Callable[[Path], bool]) -> Iterator[Source]:
    for name in names:
        if name == "-":
            yield Source(name, sys.stdin.buffer.read(), PurePosixPath("stdin"))
        elif _is_folder(name):
            yield from _folder_sources(Path(name), is_output)
        else:
            yield Source(printable(name), name, PurePosixPath(Path(name).name))


def _folder_sources(folder: Path, is_output: Callable[[Path], bool]) -> list[Source]:
    from facealign.datasets.files import folder_files, has_photo_suffix

    sources, others = [], []
    for file in sorted(folder_files(folder), key=lambda file: file.name.split("/")):
        path = folder / file.name
        if file.fault or (has_photo_suffix(file.name) and not is_output(path)):
            # A name with backslashes in it must not lead out of an output folder.
            place = PurePosixPath(*(part for part in file.name.split("/") if part != ".."))
            sources.append(Source(printable(path), file, place))
        else:
            others.append(file.name)
    if not sources:
        raise BadParameter(f"The folder {printable(folder)!r} has no photo, such as a .jpg.")
    if others:
        print(
            f"facealign: left out {len(others):,} of the files in {printable(folder)!r}, which are "
            f"not named as photos or are earlier output. The first is {others[0]!r}.",
            file=sys.stderr,
        )
    return sources


def _readable(photo: str | bytes | File) -> str | bytes:
    if isinstance(photo, str | bytes):
        return photo
    if photo.fault:
        raise OSError(photo.fault)
    with photo.open() as file:
        return file.read()


def _is_folder(name: str) -> bool:
    # Unlike `Path.is_dir`, this is false for "" and for a path that cannot be reached.
    return name != "-" and os.path.isdir(name)  # noqa: PTH112


def printable(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def _box(text: str) -> tuple[float, ...]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not X,Y,WIDTH,HEIGHT") from None
    return x, y, width, height
