"""What users install holds all that it needs, with no help from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROJECT, UV = Path(__file__).parents[2], Path(sys.executable).with_name("uv")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_loads_a_file(source, dsn, tmp_path):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    if source == "wheel":
        run(UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", "dist", PROJECT)
    requirement = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{PROJECT.as_uri()}"
    run(UV, "venv", "--quiet", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--quiet", "--python", "env/bin/python", "--no-deps", requirement)
    # The dependencies are borrowed from this environment. Its link to the checkout is a .pth, which is not read so.
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(PROJECT / "dags", tmp_path / "dags")

    load = ["load", "dags/feeds/orders.yaml", "dags/incoming/orders-2026-10-01.csv", "--json"]
    assert json.loads(run("env/bin/csv-ingest", *load, env=os.environ | {"CSV_INGEST_DSN": dsn}))["inserted"] == 3
    where = run("env/bin/python", "-c", "import airflow_csv_ingest as it; print(it.__file__)")
    assert Path(where).is_relative_to(packages)
    assert (packages / "airflow_csv_ingest/provider/board/templates/board.css").is_file()
