import pytest

from skysift.demo.flight import render_flight


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    return render_flight(tmp_path_factory.mktemp("flight"))
