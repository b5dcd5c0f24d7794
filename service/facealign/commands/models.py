"""`facealign models`: list, verify, add and promote."""

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facealign.commands.common import Subparsers, add_store_flag
from facealign.errors import BadParameter, DamagedModel, FacealignError, ModelNotFound

if TYPE_CHECKING:
    from facealign.store.catalogue import Catalogue


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("models", help="manage the model store")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    listing = actions.add_parser("list", help="show every version; * marks the current one")
    listing.add_argument("--json", action="store_true", help="one line a version, with manifest")
    listing.set_defaults(run=_list)

    verify = actions.add_parser("verify", help="check that versions are intact, load and run")
    verify.add_argument(
        "refs", nargs="*", metavar="NAME[:VERSION]", help="default: every version of every model"
    )
    verify.set_defaults(run=_verify)

    add = actions.add_parser("add", help="copy a version into the store, under the next number")
    add.add_argument("folder", type=Path, metavar="FOLDER", help="holds the manifest.json")
    add.add_argument("--name", help="default: the name in its manifest")
    add.add_argument("--promote", action="store_true", help="make it the current version")
    add.set_defaults(run=_add)

    promote = actions.add_parser("promote", help="make a version the current one, or roll back")
    promote.add_argument("ref", metavar="NAME:VERSION")
    promote.add_argument("version", nargs="?", help=argparse.SUPPRESS)
    promote.set_defaults(run=_promote)

    for action in (listing, verify, add, promote):
        add_store_flag(action)


def _list(args: argparse.Namespace) -> None:
    catalogue = _catalogue(args)
    rows = [_row(catalogue, ref) for ref in _every_version(catalogue, catalogue.names())]
    width = max((len(row["ref"]) for row in rows), default=0)
    for row in rows:
        if args.json:
            print(json.dumps(row))
        else:
            about = row.get("error") or "{kind:8} {licence}".format(**row["manifest"])
            mark = "*" if row.get("current") else " "
            print(f"{mark} {row['ref']:{width}}  {row.get('origin', ''):8} {about}")


def _row(catalogue: Catalogue, ref: str) -> dict[str, Any]:
    try:
        stored = catalogue.resolve(ref)
    except DamagedModel as error:
        return {"ref": ref, "error": str(error)}
    current = False
    with suppress(FacealignError):  # `verify` reports a current version that is damaged or gone.
        current = catalogue.resolve(stored.manifest.name) == stored
    return {
        "ref": ref,
        "current": current,
        "origin": "store" if stored.folder.parents[1] == catalogue.root else "bundled",
        "folder": str(stored.folder),
        "manifest": stored.manifest.model_dump(mode="json"),
    }


def _verify(args: argparse.Namespace) -> int:
    from facealign.loading import load_model

    catalogue = _catalogue(args)
    asked = args.refs or catalogue.names()
    status = 0
    for ref in _every_version(catalogue, asked):
        try:
            load_model(catalogue.resolve(ref), warm=True)
            print(f"{ref} ok")
        except FacealignError as error:
            print(f"facealign: {error}", file=sys.stderr)
            status = 1
    for ref in asked:
        if ":" not in ref:  # The promoted version may have been deleted.
            try:
                catalogue.resolve(ref)
            except FacealignError as error:
                print(f"facealign: {ref} has no current version. {error}", file=sys.stderr)
                status = 1
    return status


def _add(args: argparse.Namespace) -> None:
    from facealign.loading import load_model
    from facealign.store.catalogue import Catalogue
    from facealign.store.manifest import FILE_NAME, StoredModel
    from facealign.store.publish import add_version, promote_version

    root = _own_store(args)
    if not (args.folder / FILE_NAME).is_file():
        raise BadParameter(f"{args.folder} has no {FILE_NAME}. Give a version's folder.")
    source = StoredModel.read(args.folder, str(args.folder))
    load_model(source, warm=True)
    stored = add_version(root, args.name or source.manifest.name, source)
    if args.promote:
        promote_version(root, stored)
    print(stored.ref)
    if Catalogue(root).current(stored.manifest.name) != stored.manifest.version:
        print(f"To serve it: facealign models promote {stored.ref}", file=sys.stderr)


def _promote(args: argparse.Namespace) -> None:
    from facealign.loading import load_model
    from facealign.store.catalogue import Catalogue
    from facealign.store.publish import promote_version

    root = _own_store(args)
    ref = f"{args.ref}:{args.version}" if args.version else args.ref
    if ":" not in ref:
        raise BadParameter(f"Name the version to promote, as in {ref}:1.")
    stored = Catalogue(root).resolve(ref)
    load_model(stored, warm=True)
    promote_version(root, stored)
    print(f"{stored.manifest.name} is now {stored.ref}")


def _every_version(catalogue: Catalogue, refs: list[str]) -> list[str]:
    """`refs`, with each bare name replaced by all its versions."""
    every = []
    for ref in refs:
        every += [ref] if ":" in ref else [f"{ref}:{number}" for number in catalogue.versions(ref)]
    return every


def _catalogue(args: argparse.Namespace) -> Catalogue:
    from facealign.store.catalogue import Catalogue

    if args.store and not args.store.is_dir():
        raise ModelNotFound(f"The model store {args.store} is not a folder.")
    return Catalogue(args.store)


def _own_store(args: argparse.Namespace) -> Path:
    if args.store is None:
        raise BadParameter("Name your store's folder, with --store or FACEALIGN_MODEL_STORE.")
    return Path(args.store)
