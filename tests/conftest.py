import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before any peer or runtime is imported, so that none of them calls home.
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    RAY_USAGE_STATS_ENABLED="0",
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep compiled graphs out of the user's cache, unless SKYSIFT_CACHE names one to reuse."""
    os.environ.setdefault("SKYSIFT_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ["YOLO_CONFIG_DIR"] = str(tmp_path_factory.mktemp("ultralytics"))


@pytest.fixture(scope="session")
def data():
    """The folder of real imagery, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SKYSIFT_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs real imagery: set SKYSIFT_DATA")
    return folder


@pytest.fixture(scope="session")
def released():
    """Opens a model from the hub, and skips the test where it cannot be had."""
    from skysift.models.catalogue import open_model
    from skysift.models.hub import UnavailableError

    def open_or_skip(name):
        try:
            return open_model(name)
        except UnavailableError:
            pytest.skip(f"{name} cannot be downloaded here")

    return open_or_skip
