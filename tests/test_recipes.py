"""The manual's recipes run as they are written. The tracking tests run those for video."""

import re

import pytest
from manual import examples, run_example

BLOCKS = {
    f"{page}-{number}": block
    for page in ("recipes.md", "python.md")
    for number, block in enumerate(examples(page), 1)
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
    output = run_example(language, code, server, folder)
    written = set(folder.rglob("*")) - before
    assert output or written
    assert all(path.stat().st_size for path in written)
    for printed in re.findall(r"# Prints (.+)", code):
        assert printed in output
    for path in re.findall(r"# Writes (\S+)", code):
        assert folder / path in written
