"""Sizes beyond which a formula is refused, before any work is done on it."""

from dataclasses import dataclass, fields

from symfit_dsl.errors import LimitError, OptionError, Place

_UNITS = {
    "length": "characters",
    "depth": "levels of nesting",
    "size": "operations once it is written out",
    "columns": "columns",
    "degree": "as a degree",
    "digits": "digits in a constant",
}
_DEEPEST = 100


@dataclass(frozen=True)
class Limits:
    """Pass as `limits=`: lower for formulas from strangers, higher for a very large model."""

    length: int = 200_000
    depth: int = 64
    size: int = 100_000
    columns: int = 20_000
    degree: int = 100
    digits: int = 400

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int) or value < 1:
                raise OptionError(f"The limit {field.name} must be a positive whole number.")
        if self.depth > _DEEPEST:
            raise OptionError(
                f"The limit depth is at most {_DEEPEST}, which Python's stack allows."
            )

    def check(self, limit: str, amount: float, place: Place) -> None:
        if amount > (most := getattr(self, limit)):
            raise LimitError(
                f"The formula needs more than {most:,} {_UNITS[limit]}. If that is meant, "
                f"raise the limit with limits=Limits({limit}=…).",
                place,
            )


DEFAULT_LIMITS = Limits()


def limits_or_default(limits: Limits | None) -> Limits:
    if limits is not None and not isinstance(limits, Limits):
        raise OptionError(f"limits must be made with Limits(…), not given as {limits!r}.")
    return limits or DEFAULT_LIMITS
