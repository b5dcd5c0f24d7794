"""The `facealign` command."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from facealign import commands
from facealign.errors import FacealignError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. 0: done; 1: it failed, with the cause on stderr; 2: bad usage."""
    parser = argparse.ArgumentParser(
        prog="facealign", description="68 face landmarks with per-point visibility."
    )
    subparsers = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        if hasattr(module, "add_parser"):
            module.add_parser(subparsers)
    args = parser.parse_args(argv)
    if args.command != "train":
        # These libraries start pools as they are imported, which would fight the workers, and
        # make an answer's last digit depend on the number of cores.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(name, "1")
    try:
        status: int = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python's own flush at exit would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FacealignError, OSError) as error:
        print(f"facealign: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
