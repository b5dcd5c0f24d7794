"""Install the committed project three ways outside the checkout, and align a photo with each.

python deploy/check_install.py [dockerfile] [wheel] [git]
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import PORTRAIT, ROOT, client_of, free_port, serving


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def dockerfile(folder, clone, port):
    """The Dockerfile's own COPY, RUN, CMD and HEALTHCHECK, with its path and address swapped."""
    text = (clone / "Dockerfile").read_text().replace("\\\n", "")
    for theirs, ours in (("/opt/facealign", folder / "env"), ("8000", port)):
        text = text.replace(theirs, str(ours))
    build, image = re.split(r"\n(?=FROM )", text.replace("0.0.0.0", "127.0.0.1"))
    source = folder / "src"
    source.mkdir()
    for line in re.findall(r"^COPY (.*)", build, re.MULTILINE):
        *names, target = shlex.split(line)
        for name in names:
            copy = shutil.copytree if (clone / name).is_dir() else shutil.copy
            copy(clone / name, source / target)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for line in re.findall(r"^RUN (.*)", build, re.MULTILINE):
        run("sh", "-c", line, cwd=source, env=os.environ | {"PATH": path})
    shutil.rmtree(source)
    health, entrypoint, command = map(json.loads, re.findall(r"(?:CMD|ENTRYPOINT) (\[.*)", image))
    return entrypoint + command, health


def wheel(folder, clone, port):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, clone)
    return pip_install(folder, next(folder.glob("*.whl")), port)


def git(folder, clone, port):
    return pip_install(folder, f"git+{clone.as_uri()}", port)


def pip_install(folder, requirement, port):
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", requirement)
    return ["facealign", "serve", "--port", str(port)], None


def check(install, folder):
    port, clone, scratch, log = free_port(), folder / "clone", folder / "scratch", folder / "log"
    run("git", "clone", ROOT, clone)
    command, health = install(folder, clone, port)
    shutil.rmtree(clone)
    scratch.mkdir()
    installed = {path: path.lstat() for path in (folder / "env").rglob("*")}
    env = {
        "PATH": str(folder / "env/bin"),
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    url = f"http://127.0.0.1:{port}"
    with serving(command, url, log, cwd=scratch, env=env), client_of(url) as client:
        for model in client.get("/v1/models").json()["models"]:
            answer = client.post(f"/v1/align?model={model['name']}", content=PORTRAIT).json()
            assert len(answer["faces"][0]["landmarks"]) == 68, answer
        for page in ("/", "/docs", "/openapi.json"):
            client.get(page).raise_for_status()
        if health:
            run(*health, env=env)
    if health:
        assert subprocess.run(health, env=env, capture_output=True).returncode == 1
    imported = set(re.findall(r"^import time:.*\| +(\w+)", log.read_text(), re.MULTILINE))
    assert imported & {"numpy", "torch", "sklearn", "matplotlib"} == {"numpy"}
    assert not list((folder / "env").glob("lib/*/site-packages/torch"))
    assert set((folder / "env").rglob("*")) == set(installed), "it wrote beside its code"
    assert not (left := list(scratch.rglob("*"))), left
    size = sum(stat.st_size for stat in installed.values())
    print(f"{install.__name__}: aligned with every model; {size / 1e6:.0f} MB installed")


if __name__ == "__main__":
    for install in (dockerfile, wheel, git):
        if install.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                check(install, Path(folder))
