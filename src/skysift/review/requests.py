"""What the page may send. Anything else is refused before it can change something."""

import unicodedata
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from skysift.review.edits import Action
from skysift.review.export import Format
from skysift.review.queries import Showing
from skysift.review.state import Filter


def _label(text: str) -> str:
    if not text.strip() or any(unicodedata.category(letter) == "Cc" for letter in text):
        raise ValueError("a label is one line of text")
    return text


Label: TypeAlias = Annotated[str, Field(max_length=200), AfterValidator(_label)]
Corners: TypeAlias = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Score: TypeAlias = Annotated[FiniteFloat, Field(ge=0, le=1)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FromTab(_Body):
    tab: Annotated[str, Field(min_length=1, max_length=64)]


class InView(FromTab):
    threshold: Score = 0
    hidden: list[str] = []

    @property
    def view(self) -> Filter:
        return Filter(self.threshold, self.hidden)


class GalleryPage(InView):
    showing: Showing = "all"
    grouped: bool = False
    after: tuple[Score, str] | None = None


class Named(FromTab):
    boxes: list[tuple[int, str]]
    """Each by its picture and id."""


class Judgement(Named):
    action: Action
    label: Label | None = None
    corners: Corners | None = None
    whole: bool = False

    @model_validator(mode="after")
    def _one_moves(self) -> Self:
        if self.corners and (self.whole or len(self.boxes) != 1):
            raise ValueError("corners are for one box")
        return self


class NewBox(_Body):
    label: Label
    box: Corners
    score: Score = 1


class Addition(FromTab):
    picture: int
    boxes: list[NewBox]


class Check(InView):
    picture: int
    checked: bool


class Trial(InView):
    picture: int
    find: Annotated[str, Field(max_length=1000)]


class Export(InView):
    format: Format
