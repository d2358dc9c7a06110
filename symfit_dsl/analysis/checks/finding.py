"""What a check reports."""

import textwrap
from typing import NamedTuple

MAX_RATIO = 1000.0


def format_ratio(ratio: float, digits: int = 3) -> str:
    """Format a ratio of residual statistics. A very large one may have only round-off error as
    its denominator, so no value above `MAX_RATIO` is quoted."""
    if ratio >= MAX_RATIO:
        return f"over {MAX_RATIO:,.0f}"
    return f"{float(f'{ratio:.{digits}g}'):g}"


class Finding(NamedTuple):
    """`figure` is the number that the message quotes. A `serious` one appears in the summary."""

    code: str
    message: str
    figure: float
    serious: bool = True


class Findings(list[Finding]):
    def __repr__(self) -> str:
        lines = (
            textwrap.fill(f"{each.code}: {each.message}", 100, subsequent_indent="  ")
            for each in self
        )
        return "\n".join(lines) or "No findings."
