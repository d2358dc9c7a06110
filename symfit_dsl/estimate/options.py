"""The options of a fit, checked once at the entrance."""

import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from symfit_dsl.errors import OptionError, one_of

if TYPE_CHECKING:
    from symfit_dsl.compiler.model import Model
    from symfit_dsl.estimate.sample import Sample
    from symfit_dsl.estimate.solution import Solution

METHODS = ("auto", "gauss-newton", "lm", "trf", "dogbox")
CRITERIA = ("reml", "gcv")
COVARIANCES = ("classic", "HC0", "HC1", "HC2", "HC3")
LOSSES = ("squared", "huber", "soft_l1", "cauchy", "tukey")


class Regulariser:
    """A `method` that takes the place of least squares for a term formula."""

    def solve(self, model: "Model", sample: "Sample", options: "Options") -> "Solution":
        raise NotImplementedError


class Options(NamedTuple):
    """`weighting` is "weights" or "sigma" if one was given, and `weighted_by` describes it. What
    was given as the method is a `method` of descent, a `criterion` of smoothness or a
    `regulariser`, which a loaded fit has as text."""

    start: Mapping[str, float] = {}
    weighting: str = ""
    weighted_by: str = ""
    loss: str = "squared"
    cov: str = "classic"
    method: str = "auto"
    aliased: str = "raise"
    seed: int = 0
    noise: Mapping[str, str] = {}  # each input whose noise was declared, with a description
    criterion: str = ""
    regulariser: Regulariser | None = None

    @property
    def known_sigma(self) -> bool:
        return self.weighting == "sigma"

    @property
    def is_plain(self) -> bool:
        """Whether this is least squares, with the usual errors and by any means."""
        usual = (self.loss, self.cov, self.method) == ("squared", "classic", "auto")
        return usual and not (self.noise or self.criterion or self.regulariser)


def check_options(
    start: Any,
    weights: Any,
    sigma: Any,
    loss: Any,
    cov: Any,
    method: Any,
    aliased: Any,
    seed: Any,
    noise: Any,
) -> Options:
    weighting, given = weighting_of(weights, sigma)
    if one_of(cov, "cov", COVARIANCES) != "classic" and weighting == "sigma":
        raise OptionError(
            f"sigma says that the errors are known, and cov={cov!r} estimates them from the "
            "residuals. Pass weights=1/sigma^2 instead of sigma."
        )
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise OptionError(f"seed must be a whole number from 0 up, not {seed!r}.")
    regulariser = method if isinstance(method, Regulariser) else None
    if isinstance(method, type) and issubclass(method, Regulariser):
        raise OptionError(f"Call it to choose its settings: method={method.__name__}().")
    word = "auto" if regulariser else one_of(method, "method", METHODS + CRITERIA)
    return Options(
        _starts(start),
        weighting,
        _described(given),
        one_of(loss, "loss", LOSSES),
        cov,
        "auto" if word in CRITERIA else word,
        one_of(aliased, "aliased", ("raise", "drop")),
        int(seed),
        {} if noise is None else {n: _described(size) for n, size in check_noise(noise).items()},
        word if word in CRITERIA else "",
        regulariser,
    )


def _described(given: Any) -> str:
    """As it would be typed, or empty for an array."""
    return (
        repr(given)
        if isinstance(given, str)
        else f"{given:g}"
        if isinstance(given, int | float)
        else ""
    )


def check_noise(noise: Any) -> Mapping[str, Any]:
    if not isinstance(noise, Mapping) or not all(isinstance(name, str) for name in noise):
        raise OptionError('noise gives a standard deviation for each input, as in {"x": 0.1}.')
    return noise


def weighting_of(weights: Any, sigma: Any) -> tuple[str, Any]:
    if weights is not None and sigma is not None:
        raise OptionError("Give either weights, which are relative, or sigma, which is absolute.")
    return ("sigma", sigma) if sigma is not None else ("weights" * (weights is not None), weights)


def _starts(start: Any) -> dict[str, float]:
    if start is None:
        return {}
    if not hasattr(start, "items"):
        raise OptionError('start gives values by name, as in {"Km": 0.1}.')
    return {str(name): finite(value, f"The start of {name}") for name, value in start.items()}


def whole_number(value: Any, option: str, least: int, most: int | None = None) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        reach = "up" if most is None else f"to {most:,}"
        raise OptionError(f"{option} must be a whole number from {least} {reach}, not {value!r}.")
    return int(value)


def finite(value: Any, what: str) -> float:
    if not isinstance(value, float | int | numbers.Real) or not math.isfinite(value):
        raise OptionError(f"{what} must be a finite number, not {value!r}.")
    return float(value)
