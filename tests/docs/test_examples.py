"""Each page's examples are run from top to bottom, in a folder that has the inputs they name."""

import re
from itertools import pairwise
from pathlib import Path

import cyclopts
import pytest
from docs.inputs import place
from docs.manual import PAGES, blocks, commands, page_commands, spans

import skysift
from skysift.cli.main import run
from skysift.training.adapt_recipe import read_adapt_recipe

# By a pattern that the command matches from its start. Any other command has to succeed.
NOT_RUN = {
    "make ": "installs packages",
    "pip install ": "installs packages",
    "trtexec ": "needs TensorRT and a GPU",
    "torchrun ": "needs several GPUs, the whole dataset and a download",
    "skysift detect rtsp://": "needs that camera",
    r"skysift detect .* --ray \d": "needs that cluster",
    "skysift reproduce .* --coco .* --out ": "needs the whole datasets and a download",
}
RUN_KINDS, SHOWN_KINDS = {"sh", "python", "toml"}, {"text", "json"}


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: page.name)


def is_excused(words):
    return any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN)


def examples(page):
    return [(kind, text) for kind, text in blocks(page) if kind in RUN_KINDS]


def lay_out(page, inputs, folder):
    """Give the page what it names, except what it makes itself."""
    named = set(re.findall(r"[\w./-]*\w", " ".join(text for _, text in examples(page))))
    pairs = (pair for words in page_commands(page) for pair in pairwise(words))
    for name in (named & inputs.keys()) - {value for option, value in pairs if option == "--out"}:
        place(inputs.get(f"{page.name}:{name}", inputs[name]), folder / name)


@pages_with(examples)
@pytest.mark.usefixtures("tiny_hub", "uncompiled", "one_step", "editor", "reviewer")
def test_the_examples_run(page, inputs, tmp_path, monkeypatch):
    lay_out(page, inputs, tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"skysift": skysift}
    for kind, text in examples(page):
        if kind == "python":
            exec(compile(text, f"an example of {page.name}", "exec"), names)
        elif kind == "toml":
            Path("recipe.toml").write_text(text, encoding="utf-8")
            read_adapt_recipe("recipe.toml")
        else:
            for words in (words for words in commands(text) if not is_excused(words)):
                assert words[0] == "skysift", f"say in NOT_RUN why {words} cannot be run"
                assert run(words[1:]) == 0, words
                if "--out" in words:
                    assert Path(words[words.index("--out") + 1]).exists(), words


@pytest.fixture
def parse(monkeypatch):
    """Gives the real command line's complaint about some arguments, and runs nothing."""

    def only_parse(app, words, **_):
        complaints.append(None)
        try:
            app.parse_args(words, exit_on_error=False, print_error=False)
        except cyclopts.CycloptsError as error:
            complaints.append(error)

    def parse(words):
        run(words)
        return complaints[-1]

    complaints = []
    monkeypatch.setattr(cyclopts.App, "__call__", only_parse)
    return parse


def test_commands_that_are_not_run_parse(parse):
    lines = [words for page in PAGES for words in page_commands(page) if is_excused(words)]
    ours = [words[words.index("skysift") + 1 :] for words in lines if "skysift" in words]
    assert ours and [(words, str(error)) for words in ours if (error := parse(words))] == []
    assert parse(["detect", "a", "--find", "car", "--out", "b", "--no-such-option"])


def test_commands_within_sentences_parse_as_far_as_they_go(parse):
    texts = {text for page in PAGES for text in spans(page) if text.startswith("skysift ")}
    errors = {text: parse(commands(text)[0][1:]) for text in texts}
    fine = type(None), cyclopts.MissingArgumentError
    assert texts and {text: str(e) for text, e in errors.items() if not isinstance(e, fine)} == {}


def test_every_excuse_is_needed():
    lines = [" ".join(words) for page in PAGES for words in page_commands(page)]
    assert [own for own in NOT_RUN if not any(re.match(own, line) for line in lines)] == []


@pages_with(blocks)
def test_no_example_hides_under_another_language(page):
    assert {kind for kind, _ in blocks(page)} <= RUN_KINDS | SHOWN_KINDS
