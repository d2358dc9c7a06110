"""The columns of a linear predictor: exactly those that keep full rank.

Crossing the factors a and b spans four independent parts: the constant, a's contrasts, b's, and
their products. So a term with factors F spans one part for each subset of F. Terms are taken with
the fewest factors first, and each gets the parts that no other has spanned yet. Two parts that
differ by one factor, such as {b} and {a, b}, then merge into one in which that factor keeps all its
levels. Each numeric column that multiplies the factors has this bookkeeping to itself.

The method is that of patsy's `redundancy` module, by Nathaniel Smith.
"""

import collections
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from symfit_dsl.compiler.records import Effect, Family, Grouping, Predictor, Quantity
from symfit_dsl.compiler.scope import located
from symfit_dsl.compiler.symbols import symbol
from symfit_dsl.limits import Limits
from symfit_dsl.terms.factor import Cell

ONE = sympy.S.One


class Column(NamedTuple):
    """`numeric` times the factors' `cells`. `term` names its effect, and `atoms` are that one's.

    A penalised column is part of the `curve` of that name. For each penalised term in it, `modes`
    has the term's place among the plan's bases, and the column's among the term's. For `role`
    and `gives_way`, see `Penalised.roles`.
    """

    name: str
    numeric: sympy.Expr = ONE
    cells: tuple[Cell, ...] = ()
    term: str = ""
    atoms: frozenset[str] = frozenset()
    curve: str = ""
    modes: tuple[tuple[int, int], ...] = ()
    role: sympy.Expr | None = None
    gives_way: bool = False

    @property
    def value(self) -> sympy.Expr:
        return sympy.Mul(self.numeric, *(cell.node(symbol("v", cell.slot)) for cell in self.cells))


class Members(NamedTuple):
    """The columns of a learned basis, and the one with which they span the constant."""

    columns: list[Column]
    completes: str
    constant: Column | None
    smoothed: int = 0  # inputs


