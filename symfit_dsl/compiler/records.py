"""What a plan is made of: responses, their linear predictors, and the terms of those."""

import math
from typing import NamedTuple

import sympy

from symfit_dsl.errors import Place
from symfit_dsl.language.syntax import Call, Node
from symfit_dsl.terms.factor import Factor


class Quantity(NamedTuple):
    name: str
    value: sympy.Expr


class Family(NamedTuple):
    """A term of several columns: `learner` indexes the plan's `bases`."""

    name: str
    inputs: tuple[str, ...]
    learner: int


class Grouping(NamedTuple):
    """A factor, whose codes kernels find at `slot`."""

    name: str
    term: Factor
    slot: int
    node: Node


class Effect(NamedTuple):
    """One term of a linear predictor: the product of its atoms."""

    name: str
    atoms: tuple[Quantity | Family | Grouping, ...]
    place: Place


class Predictor(NamedTuple):
    """`networks` are the calls that are still to be written out. A parameter that is part of one
    has its name as `curve`."""

    name: str  # empty for a term formula with one response
    symbol: sympy.Symbol
    place: Place
    is_plain: bool = True
    intercept: bool = True
    effects: tuple[Effect, ...] = ()
    offset: sympy.Expr = sympy.S.Zero
    bounds: tuple[float, float] = (-math.inf, math.inf)
    networks: tuple[Call, ...] = ()
    curve: str = ""


class Response(NamedTuple):
    name: str
    observed: sympy.Expr
    mean: sympy.Expr
    place: Place


class Source(NamedTuple):
    """Where a factor's values come from: a column of labels, or numbers that are to be coded."""

    value: sympy.Expr
    node: Node
    is_logical: bool
    is_declared: bool  # by C(…), rather than by the column's kind
