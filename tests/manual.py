"""Runs the manual's examples as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
RUNNERS = {"sh": ["sh", "-e"], "python": [sys.executable], "js": ["node", "--input-type=module"]}


def examples(page):
    """The language and the code of each."""
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```({'|'.join(RUNNERS)})\n(.*?)```", text, re.DOTALL)


def run(command, folder, **options):
    """What it prints. It must succeed."""
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def run_example(language, code, server, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "127.0.0.1", "API_KEY": "unused"}
    code = code.replace("localhost:8000", f"127.0.0.1:{server.port}")
    return run(RUNNERS[language], folder, input=code, env=env)
