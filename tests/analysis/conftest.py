from functools import cache

import pytest
import tiny
from adapters import bases

from skysift.models.catalogue import open_model


@pytest.fixture(scope="session")
def base_of(tmp_path_factory):
    return cache(lambda family: open_model(bases.BUILDERS[family](tmp_path_factory.mktemp(family))))


@pytest.fixture(scope="session")
def adapted(base_of, tmp_path_factory):
    """Gives the folder of an adaptation whose weights were set by `change`."""

    @cache
    def make(family, method, change=bases.stir, **options):
        pupil, folder = (
            bases.pupil_of(base_of(family), method, **options),
            tmp_path_factory.mktemp("m"),
        )
        change(pupil.network)
        pupil.save(folder / "model.safetensors")
        return folder

    return make


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    return tiny.squares(tmp_path_factory.mktemp("data") / "squares", pictures=4)
