"""The wheel as a user gets it: built from the source archive, installed away from the checkout."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PACKAGES = sorted(marker.parent.name for marker in CHECKOUT.glob("*/py.typed"))


def run(*command, cwd):
    """Run a command with no setting that could lead it back to the checkout or to a ledger."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONPATH" and not name.startswith("EVALLEDGER_")
    } | {"EVALLEDGER_CACHE": os.environ["EVALLEDGER_CACHE"]}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy of the checkout, with the folders that must stay out of the wheel."""
    copy = tmp_path_factory.mktemp("tree")
    for folder in [*PACKAGES, "tests", "docs"]:
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ["pyproject.toml", "README.md"]:
        shutil.copy(CHECKOUT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(tree):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=tree)
    [built] = tree.glob("dist/*.whl")
    return built


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The bin folder of a new environment that holds the wheel and borrows its dependencies."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run(*pip, "install", "--no-index", "--no-deps", wheel, cwd=home)
    # A folder named in a .pth file does not have its own .pth files read, so the editable
    # install of the checkout stays out of reach.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return home / "bin"


def test_only_evalledger_is_added_to_the_import_namespace(wheel):
    with ZipFile(wheel) as archive:
        top = {name.split("/")[0] for name in archive.namelist()}
    assert top == {"evalledger", f"evalledger-{PROJECT['version']}.dist-info"}


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(tree, wheel):
    expected = {
        f"evalledger/{path.relative_to(tree).as_posix()}"
        for package in PACKAGES
        for path in (tree / package).rglob("*")
        if path.is_file() and path.name != ".DS_Store"
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("evalledger/")} == expected


def test_the_installed_packages_are_the_ones_imported(scripts, tmp_path):
    for package in PACKAGES:
        code = f"import evalledger.{package} as package; print(package.__file__)"
        origin = run(scripts / "python", "-c", code, cwd=tmp_path)
        assert Path(origin.strip()).is_relative_to(scripts.parent)


def test_the_demo_runs_outside_the_checkout(scripts, tmp_path):
    assert "scripted" in run(scripts / "evalledger", "demo", cwd=tmp_path).lower()


def test_the_installed_package_prints_the_small_verifier(scripts, tmp_path):
    printed = run(scripts / "evalledger", "small-verifier", cwd=tmp_path)
    assert printed == (CHECKOUT / "projections/audit/small_verifier.py").read_text()


def needed(requirements, extras=()):
    """The names of everything that these requirements bring in on this platform."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ["", *extras]):
            yield canonicalize_name(requirement.name)
            yield from needed(metadata.requires(requirement.name) or [], requirement.extras)


def test_every_dependency_is_pinned_to_a_version_and_none_to_a_url():
    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    assert [pin for pin in pins if [each.operator for each in pin.specifier] != ["=="]] == []
    declared = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]
    assert set(needed(declared)) - {canonicalize_name(pin.name) for pin in pins} == set()


def test_no_typer_is_allowed_that_misses_an_argument_under_a_recent_click():
    """0.17.5 is the last that gives `evalledger run` a traceback under click 8.5."""
    (typer,) = (each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "typer")
    assert "0.17.5" not in typer.specifier
