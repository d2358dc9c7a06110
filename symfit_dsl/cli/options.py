"""Options that several commands share. The library checks their values."""

import contextlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

LEVEL = 0.95


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _names(_context: Any, _option: Any, given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for text in given for name in text.split(",")] or None


def _numbers_by_name(_context: Any, _option: Any, given: tuple[str, ...]) -> Any:
    numbers = {}
    for text in given:
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            name, _, value = pair.rpartition("=")
            numbers[name.strip()] = _number_or_text(None, None, value)
            if not name or not isinstance(numbers[name.strip()], float):
                raise click.BadParameter(f"{pair!r} is not NAME=NUMBER, as in x=0.1.")
    return numbers or None


def _number_or_text(_context: Any, _option: Any, text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _method(_context: Any, _option: Any, text: str | None) -> Any:
    if text is None:
        return None
    from symfit_dsl.estimate.regularised.spelling import method_from

    return method_from(text)


def levels_by_name(_context: Any, _option: Any, given: tuple[str, ...]) -> Any:
    levels = {}
    for text in given:
        name, equals, level = text.partition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not NAME=LEVEL, as in state=treated.")
        levels[name] = level
        with contextlib.suppress(ValueError):  # 2 and true are values, but 007 stays a label
            levels[name] = json.loads(level.lower() if level.isalpha() else level)
    return levels or None


def _by_name(flag: str, description: str) -> Callable[[Command], Command]:
    return click.option(
        flag, metavar="NAME=NUMBER", multiple=True, callback=_numbers_by_name, help=description
    )


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only those that were typed, so that the defaults are the library's."""
    return {name: value for name, value in options.items() if value is not None}


include_data = click.option(
    "--include-data", is_flag=True, help="Let the saved model hold the data rows that it needs."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
level = click.option("--level", default=LEVEL, show_default=True, help="Level of the intervals.")
output = click.option(
    "-o", "--output", default="-", metavar="PATH", help="Write here, not to standard output."
)
weighting = _together(
    click.option(
        "--weights",
        metavar="EXPRESSION",
        callback=_number_or_text,
        help="Relative precision of each row: a column, or arithmetic such as 1/x^2.",
    ),
    click.option(
        "--sigma",
        metavar="EXPRESSION",
        callback=_number_or_text,
        help="Known standard deviation of the response: a column, a number or arithmetic.",
    ),
)
corrections = _together(
    _by_name("--noise", "Standard deviation of an input's noise, whose bias is then removed."),
    click.option("--back", metavar="KIND", help="mean or median: undo a transform such as log(y)."),
)
fitting = _together(
    _by_name("--start", "A starting value. None is required. Repeat for more."),
    click.option(
        "--parameters",
        metavar="NAMES",
        multiple=True,
        callback=_names,
        help="Names that are parameters, even if they are columns or look like slips.",
    ),
    weighting,
    _by_name("--noise", "Standard deviation of an input's measurement error. Repeat for more."),
    click.option("--loss", metavar="NAME", help="squared, huber, soft_l1, cauchy or tukey."),
    click.option("--cov", metavar="NAME", help="classic, or HC0 to HC3 for unequal variances."),
    click.option(
        "--method",
        metavar="NAME",
        callback=_method,
        help="auto, gauss-newton, lm, trf or dogbox; reml or gcv; or ridge, lasso, pcr or pls, "
        'with any settings as in "pls(3, scale=True)".',
    ),
    click.option("--missing", metavar="RULE", help="drop incomplete rows (default), or raise."),
    click.option(
        "--aliased", metavar="RULE", help="raise on dependent columns (default), or drop."
    ),
    click.option("--seed", type=int, help="Seed of the search for starting values."),
)
