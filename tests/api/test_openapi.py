"""The OpenAPI document and the manual say what the service does."""

import http.client
import json
import re
import shutil
import sys
import tomllib
from http import HTTPStatus
from pathlib import Path

import pytest
from manual import RUNNERS, examples, run, run_example

import facealign.api.problems  # noqa: F401  (defines the HTTP errors)
from facealign.api.app import openapi
from facealign.errors import FacealignError
from facealign.settings import ENV_PREFIX, Settings

ROOT = Path(__file__).parents[2]
DOCUMENT = ROOT / "openapi" / "openapi.json"
API_PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
OPERATIONS_PAGE = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
TOOLS = Path(sys.executable).parent
EXAMPLES = examples("api.md")

GENERATED_CLIENT = """
import sys
from facealign_client import Client
from facealign_client.api.alignment import align
from facealign_client.models import AlignFilesBody
from facealign_client.types import File

with Client(base_url=sys.argv[1]) as client, open("photo.jpg", "rb") as photo:
    body = AlignFilesBody(image=File(photo, "photo.jpg"))
    answer = align.sync(client=client, body=body, max_faces=1)
print(len(answer.faces[0].landmarks), answer.faces[0].regions.mouth.visible)
"""


@pytest.fixture
def folder(tmp_path, portrait_jpeg):
    for name in ("photo.jpg", "other.jpg"):
        (tmp_path / name).write_bytes(portrait_jpeg)
    return tmp_path


def test_the_committed_document_is_current(client):
    committed = json.loads(DOCUMENT.read_text(encoding="utf-8"))
    assert client.get("/openapi.json").json() == committed, "Run `python openapi/generate.py`."


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(server, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_headers_conformance,response_schema_conformance"
    )
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", "10", "--seed", "1"]
    output = run([TOOLS / "schemathesis", "run", f"{server.url}/openapi.json", *options], tmp_path)
    assert re.search(r"Tested: [1-9]", output)


def test_a_generated_client_aligns_a_photo(server, folder):
    (folder / "config.json").write_text('{"post_hooks": []}')
    options = ["--meta", "none", "--config", "config.json"]
    run([TOOLS / "openapi-python-client", "generate", "--path", DOCUMENT, *options], folder)
    assert run([sys.executable, "-c", GENERATED_CLIENT, server.url], folder) == "68 True\n"


@pytest.mark.parametrize(("language", "code"), EXAMPLES, ids=[kind for kind, _ in EXAMPLES])
def test_the_manuals_examples_run(server, folder, language, code):
    if not shutil.which(RUNNERS[language][0]):
        pytest.skip(f"{RUNNERS[language][0]} is not on PATH")
    before = set(folder.iterdir())
    output = run_example(language, code, server, folder)
    pictures = [path.read_bytes()[:3] for path in set(folder.iterdir()) - before]
    assert set(pictures) <= {b"\xff\xd8\xff", b"\x89PN"}
    assert pictures or re.search(r'"faces_detected":1|^68 points', output)


def test_the_manual_lists_every_error_code_setting_and_metric(client):
    for error in FacealignError.__subclasses__():
        assert f"| {error.status} | `{error.code}` |" in API_PAGE
    for name in Settings.model_fields:
        assert f"| `{ENV_PREFIX}{name.upper()}` |" in OPERATIONS_PAGE
    for name in re.findall(r"# TYPE (\w+)(?<!_created) ", client.get("/metrics").text):
        assert f"| `{name}` |" in OPERATIONS_PAGE


def test_the_documents_titles_do_not_come_from_pythons_own_phrases(monkeypatch):
    before = openapi()
    for status in HTTPStatus:
        monkeypatch.setattr(status, "phrase", "Another Phrase")
        monkeypatch.setitem(http.client.responses, status, "Another Phrase")
    assert openapi() == before


def test_the_page_of_terms_names_every_dependency():
    terms = (ROOT / "docs" / "terms.md").read_text(encoding="utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = [*project["dependencies"], *project["optional-dependencies"]["train"]]
    assert {re.match(r"[\w-]+", line)[0] for line in needed} <= set(re.findall(r"[\w-]+", terms))
