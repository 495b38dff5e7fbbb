import pytest

from support.security import secure


@pytest.fixture(scope="package")
def _shared_secured(server_type, tmp_path_factory):
    node = secure(server_type(tmp_path_factory.mktemp("secured")))
    with node.server:
        yield node


@pytest.fixture
def secured(_shared_secured):
    """A node with a listener of each protocol, and no authorizer."""
    yield _shared_secured
    assert "Traceback" not in (log := _shared_secured.server.log()), log
    assert "s3cret" not in log


@pytest.fixture
def start_secured(server_type, tmp_path):
    """Start such a node of this test's own, with some settings."""
    started = []

    def start(settings=None):
        started.append(secure(server_type(tmp_path / f"node-{len(started)}"), settings))
        started[-1].server.start()
        return started[-1]

    yield start
    for node in started:
        node.server.kill()
    for node in started:
        assert "Traceback" not in node.server.log(), node.server.log()
