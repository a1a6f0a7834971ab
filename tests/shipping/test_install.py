"""A wheel and an install from a git URL work outside the checkout. Nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import shortmem

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def contents(package):
    files = (file for file in package.rglob("*.*") if "__pycache__" not in file.parts)
    return {file.relative_to(package): file.read_bytes() for file in files}


@pytest.fixture
def project(tmp_path):
    """A copy of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path / "project"
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def from_wheel(project):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", project.parent, project)
    return next(project.parent.glob("*.whl"))


def from_git(project):
    git = shutil.which("git") or pytest.skip("there is no git on the PATH")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "all"]):
        call(git, *author, *words, cwd=project)
    return f"git+{project.as_uri()}"


def without_caches(site):
    """Permissions do not stop root, so put a file wherever a cache's folder would go."""
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    return dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)


@pytest.mark.parametrize(("origin", "read_only"), [(from_wheel, False), (from_git, True)])
def test_an_install_learns_exports_and_reports(origin, read_only, project, tmp_path):
    site = tmp_path / "site"
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, origin(project))
    assert contents(site / "shortmem") == contents(project / "src" / "shortmem")
    variables = os.environ | {"PYTHONPATH": str(site), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    variables |= without_caches(site) if read_only else {}

    def run(program, *words):
        return call(program, *words, cwd=tmp_path, env=variables)

    assert run(sys.executable, "-c", "import shortmem; print(shortmem)").count(str(site))
    command = site / "bin" / "shortmem"
    flags = "--method q-learning --window 1 --steps 5000 --out tiger.npz --json"
    learned = json.loads(run(command, "learn", "tiger", *flags.split()))
    assert learned["value"] == shortmem.evaluate("tiger", tmp_path / "tiger.npz").value
    run(command, "export", "tiger.npz", "--out", "tiger.h")
    assert "tiger_step" in (tmp_path / "tiger.h").read_text()
    if read_only:
        assert not list(tmp_path.rglob("*.nbi"))
    else:  # One is enough, since a report compiles kernels of its own.
        run(command, "report", "tiger.npz", "--out", "tiger.html")
        assert "listen" in (tmp_path / "tiger.html").read_text(encoding="utf-8")
