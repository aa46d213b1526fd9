"""Fixtures for the real services, and the rule that CI skips nothing.

`.ci/services/start` prints the variables that these fixtures read. A new fixture of this kind
is also named in `tiers.SERVICES`.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

IMAGE = "evalledger-test:latest"
HUB_REFUSED = "the hub refused to serve the test model"


def required(variable, service):
    if not os.environ.get(variable):
        pytest.skip(f"needs {service}: {variable} is not set (see docs/contributing/tests.md)")
    return os.environ[variable]


def hub_refused():
    served = os.environ.get("EVALLEDGER_TEST_MODEL_URL")
    return bool(os.environ.get("EVALLEDGER_TEST_MODEL_REFUSED")) and not served


@pytest.fixture(scope="session")
def model_url():
    """The base URL, ending in /v1, of a llama.cpp server whose model is named `smol`."""
    if hub_refused():
        pytest.skip(HUB_REFUSED)
    return required("EVALLEDGER_TEST_MODEL_URL", "a real model")


@pytest.fixture(scope="session")
def docker_image():
    """The name of an image with Python and pytest. The default engine is never tried."""
    host = required("DOCKER_HOST", "a Docker engine")
    if not shutil.which("docker"):
        pytest.skip("needs the docker command")
    command = ["docker", "--host", host, "image", "inspect", IMAGE]
    found = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if found.returncode:
        pytest.skip(f"needs the image {IMAGE} at {host}: {found.stderr.strip()}")
    return IMAGE


@pytest.fixture(scope="session")
def postgres_url():
    """A superuser's URL. Tests share the server, so each should create a database of its own."""
    return required("EVALLEDGER_TEST_POSTGRES", "PostgreSQL")


@pytest.fixture(scope="session")
def inspect_python():
    """A Python that has the current release of inspect-ai."""
    return required("EVALLEDGER_TEST_INSPECT", "Inspect AI")


@pytest.fixture(scope="session")
def lm_eval_python():
    """A Python that has lm-evaluation-harness, with its models for APIs."""
    return required("EVALLEDGER_TEST_LM_EVAL", "lm-evaluation-harness")


@pytest.fixture(scope="session")
def harbor_python():
    """A Python that has Harbor."""
    return required("EVALLEDGER_TEST_HARBOR", "Harbor")


@pytest.fixture(scope="session")
def examples():
    """The folder of example studies that must run as written."""
    folder = Path(required("EVALLEDGER_TEST_EXAMPLES", "the example studies"))
    if not folder.is_dir():
        pytest.skip(f"needs the example studies: {folder} is not a folder")
    return folder


@pytest.fixture(scope="session")
def public_data():
    """The folder of public logs and rating tables, which are not ours to ship."""
    folder = Path(required("EVALLEDGER_TEST_DATA", "the public data"))
    if not folder.is_dir():
        pytest.skip(f"needs the public data: {folder} is not a folder")
    return folder


@pytest.fixture(scope="session")
def go_path():
    """The GOPATH that holds Go's own verifier of transparency logs."""
    folder = os.environ.get("GOPATH", "/usr/share/gocode")
    if not shutil.which("go") or not Path(folder, "src/golang.org/x/mod/sumdb").is_dir():
        pytest.skip("needs Debian's golang-go and golang-golang-x-mod-dev")
    return folder


@pytest.fixture(scope="session")
def root_user():
    """For tests that mount a disk, or act as another user."""
    if os.geteuid():
        pytest.skip("needs root")


def fail_if_skipped(report):
    """With EVALLEDGER_TEST_NO_SKIPS set, only the hub's refusal excuses a test."""
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("EVALLEDGER_TEST_NO_SKIPS"):
        _, _, reason = report.longrepr
        if not (hub_refused() and reason.endswith(HUB_REFUSED)):
            report.outcome = "failed"
            report.longrepr = f"EVALLEDGER_TEST_NO_SKIPS forbids this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def pytest_terminal_summary(terminalreporter):
    if hub_refused():
        message = f"NO REAL MODEL WAS TESTED: {HUB_REFUSED}"
        terminalreporter.write_sep("!", message, red=True, bold=True)
