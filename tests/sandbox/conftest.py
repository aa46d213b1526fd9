from contextlib import closing

import docker
import pytest

from evalledger.sandbox import Engine, Limits


@pytest.fixture(scope="session")
def api(docker_image):
    """The engine as seen from outside the sandbox."""
    with closing(docker.from_env()) as client:
        yield client.api


@pytest.fixture
def engine(docker_image):
    with closing(Engine()) as engine:
        yield engine


@pytest.fixture
def start(engine, docker_image):
    return lambda image=docker_image, **limits: engine.start(
        engine.resolve(image), Limits(**limits)
    )


@pytest.fixture(scope="session")
def derive(api, docker_image):
    """Makes an image from the test image, with a command run as root and Dockerfile lines."""
    images = []

    def derive(command="true", changes=()):
        host = api.create_host_config(network_mode="none")
        container = api.create_container(docker_image, ["sh", "-c", command], host_config=host)
        try:
            api.start(container)
            assert api.wait(container)["StatusCode"] == 0
            images.append(api.commit(container, changes=list(changes))["Id"])
        finally:
            api.remove_container(container, force=True)
        return images[-1]

    yield derive
    for image in images:
        api.remove_image(image, force=True)
