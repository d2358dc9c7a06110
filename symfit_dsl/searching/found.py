"""What a method of search hands back."""

from typing import NamedTuple


class Step(NamedTuple):
    """A row of the path. `size` counts coefficients."""

    action: str
    added: str
    dropped: str
    size: int
    rss: float
    criterion: float


class Found(NamedTuple):
    """`terms` and `definitions` are formula text, and `notes` are lines of the summary."""

    terms: list[str]
    definitions: list[str]
    criterion: str
    path: list[Step]
    notes: list[tuple[str, str]]
