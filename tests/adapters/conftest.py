from functools import cache

import pytest
from adapters import bases

from skysift.models.catalogue import open_model


@pytest.fixture(scope="session")
def base_of(tmp_path_factory):
    return cache(lambda family: open_model(bases.BUILDERS[family](tmp_path_factory.mktemp(family))))
