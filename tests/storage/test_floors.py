"""The lowest versions that pyproject.toml allows are enough to build, read and export."""

import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.ci

UV = [sys.executable, "-m", "uv", "--quiet"]
EXTRAS = ("dask", "s3")
TESTS = (
    "tests/storage/test_remote.py::test_forked_workers_build_the_local_version",
    "tests/storage/test_hub.py",
    "tests/storage/test_gcs.py::test_an_upload_survives_a_fault",
    "tests/storage/test_credentials.py",
    "tests/exports/test_steps.py::test_a_bucket_serves_as_dataset_and_as_destination",
    "tests/exports/test_commands.py::test_the_page_runs",
    "tests/exports/test_curated.py",
    "tests/documents/test_built.py",
)


def test_the_lowest_versions_build_and_read(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (one for name in EXTRAS for one in project["optional-dependencies"][name])
    python = tmp_path / "bin/python"
    install = [*UV, "pip", "install", "--python", python, "--only-binary", ":all:"]
    lowest = ["--resolution", "lowest-direct", *project["dependencies"], *extras]
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path], check=True)
    subprocess.run([*install, *lowest], check=True, cwd=tmp_path)
    subprocess.run([*install, "pytest", "hypothesis", "cryptography"], check=True, cwd=tmp_path)
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    subprocess.run([python, "-m", "pytest", *options, *TESTS], check=True, cwd=ROOT)
