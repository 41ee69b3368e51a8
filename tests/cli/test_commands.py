import json

import pytest

from skysift.cli.main import COMMANDS, run
from skysift.models.catalogue import open_model


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_explains_itself(command, capsys):
    assert run([command, "--help"]) == 0
    assert f"skysift {command}" in capsys.readouterr().out


def test_models_lists_names_and_licences(capsys):
    assert run(["models", "--json"]) == 0
    listed = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert {"starter", "yolo-world-v2-x", "grounding-dino-t", "owlvit", "owlv2"} <= set(listed)
    assert "non-commercial" in listed["starter"]["licence"]
    assert run(["models"]) == 0 and "GPL-3.0" in capsys.readouterr().out


def test_models_describes_one(capsys):
    assert run(["models", "starter", "--json"]) == 0
    described = json.loads(capsys.readouterr().out)
    assert described["pinwheel"] == ["P1", "P2", "P3-P4", "P4-P5"]
    assert 3_400_000 < described["parameters"] < 3_700_000


def test_auto_is_starter_where_one_model_is_needed():
    assert open_model("auto").checksum == open_model("starter").checksum


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("models startr", "there is no model startr"),
        ("models runs/best.pt", "there is no model runs/best.pt"),
        ("train nothing --data . --out run", "neither a file nor one of the recipes"),
        ("train drone --data . --out run --steps 0", "steps"),
        ("detect . --out run", "--find"),
    ],
)
def test_a_wrong_call_exits_with_2(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(words.split()) == 2
    output = capsys.readouterr()
    assert message in output.err and not output.out and not list(tmp_path.iterdir())
