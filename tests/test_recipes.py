"""The manual's recipes run as they are written. The tracking tests run those for video."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
RUNNERS = {"sh": ["sh", "-e"], "python": [sys.executable]}
BLOCKS = {
    f"{page.name}-{number}": block
    for page in map(DOCS.joinpath, ("recipes.md", "python.md"))
    for number, block in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL), 1
    )
}


@pytest.fixture
def folder(tmp_path, portrait_jpeg):
    for name in ("photo.jpg", "photos/ada/1.jpg", "photos/bo/1.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(portrait_jpeg)
    return tmp_path


@pytest.mark.parametrize("name", BLOCKS)
def test_a_recipe_runs_and_prints_what_its_comments_say(server, folder, name):
    language, code = BLOCKS[name]
    before = set(folder.rglob("*"))
    ended = subprocess.run(
        RUNNERS[language],
        input=code.replace("localhost:8000", f"127.0.0.1:{server.port}"),
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    written = set(folder.rglob("*")) - before
    assert ended.stdout or written
    assert all(path.stat().st_size for path in written)
    for printed in re.findall(r"# Prints (.+)", code):
        assert printed in ended.stdout
    for path in re.findall(r"# Writes (\S+)", code):
        assert folder / path in written
