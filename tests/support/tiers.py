"""Marks each test with its tier, and with the tests that must share its worker.

Both follow from the test's fixtures, so nobody marks a test by hand.
"""

import pytest

# What a new clone on a laptop does not have. A fixture that asks for one of these counts too.
SERVICES = {
    "axe",
    "docker_image",
    "examples",
    "go_path",
    "harbor_python",
    "inspect_python",
    "lm_eval_python",
    "model_url",
    "playwright",
    "postgres_url",
    "public_data",
    "root_user",
}


def needs_services(item):
    # A fixture with a `postgresql` parameter asks for the server only when it runs.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    on_postgres = any(isinstance(value, str) and value == "postgresql" for value in parameters)
    return on_postgres or not SERVICES.isdisjoint(item.fixturenames)


def worker_group(item):
    """The name that a test shares with those which must run on the same worker, if any."""
    # The server answers one call at a time, so tests on two workers would time each other out.
    if "model_url" in item.fixturenames:
        return "model"
    # Every worker that runs one of a module's tests would build the module's fixtures again.
    definitions = item._fixtureinfo.name2fixturedefs.values()
    if any(overrides[-1].scope == "module" for overrides in definitions):
        return item.nodeid.partition("::")[0]
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if needs_services(item):
            item.add_marker(pytest.mark.services)
        if config.pluginmanager.hasplugin("xdist") and (group := worker_group(item)):
            item.add_marker(pytest.mark.xdist_group(group))
