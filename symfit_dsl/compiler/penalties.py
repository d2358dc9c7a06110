"""Which coefficients are penalised, and by how much each adds to a curve's roughness."""

import collections
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.coding import ONE, Column
from symfit_dsl.compiler.layout import Layout
from symfit_dsl.compiler.symbols import Substitution, parts, position, stored
from symfit_dsl.errors import FormulaError, Place
from symfit_dsl.terms.base import Penalised
from symfit_dsl.terms.basis import Basis


class Shrunk(NamedTuple):
    """One curve, such as a level's. `roughness` has a row for each penalty, with an entry for each
    of the coefficients at `positions`. `df`, if given, is what they must take up between them."""

    name: str
    positions: Array
    roughness: Floats
    df: float | None
    place: Place
    is_network: bool = False


def shrunk_terms(layout: Layout, state: Floats) -> list[Shrunk]:
    members = collections.defaultdict(list)
    for j, column in enumerate(layout.columns):
        if column.curve:
            members[column.curve].append(j)
    penalties: dict[int, Floats] = {}
    for i, (basis, learned) in enumerate(zip(layout.plan.bases, layout.states, strict=True)):
        if isinstance(basis.term, Penalised):
            numbers = {
                key: state[position(node)] if node.is_Symbol else stored(state, node)
                for key, node in learned.items()
            }
            penalties[i] = basis.term.penalties(**numbers)
    terms = []
    for name, positions in members.items():
        if not layout.columns[positions[0]].modes:
            terms.append(_network(layout, name, np.array(positions)))
            continue
        modes = np.array([layout.columns[j].modes for j in positions])  # column, atom, (term, mode)
        roughness = [penalties[atom[0, 0]][:, atom[:, 1]] for atom in modes.swapaxes(0, 1)]
        bases = [layout.plan.bases[i] for i in modes[0, :, 0]]
        given = [df for basis in bases if (df := getattr(basis.term, "df", None)) is not None]
        place = bases[0].node.place
        if given and len(bases) > 1:
            raise FormulaError("A product of smooths has no df. Write smooth(x, z, df=…).", place)
        df = given[0] - 1 if given else None  # which counted the constant
        terms.append(Shrunk(name, np.array(positions), np.vstack(roughness), df, place))
    return terms


def _network(layout: Layout, name: str, positions: Array) -> Shrunk:
    """One decay for the hidden weights, and another for the output weights."""
    pairs = zip(layout.plan.predictors, layout.written, strict=True)
    own = [predictor for predictor, part in pairs if predictor.curve == name for _ in part.columns]
    is_output = np.array([predictor.is_plain for predictor in own], dtype=float)
    return Shrunk(name, positions, np.array([1 - is_output, is_output]), None, own[0].place, True)


def rough_columns(layout: Layout, state: Floats) -> Array:
    """Whether a penalty bears on each coefficient. A smooth's straight line is free of it."""
    rough = np.zeros(len(layout.names), dtype=bool)
    for term in shrunk_terms(layout, state) if layout.is_penalised else ():
        rough[term.positions] = term.roughness.any(axis=0)
    return rough


def multiplier(layout: Layout, column: Column) -> Column:
    """What multiplies a smooth in this column of it, such as a level's indicator."""
    own = {state for i, _ in column.modes for state in layout.states[i].values()}
    modes = (p for p in parts(column.numeric) if isinstance(p, Basis) and p.args[1] in own)
    return column._replace(numeric=Substitution(dict.fromkeys(modes, ONE))(column.numeric))