class Coder:
    def __init__(
        self, bases: Sequence[Members], levels: Mapping[int, Sequence[Any]], limits: Limits
    ) -> None:
        self.bases = bases
        self.levels = levels
        self.limits = limits

    def columns(self, predictor: Predictor) -> list[Column]:
        spanned: dict[sympy.Expr, set[frozenset[Hashable]]] = collections.defaultdict(set)
        completed = None if predictor.intercept else self._spline_for_constant(predictor.effects)
        if predictor.intercept or completed:
            spanned[ONE].add(frozenset())
        found, room = {}, self.limits.columns
        for effect in sorted(predictor.effects, key=self._complexity):
            found[id(effect)] = list(
                self._effect_columns(effect, spanned, effect is completed, room)
            )
            room -= len(found[id(effect)])
        columns = [Column("Intercept", term="Intercept")] * predictor.intercept
        for effect in predictor.effects:
            atoms = frozenset(atom.name for atom in effect.atoms)
            ordered = sorted(found[id(effect)], key=lambda entry: entry[0])
            columns += [column._replace(term=effect.name, atoms=atoms) for _, column in ordered]
        return columns

    def _complexity(self, effect: Effect) -> tuple[int, int]:
        families = (self.bases[atom.learner] for atom in effect.atoms if isinstance(atom, Family))
        return len(self._factors(effect)), sum(family.smoothed for family in families)

    def _spline_for_constant(self, effects: Sequence[Effect]) -> Effect | None:
        """Without an intercept, the first factor or spline spans the constant."""
        for effect in effects:
            first = effect.atoms[0]
            if all(self._identity(atom) is not None for atom in effect.atoms):
                return None
            alone = len(effect.atoms) == 1 and isinstance(first, Family)
            if alone and self.bases[first.learner].completes == "alone":  # type: ignore[union-attr]
                return effect
        return None

    def _identity(self, atom: Quantity | Family | Grouping) -> Hashable | None:
        """What makes two atoms the same factor, or None if the atom does not act as one."""
        if isinstance(atom, Family) and self.bases[atom.learner].completes == "always":
            return "basis", atom.learner
        return atom.slot if isinstance(atom, Grouping) else None

    def _factors(self, effect: Effect) -> dict[Hashable, int]:
        """Each factor of the effect, with its place among the atoms."""
        places = {self._identity(atom): i for i, atom in enumerate(effect.atoms)}
        return {identity: place for identity, place in places.items() if identity is not None}

    def _options(self, atom: Quantity | Family | Grouping, full: bool) -> list[Column]:
        if isinstance(atom, Quantity):
            return [Column(atom.name, atom.value)]
        if isinstance(atom, Family):
            columns, _, constant, _ = self.bases[atom.learner]
            return [constant, *columns] if full and constant else columns
        with located(atom.node):
            cells = atom.term.cells(atom.slot, self.levels[atom.slot], full)
        return [Column(f"{atom.name}[{label}]", ONE, (cell,)) for label, cell in cells]

    def _effect_columns(
        self,
        effect: Effect,
        spanned: dict[sympy.Expr, set[frozenset[Hashable]]],
        full: bool,
        room: int,
    ) -> Iterator[tuple[tuple[int, ...], Column]]:
        """Each new column, with a key that sorts the first atom fastest, as in R."""

        def crossed(options: dict[int, list[Column]], room: int) -> Iterator[dict[int, int]]:
            excess = math.prod(map(len, options.values())) - room
            self.limits.check("columns", self.limits.columns + excess, effect.place)
            for choice in itertools.product(*(range(len(each)) for each in options.values())):
                yield dict(zip(options, choice, strict=True))

        factors = self._factors(effect)
        self.limits.check("columns", 2 ** len(factors), effect.place)
        numeric = {
            place: self._options(atom, full)
            for place, atom in enumerate(effect.atoms)
            if self._identity(atom) is None
        }
        roles = {}
        for chosen in crossed(numeric, room):
            picked = [numeric[place][i] for place, i in chosen.items()]
            value = sympy.Mul(*(column.numeric for column in picked))
            if smooths := [column for column in picked if column.role is not None]:
                role = sympy.Mul(*(c.numeric if c.role is None else c.role for c in picked))
                roles[role] = spanned[value]
                if all(column.gives_way for column in smooths):
                    spanned[value] |= spanned[role]
            completing = full and value == ONE
            for rank, piece in enumerate(
                [{}] if completing else _pieces(list(factors), spanned[value])
            ):
                coded = {
                    factors[f]: self._options(effect.atoms[factors[f]], piece[f]) for f in piece
                }
                for levels in crossed(coded, room):
                    picks = sorted((chosen | levels).items())
                    column = _product([(numeric | coded)[place][i] for place, i in picks], effect)
                    room -= 1
                    yield (rank, *(i for _, i in reversed(picks))), column
        for role, parts in roles.items():  # only now, as many columns of one effect have one role
            spanned[role] |= parts


def _pieces(
    factors: list[Hashable], spanned: set[frozenset[Hashable]]
) -> list[dict[Hashable, bool]]:
    """The parts not yet spanned, merged, each as factor → whether it keeps all its levels."""
    subsets = (s for size in range(len(factors) + 1) for s in itertools.combinations(factors, size))
    new = [subset for subset in subsets if frozenset(subset) not in spanned]
    spanned.update(map(frozenset, new))
    pieces = {frozenset((factor, False) for factor in subset): None for subset in new}
    for factor in factors:
        for piece in [piece for piece in pieces if (factor, False) in piece]:
            if (rest := piece - {(factor, False)}) in pieces:
                del pieces[piece], pieces[rest]
                pieces[rest | {(factor, True)}] = None
    return [dict(piece) for piece in sorted(pieces, key=len)]


def _product(columns: list[Column], effect: Effect) -> Column:
    if len(columns) == 1:
        return columns[0]
    numeric = [column.numeric for column in columns if column.numeric is not ONE]
    modes = tuple(mode for column in columns for mode in column.modes)
    return Column(
        ":".join(column.name for column in columns) or effect.name,
        numeric[0] if len(numeric) == 1 else sympy.Mul(*numeric),
        tuple(sorted(cell for column in columns for cell in column.cells)),
        curve=":".join(column.curve or column.name for column in columns) if modes else "",
        modes=modes,
    )
