"""Class names, and the words that a model is asked for in their place."""

from collections.abc import Mapping, Sequence

from skysift.errors import UsageError
from skysift.vocabulary import normalise

# Names that mean something else to a text encoder than to the people who labelled them.
_MEANINGS = {"motor": "motorcycle"}


def default_prompt(name: str) -> str:
    words = normalise(name.replace("-", " ")) or name
    return _MEANINGS.get(words, words)


def prompts_for(classes: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each class's prompt: the one in `chosen`, or else its name in plain words."""
    prompts = {name: default_prompt(name) for name in classes}
    return prompts | {class_for(label, prompts): prompt for label, prompt in chosen.items()}


def classes_for(label: str, prompts: Mapping[str, str]) -> list[str]:
    """The classes that a label may mean: by exact name, else by name in plain words or prompt."""
    if label in prompts:
        return [label]
    words = default_prompt(label)
    by_name = [name for name in prompts if default_prompt(name) == words]
    return by_name or [name for name in prompts if default_prompt(prompts[name]) == words]


def class_for(label: str, prompts: Mapping[str, str]) -> str:
    """The one class that a label means."""
    fitting = classes_for(label, prompts)
    if len(fitting) > 1:
        raise UsageError(f"{label!r} could be any of the classes {', '.join(fitting)}")
    if not fitting:
        raise UsageError(f"{label!r} is not a class name or prompt; those are {', '.join(prompts)}")
    return fitting[0]
