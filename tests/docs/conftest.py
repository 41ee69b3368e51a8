"""The examples' surroundings: no network, tiny models, one step of training, and a user."""

import threading
import webbrowser

import pytest
import uvicorn
from docs.inputs import make_hub, make_inputs
from review.client import Tab

from skysift.models import hub
from skysift.models.text import load_encoder
from skysift.pipeline import detector
from skysift.review import server
from skysift.runtime.eager import EagerEngine, prepare
from skysift.training import background, recipe
from skysift.training.trainer import Trainer


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def tiny_hub(tmp_path_factory):
    folders = make_hub(tmp_path_factory.mktemp("hub"))

    def on_disk(repository, name):
        return folders[repository] / name if repository in folders else None

    def offline(repository, *_):
        raise hub.OfflineError(f"cannot download {repository}")

    with pytest.MonkeyPatch.context() as patch:
        # These embeddings go by the real encoders' names, and must reach no other test.
        patch.setenv("SKYSIFT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(hub, "cached_file", on_disk)
        patch.setattr(hub, "_snapshot", offline)
        load_encoder.cache_clear()
        yield
        load_encoder.cache_clear()


@pytest.fixture
def uncompiled(monkeypatch):
    """Only bundles run as graphs: compiling one for each model would take most of the time."""
    compiled = detector.open_engine

    def open_engine(model, device, precision):
        if model.graphs:
            return compiled(model, device, precision)
        return EagerEngine(prepare(model.load_network(), "cpu"))

    monkeypatch.setattr(detector, "open_engine", open_engine)


@pytest.fixture
def one_step(monkeypatch):
    read, start = recipe._read_tables, Trainer.__init__

    def small_tables(*given):
        tables = read(*given)
        for name, keys in {"optimiser": {"batch": 2}, "augment": {"size": 96}}.items():
            tables[name] = tables.get(name, {}) | keys
        return tables

    def short_start(trainer, lesson, own, *given):
        start(trainer, lesson, own.model_copy(update={"budget": recipe.Budget(steps=1)}), *given)

    monkeypatch.setattr(recipe, "_read_tables", small_tables)
    monkeypatch.setattr(Trainer, "__init__", short_start)


@pytest.fixture
def editor(monkeypatch):
    """Adds a word to each list of background words, of which a random model keeps none."""
    write = background.write_text
    monkeypatch.setattr(background, "write_text", lambda path, text: write(path, text + "water\n"))


@pytest.fixture
def reviewer(monkeypatch):
    """Whenever the review page is served: check a picture, export it, and stop the server."""
    serve, listen = uvicorn.Server.run, server.open_server

    def visit(own, sockets):
        thread = threading.Thread(target=serve, args=[own, sockets])
        thread.start()
        try:
            tab = Tab(f"http://127.0.0.1:{sockets[0].getsockname()[1]}/")
            tab.draw(0, "car", [10, 10, 60, 40])
            tab.check(0)
            tab.export("dataset")
        finally:
            own.should_exit = True
            thread.join()

    monkeypatch.setattr(uvicorn.Server, "run", visit)
    monkeypatch.setattr(server, "open_server", lambda folder, _, *rest: listen(folder, 0, *rest))
    monkeypatch.setattr(webbrowser, "open", lambda address: True)
