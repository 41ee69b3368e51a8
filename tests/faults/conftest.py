from contextlib import contextmanager

import pytest
import tiny


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.text_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def full_disk():
    """Within it, no file can grow past this many bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
