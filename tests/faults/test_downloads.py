"""Downloads through the hub's real client, and the caches behind them."""

import hashlib
import random
import re
import shutil
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from faults.hub import Hub
from faults.mutations import damage_bytes
from huggingface_hub import constants

from skysift import files
from skysift.errors import UsageError
from skysift.models import catalogue, checkpoint, fallback, hub
from skysift.models.embeddings import embed_prompts
from skysift.models.text import encode, load_encoder
from skysift.models.yolo_world import weights
from skysift.models.yolo_world.released import open_released

WEIGHTS = "model.safetensors"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYSIFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(encoder, tmp_path, monkeypatch):
    server = Hub({path.name: path.read_bytes() for path in encoder.iterdir()})
    # What HF_ENDPOINT and HF_HOME come to when the client is imported.
    template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in {
        "ENDPOINT": server.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.address)
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda _: None)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    load_encoder.cache_clear()
    yield server
    server.close()
    load_encoder.cache_clear()


def test_a_model_is_downloaded_once_and_without_telemetry(server, encoder):
    server.files |= {"pytorch_model.bin": b"spare", "onnx/config.json": b"{}"}
    folder = hub.model_folder("a/b")
    assert {path.name for path in folder.iterdir()} == {path.name for path in encoder.iterdir()}
    assert not any("torch" in agent for _, _, agent in server.requests)
    server.close()
    np.testing.assert_array_equal(encode("a/b", ["car"]), encode(str(encoder), ["car"]))


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer_config.json"])
def test_a_download_that_breaks_off_is_not_taken_for_a_model(server, name):
    server.cut.add(name)
    with pytest.raises(hub.UnavailableError, match="cannot download a/b: peer closed"):
        hub.model_folder("a/b")
    assert hub.cached_folder("a/b") is None
    server.cut.clear()
    assert (hub.model_folder("a/b") / name).read_bytes() == server.files[name]


def test_ctrl_c_does_not_wait_for_a_download(server):
    class Stalling(set):
        def __contains__(self, name):
            if name == WEIGHTS:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                server.closing.wait()
            return False

    server.cut, before = Stalling(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            hub.model_folder("a/b")
    finally:
        signal.signal(signal.SIGINT, before)
    assert sum(WEIGHTS in path for verb, path, _ in server.requests if verb == "GET") == 1
    assert hub.cached_folder("a/b") is None


@pytest.mark.parametrize("network", ["refusing", "silent"])
def test_without_a_network_auto_asks_once_and_says_so_once(server, network, monkeypatch):
    monkeypatch.setattr(hub, "_TIMEOUT", 0.3)
    server.silent = True
    if network == "refusing":
        server.close()
    with pytest.raises(UsageError, match="never learned 'boat'") as raised:
        fallback.open_fallback("boat")
    assert str(raised.value).count(f"no answer from {server.address}") == 1
    assert len(server.requests) <= 1


def test_what_the_hub_lacks_is_named_before_any_large_download(server):
    with pytest.raises(UsageError, match="nobody/model: there is no such model"):
        catalogue.open_model("nobody/model")
    del server.files["config.json"]
    with pytest.raises(UsageError, match="lacks a configuration"):
        hub.model_folder("a/b")
    assert not any(WEIGHTS in path for _, path, _ in server.requests)


def test_a_full_disk_is_not_blamed_on_the_network(server, full_disk):
    with full_disk(20_000), pytest.raises(UsageError, match="hub: File too large"):
        hub.model_folder("a/b")
    assert (hub.model_folder("a/b") / WEIGHTS).read_bytes() == server.files[WEIGHTS]


@pytest.mark.parametrize("name", [WEIGHTS, "config.json", "tokenizer.json"])
def test_the_advice_for_a_damaged_download_works(server, name):
    (hub.model_folder("a/b") / name).write_bytes(server.files[name][:100])
    with pytest.raises(UsageError, match="damaged or incomplete") as raised:
        encode("a/b", ["car"])
    advised = re.search("delete (.*) to download it again", str(raised.value))[1]
    assert advised.startswith(constants.HF_HUB_CACHE)
    shutil.rmtree(advised)
    assert encode("a/b", ["car"]).shape == (1, 32)


def test_a_damaged_file_with_a_known_checksum_is_downloaded_again(server, monkeypatch):
    entry, content = catalogue.CATALOGUE["yolo-world-v2-s"], b"weights"
    server.files[entry.file] = content
    entry = replace(entry, sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(catalogue.CATALOGUE, "yolo-world-v2-s", entry)
    monkeypatch.setattr(catalogue, "open_released", lambda path, _: path.read_bytes())
    hub.download(entry.repository, entry.file).write_bytes(b"damaged")
    assert catalogue._open("yolo-world-v2-s") == content


def test_a_damaged_or_unusable_cache_changes_no_embedding(cache):
    vector = np.linspace(-1, 1, 200, dtype=np.float32)

    def check():
        np.testing.assert_array_equal(embed_prompts("a/b", ["car"], lambda *_: [vector]), [vector])

    check()
    (entry,) = (path for path in cache.rglob("*") if path.is_file())
    sound = entry.read_bytes()
    for seed in range(40):
        entry.write_bytes(damage_bytes(sound, random.Random(seed)))
        check()
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    check()


def test_a_damaged_note_of_a_checksum_is_not_believed(cache, monkeypatch):
    monkeypatch.setattr(files, "_WORTH_REMEMBERING", 0)
    expected = files.remembered_sha256(catalogue.STARTER)
    for filler in (b"\0", b"\xff"):
        next((cache / "checksums").iterdir()).write_bytes(filler * 64)
        assert files.remembered_sha256(catalogue.STARTER) == expected


def test_a_damaged_conversion_is_made_again(cache, tmp_path, monkeypatch):
    def convert(_, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(catalogue.STARTER, target)

    monkeypatch.setattr(weights, "convert", convert)
    (tmp_path / "world.pt").touch()
    converted = open_released(tmp_path / "world.pt", "world").file
    converted.write_bytes(converted.read_bytes()[:-4096] + bytes(4096))
    again = open_released(tmp_path / "world.pt", "world").file
    assert files.sha256(again) == files.sha256(catalogue.STARTER)
    assert checkpoint.read_card(again).closed
