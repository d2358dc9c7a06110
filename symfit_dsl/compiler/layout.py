"""A plan's coefficients and columns, once its levels and numbers of knots are known.

A layout depends on no other learned value, so one serves every data set of the same shape.
"""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from symfit_dsl.compiler.calculus import derivative, is_linear
from symfit_dsl.compiler.centring import Centring, Conversion, Entry
from symfit_dsl.compiler.coding import Coder, Column, Members
from symfit_dsl.compiler.curve import Curve, Part
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.records import Family, Predictor, Source
from symfit_dsl.compiler.scope import located
from symfit_dsl.compiler.symbols import Stored, Substitution, Vector, symbol, symbols_in
from symfit_dsl.errors import FormulaError
from symfit_dsl.terms.base import Penalised
from symfit_dsl.terms.fitted import FittedTerm

# For each basis, the name and length of all that it learned. The length of a number is None.
Shapes: TypeAlias = tuple[tuple[tuple[str, int | None], ...], ...]
Levels: TypeAlias = tuple[tuple[Any, ...], ...]

_MANY_LEVELS, _TOO_MANY_LEVELS = 100, 1000


class Form(NamedTuple):
    """One way to write the model: a curve for each response, and T for its coefficients."""

    curves: tuple[Curve, ...]
    conversion: Conversion


