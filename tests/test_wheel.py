import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from running import command


@pytest.mark.skipif(not shutil.which("uv"), reason="building the wheel needs uv")
def test_the_wheel_runs_a_study_outside_the_checkout(tmp_path):
    subprocess.run(
        ["uv", "build", "-q", "--wheel", "-o", tmp_path], cwd=Path(__file__).parents[1], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    with (tmp_path / "site/ubusweep/shipped/workflows/gaussian.toml").open("a") as study:
        study.write("\n[run]\nkeep = 3\n")  # shows that it is this copy that runs
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "check": True}
    command("init", **options)
    assert "keep = 3" in (tmp_path / "study.toml").read_text()
    assert (tmp_path / "cluster/array.sbatch").exists()
    assert "resolved" in command("run", "study.toml", "--store", "out.zarr", **options).stdout
    command("report", "out.zarr", "--out", "report", "--metric", "P", **options)
    assert (tmp_path / "report/index.html").exists()
