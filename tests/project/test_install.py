"""What users install holds and declares all that it needs, with no help from the checkout or its environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
LOAD_A_SAMPLE = ["load", "dags/feeds/orders.yaml", "dags/incoming/orders-2026-10-01.csv", "--json"]
LIBRARIES_OF_EXTRAS = {"asyncssh"}

# Prints the modules that it tried, each with the library that it lacked, or null.
IMPORT_EVERY_MODULE = """
import importlib, json, pkgutil
import airflow_csv_ingest as package

lacking = {}
for module in pkgutil.walk_packages(package.__path__, "airflow_csv_ingest."):
    try:
        importlib.import_module(module.name)
        lacking[module.name] = None
    except ModuleNotFoundError as error:
        lacking[module.name] = error.name
print(json.dumps(lacking))
"""


def run(folder, *command, **variables):
    """Run a command in the folder and give its output. It sees none of this process's Python or Airflow settings."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AIRFLOW"))}
    env["AIRFLOW_HOME"] = str(folder / "airflow-home")
    done = subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, requirement):
    """Install into a new environment. The pins only choose versions, and add no package."""
    run(folder, UV, "venv", "--quiet", "--python", sys.executable, "env")
    pins = PROJECT / "requirements-dev.txt"
    run(folder, UV, "pip", "install", "--quiet", "--python", "env/bin/python", "--constraints", pins, requirement)
    shutil.copytree(PROJECT / "dags", folder / "dags")
    return folder


def package_files(package):
    files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(package).as_posix() for path in files}


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", "dist", PROJECT)
    [wheel] = folder.glob("dist/*.whl")
    return install(folder, wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return install(tmp_path_factory.mktemp("git"), f"git+{PROJECT.as_uri()}")


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_an_install_loads_a_file(installed, dsn):
    output = run(installed, "env/bin/csv-ingest", *LOAD_A_SAMPLE, CSV_INGEST_DSN=dsn)
    assert json.loads(output)["inserted"] == 3


def test_an_install_does_not_use_the_checkout(installed):
    where = run(installed, "env/bin/python", "-c", "import airflow_csv_ingest as it; print(it.__file__)")
    assert Path(where).is_relative_to(installed / "env")


def test_an_install_has_the_boards_style_sheet(installed):
    assert list(installed.glob("env/lib/*/site-packages/airflow_csv_ingest/**/board.css"))


def test_an_install_has_no_development_tools(from_wheel):
    packages = json.loads(run(from_wheel, UV, "pip", "list", "--python", "env/bin/python", "--format", "json"))
    names = {package["name"] for package in packages}
    assert "airflow-csv-ingest" in names
    assert not names & {"pytest", "hypothesis", "moto"}


def test_the_wheel_holds_every_file_of_the_package(from_wheel):
    [package] = from_wheel.glob("env/lib/*/site-packages/airflow_csv_ingest")
    assert package_files(package) == package_files(PROJECT / "airflow_csv_ingest")


def test_every_module_imports_unless_it_needs_an_extra(from_wheel):
    output = run(from_wheel, "env/bin/python", "-c", IMPORT_EVERY_MODULE)
    lacking = json.loads(output.splitlines()[-1])
    assert "airflow_csv_ingest.provider.operators" in lacking
    assert {module: name for module, name in lacking.items() if name and name not in LIBRARIES_OF_EXTRAS} == {}
