import pytest

from evalledger.runners.proxy.addresses import sdks_of


@pytest.fixture
def upstream(endpoint, monkeypatch):
    """The endpoint, with every SDK's variables pointing at it."""
    for sdk in sdks_of([], {}).values():
        for variable in sdk.variables:
            monkeypatch.setenv(variable, f"http://127.0.0.1:{endpoint.port}{sdk.suffix}")
    return endpoint
