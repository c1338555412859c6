"""`make test-package`: the product as users install it, run far from the checkout."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.package
PROJECT = Path(__file__).parents[2]
PACKAGES = ("analysis", "asc", "sweeps", "trainables")


def run(*arguments, **options):
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_wheel_built_from_a_git_url_is_whole_and_runs_the_demo(tmp_path):
    """From the last commit. The new environment borrows this one's libraries, but not its editable install."""
    run(
        sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, f"git+{PROJECT.as_uri()}"
    )
    (wheel,) = tmp_path.glob("*.whl")
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", *PACKAGES, cwd=PROJECT).split()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == set(committed)

    venv.create(tmp_path / "env", symlinks=True)
    binaries = tmp_path / "env" / "bin"
    run(sys.executable, "-m", "pip", "--python", binaries / "python", "install", "--quiet", "--no-deps", wheel)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in run(binaries / "python", "-c", "import sweeps; print(sweeps.__file__)", cwd=tmp_path)
    # `make test-slow` runs the demo's whole grid.
    part = ["--set=grid.normalization=[MVN]", "--set=grid.setting=[dependent]"]
    printed = run(binaries / "scenesweep", "run", "demo", *part, cwd=tmp_path)
    assert "MVN-CADA" in printed and (tmp_path / "runs" / "demo" / "report.html").exists()
    assert len((tmp_path / "runs" / "demo" / "results.csv").read_text().splitlines()) == 1 + 3 * 3 * 5