class Layout:
    """`parts` are the linear predictors in the order of their coefficients. An equation that is
    linear in its parameters is `is_direct` like a term formula: its `means` are single parts."""

    def __init__(self, plan: Plan, shapes: Shapes, levels: Levels) -> None:
        self.plan = plan
        self.levels = dict(zip(plan.sources, levels, strict=True))
        self.state_count = plan.scope.state_count
        self.families: dict[sympy.Basic, str] = {}  # the name of the term that learned each state
        self.states: list[dict[str, sympy.Basic]] = []  # what each basis learned
        coder = Coder(list(self._bases(shapes)), self.levels, plan.limits)
        self.written = list(self._parts(coder))
        self.columns = [column for part in self.written for column in part.columns]
        self.names = tuple(column.name for column in self.columns)
        self._check_names()
        self.penalised = np.array([bool(column.curve) for column in self.columns])
        self.has_networks = any(predictor.curve for predictor in plan.predictors)
        self.is_penalised = bool(self.penalised.any())
        self.has_functions = any(
            isinstance(basis.term, FittedTerm) and state
            for basis, state in zip(plan.bases, self.states, strict=True)
        )
        counts = [len(part.columns) for part in self.written]
        self.low, self.high = np.repeat([p.bounds for p in plan.predictors], counts, axis=0).T
        self.is_bounded = bool(np.isfinite([self.low, self.high]).any())
        self.means = [response.mean for response in plan.responses] or [self.written[0].symbol]
        parameters = {part.symbol for part in self.written}
        self.is_linear = all(is_linear(mean, parameters) for mean in self.means)
        self.is_direct = self.is_linear and (plan.roles.is_terms or len(self.means) == 1)
        self.parts = self.written
        if self.is_direct and not plan.roles.is_terms:
            self.parts = [self._merged(self.means[0])]
            self.means = [self.parts[0].symbol]
        self.centres: dict[sympy.Expr, int] = {}
        self._forms = functools.lru_cache(maxsize=8)(self._form)
        self.working = self._form(None, itertools.count(self.state_count))

    def _bases(self, shapes: Shapes) -> Iterator[Members]:
        atoms = (a for p in self.plan.predictors for effect in p.effects for a in effect.atoms)
        families = {atom.learner: atom for atom in atoms if isinstance(atom, Family)}
        for i, ((term, node, _), shape) in enumerate(zip(self.plan.bases, shapes, strict=True)):
            state = {name: self._new_state(length, term.in_bulk) for name, length in shape}
            self.states.append(state)
            name, inputs, _ = families[i]
            self.families |= dict.fromkeys(state.values(), name)
            with located(node):
                values = [sympy.S(value) for value in term.columns(*term.inputs, **state)]
                names = term.names(name, inputs, len(values))
            constant = None
            if term.completes != "never":
                constant = Column(f"{name}[0]", term.constant(*term.inputs, **state))
            columns = list(map(Column, names, values))
            if isinstance(term, Penalised):
                columns = [
                    columns[j]._replace(curve=name, modes=((i, j),), role=role, gives_way=gives_way)
                    for j, (role, gives_way) in enumerate(term.roles(*term.inputs, **state))
                ]
            yield Members(
                columns, term.completes, constant, len(inputs) * isinstance(term, Penalised)
            )

    def _new_state(self, length: int | None, in_bulk: bool) -> sympy.Basic:
        first = self.state_count
        self.state_count += 1 if length is None else length
        if in_bulk and length is not None:
            return Stored(first, self.state_count)
        symbols = [symbol("s", slot) for slot in range(first, self.state_count)]
        return symbols[0] if length is None else Vector(*symbols)

    def _parts(self, coder: Coder) -> Iterator[Part]:
        start = 0
        for predictor in self.plan.predictors:
            columns = _columns(predictor, coder)
            if not columns:
                raise FormulaError("There is no term here to fit.", predictor.place)
            yield Part(predictor.symbol, tuple(columns), predictor.offset, start)
            start += len(columns)
            self.plan.limits.check("columns", start, predictor.place)

    def _check_names(self) -> None:
        for name, count in collections.Counter(self.names).items():
            if count > 1:
                raise FormulaError(
                    f"Two coefficients would be called {name!r}. Rename a column, or name one of "
                    "the terms with a definition such as `u = spline(x)`.",
                    self.plan.roles.responses[0].right.place,
                )

    def _merged(self, mean: sympy.Expr) -> Part:
        """The one linear predictor that a linear equation is."""
        columns = []
        for part in self.written:
            slope = derivative(mean, part.symbol)
            columns += [column._replace(numeric=slope * column.numeric) for column in part.columns]
        offset = Substitution({part.symbol: part.offset for part in self.written})(mean)
        return Part(self.written[0].symbol, tuple(columns), offset, 0)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @functools.cached_property
    def idle_factors(self) -> list[Source]:
        """Those with a single level, which has given them no column."""
        coded = {cell.slot for column in self.columns for cell in column.cells}
        sources = self.plan.sources.items()
        return [s for slot, s in sources if len(self.levels[slot]) == 1 and slot not in coded]

    @functools.cached_property
    def flat_parameters(self) -> list[Predictor]:
        """Those by which every mean has no slope, since they act only through conditions."""
        predictors = () if self.is_linear else self.plan.predictors
        return [
            p for p in predictors if all(derivative(mean, p.symbol) == 0 for mean in self.means)
        ]

    @functools.cached_property
    def plain(self) -> Form:
        """The columns as the formula has them, for which T is the identity."""
        return Form(self._curves(self.parts), Conversion([], len(self.names)))

    def without(self, dropped: frozenset[int] | None) -> Form:
        """The working form when dependent columns may be dropped: none is centred against those
        that are. None means that none may be."""
        return self.working if dropped is None else self._forms(dropped)

    def _form(
        self, dropped: frozenset[int] | None, free_slots: Iterator[int] | None = None
    ) -> Form:
        # Bounds and penalties are on the reported coefficients, so those stay as they are.
        bounded = np.flatnonzero(
            np.isfinite([self.low, self.high]).any(0) | self.penalised
        ).tolist()
        parts: list[Part] = []
        entries: list[Entry] = []
        for part in self.parts:
            at = part.start
            held = {i - at for i in (*(dropped or ()), *bounded)}
            centring = Centring(part.columns, held, self.centres, free_slots)
            parts.append(part._replace(columns=tuple(centring.columns)))
            entries += [e._replace(row=e.row + at, column=e.column + at) for e in centring.entries]
        # Eliminating a factor puts its columns first, and so changes which ones count as dependent.
        slot = self._largest_factor(_MANY_LEVELS if dropped is None else _TOO_MANY_LEVELS)
        return Form(self._curves(parts, slot), Conversion(entries, len(self.names)))

    def _largest_factor(self, least: int) -> int | None:
        """The slot of the factor to eliminate group by group, if one has that many levels."""
        cells = [cell for column in self.columns for cell in column.cells]
        contrasted = {cell.slot for cell in cells if cell.coding != "treatment"}
        contrasted.update(cell.slot for c in self.columns if c.curve for cell in c.cells)
        levels, slot = max(
            ((c.levels, c.slot) for c in cells if c.slot not in contrasted), default=(0, 0)
        )
        return slot if levels >= least and len(self.means) == 1 else None

    def _curves(self, parts: list[Part], slot: int | None = None) -> tuple[Curve, ...]:
        def curve(mean: sympy.Expr) -> Curve:
            used = set(symbols_in("q", mean))
            return Curve(mean, [part for part in parts if part.symbol in used], slot)

        return tuple(map(curve, self.means))


def _columns(predictor: Predictor, coder: Coder) -> list[Column]:
    if predictor.is_plain:
        return [Column(predictor.name, term=predictor.name, curve=predictor.curve)]
    if not (prefix := predictor.name and f"{predictor.name}."):
        return coder.columns(predictor)
    return [
        column._replace(
            name=prefix + column.name,
            term=prefix + column.term,
            atoms=frozenset(prefix + atom for atom in column.atoms),
            curve=predictor.curve or (column.curve and prefix + column.curve),
        )
        for column in coder.columns(predictor)
    ]


@functools.lru_cache(maxsize=128)
def layout_for(plan: Plan, shapes: Shapes, levels: Levels, types: tuple[str, ...]) -> Layout:
    """`types` tells levels apart that are equal but print differently, as True and 1 do."""
    return Layout(plan, shapes, levels)
