"""One response's mean and its Jacobian, as expressions and as kernels.

With parameters q_s = offset_s + Σ_j p_j·column_j, the chain rule gives ∂mean/∂p_j as
(∂mean/∂q_s)·column_j, so SymPy differentiates once for each parameter and not for each coefficient.

A factor with many levels can be left out of the columns. Those that differ only in its level are
then one *local* column, and each row looks up the coefficient of its own level.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.blocks import each_block
from symfit_dsl.compiler.calculus import derivative, is_kink
from symfit_dsl.compiler.coding import Column
from symfit_dsl.compiler.kernels import Kernel, kernel
from symfit_dsl.compiler.symbols import Substitution, parts, symbol, symbols_in
from symfit_dsl.data.rows import Rows


class Part(NamedTuple):
    """A linear predictor, whose coefficients begin at `start` among the model's."""

    symbol: sympy.Symbol
    columns: tuple[Column, ...]
    offset: sympy.Expr
    start: int

    @property
    def span(self) -> range:
        return range(self.start, self.start + len(self.columns))


class Curve:
    """Its own coefficients are `p0` onwards: first the model's at `positions`, then one for each
    row of `local`, which has the position for each level of the factor at `slot`, or -1."""

    def __init__(self, outer: sympy.Expr, parts: Sequence[Part], slot: int | None = None) -> None:
        self.outer, self.parts, self.slot = outer, parts, slot
        self.is_direct = bool(outer.is_Symbol)
        shared: dict[int, tuple[Part, Column]] = {}
        local: dict[tuple[Any, ...], tuple[Part, Column, Array]] = {}
        for part in parts:
            for position, column in zip(part.span, part.columns, strict=True):
                cell = next((cell for cell in column.cells if cell.slot == slot), None)
                if cell is None:
                    shared[position] = part, column
                    continue
                rest = column._replace(cells=tuple(c for c in column.cells if c is not cell))
                for key in _keys(part.start, rest):  # a linear equation may repeat a column
                    if key not in local:
                        local[key] = part, rest, np.full(cell.levels, -1)
                    if local[key][2][cell.position] < 0:
                        local[key][2][cell.position] = position
                        break
        self.positions = np.array(list(shared), dtype=np.intp)
        self.local = np.array([entry[2] for entry in local.values()], dtype=np.intp)
        self._columns = [*shared.values(), *(entry[:2] for entry in local.values())]
        self.width = len(self._columns)
        self.is_grouped = bool(local)
        self._slopes: dict[int, sympy.Expr] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its kernels, which another process compiles for itself."""
        return Curve, (self.outer, self.parts, self.slot)

    @functools.cached_property
    def columns(self) -> tuple[sympy.Expr, ...]:
        return tuple(column.value for _, column in self._columns)

    @functools.cached_property
    def inner(self) -> Substitution:
        """Writes each parameter in terms of its coefficients."""
        terms = {part.symbol: [part.offset] for part in self.parts}
        for j, ((part, _), value) in enumerate(zip(self._columns, self.columns, strict=True)):
            terms[part.symbol].append(symbol("p", j) * value)
        return Substitution({named: sympy.Add(*each) for named, each in terms.items()})

    @functools.cached_property
    def mean(self) -> sympy.Expr:
        return self.inner(self.outer)

    @functools.cached_property
    def jacobian(self) -> tuple[sympy.Expr, ...]:
        if self.is_direct:
            return self.columns
        slopes = {p.symbol: self.inner(derivative(self.outer, p.symbol)) for p in self.parts}
        owners = (part.symbol for part, _ in self._columns)
        return tuple(
            slopes[owner] * value for owner, value in zip(owners, self.columns, strict=True)
        )

    @functools.cached_property
    def kinked(self) -> list[Part]:
        """The parameters that move a kink or a jump."""
        moving = symbols_in("q", *filter(is_kink, parts(self.outer)))
        return [part for part in self.parts if part.symbol in moving]

    @functools.cached_property
    def design(self) -> Kernel:
        """Of a direct curve: its columns, then its offset."""
        return kernel((*self.columns, self.parts[0].offset))

    @functools.cached_property
    def _mean(self) -> Kernel:
        return kernel((self.mean,))

    @functools.cached_property
    def quick(self) -> Kernel:
        """The Jacobian's columns, then the mean."""
        return kernel((*self.jacobian, self.mean))

    @functools.cached_property
    def guarded(self) -> Kernel:
        return kernel((*self.jacobian, self.mean), self.width)

    def compile(self, guard: bool = True) -> Kernel:
        """The kernel that `fill` uses. Ask for it first, since workers may not run SymPy."""
        if self.is_direct and not self.is_grouped:
            return self.design
        return self.guarded if guard else self.quick

    def own(self, inputs: Any, coefficients: Floats) -> Any:
        """What the kernels take as `p`, from the model's coefficients."""
        if not self.is_grouped:
            return coefficients if self.width == len(coefficients) else coefficients[self.positions]
        by_level = np.append(coefficients, 0.0)[self.local]
        return [*coefficients[self.positions], *by_level.take(inputs[self.slot], axis=1)]

    def fill(
        self, inputs: Any, state: Floats, coefficients: Floats, out: Floats, guard: bool = True
    ) -> None:
        """Store the Jacobian's columns in the first rows of `out`, and the mean in the last."""
        own = self.own(inputs, coefficients)
        self.compile(guard)(inputs, state, own, out)
        if self.is_direct and not self.is_grouped:
            out[-1] += own @ out[:-1]

    def matrix(self, rows: Rows, state: Floats, coefficients: Floats, guard: bool = True) -> Floats:
        """What `fill` stores, for all the rows."""
        out = np.empty((self.width + 1, rows.count))
        self.compile(guard)

        def compute(block: slice) -> None:
            self.fill(rows.block(block), state, coefficients, out[:, block], guard)

        each_block(compute, rows.count, self.width)
        return out

    def values(self, rows: Rows, state: Floats, coefficients: Floats) -> Floats:
        values, by_columns = np.empty(rows.count), self.is_direct and not self.is_grouped
        mean = self.design if by_columns else self._mean

        def compute(block: slice) -> None:
            inputs = rows.block(block)
            if by_columns:
                out = np.empty((self.width + 1, block.stop - block.start))
                self.fill(inputs, state, coefficients, out)
                values[block] = out[-1]
            else:
                mean(inputs, state, self.own(inputs, coefficients), values[None, block])

        each_block(compute, rows.count, self.width)
        return values

    def slope(self, slot: int) -> sympy.Expr:
        """The mean's derivative by the input at this slot."""
        if slot not in self._slopes:
            self._slopes[slot] = derivative(self.mean, symbol("v", slot))
        return self._slopes[slot]

    def evaluate(
        self, expressions: Sequence[sympy.Expr], rows: Rows, state: Floats, coefficients: Floats
    ) -> Floats:
        """A row for each expression in this curve's symbols, guarded as derivatives are."""
        out, compute = (
            np.empty((len(expressions), rows.count)),
            kernel(tuple(expressions), len(expressions)),
        )

        def work(block: slice) -> None:
            inputs = rows.block(block)
            compute(inputs, state, self.own(inputs, coefficients), out[:, block])

        each_block(work, rows.count, len(expressions) + self.width)
        return out

    def projected(
        self, rows: Rows, block: slice, state: Floats, coefficients: Floats, by: Any
    ) -> Any:
        """J·`by` for a block of rows, where `by` has a row for each of the model's coefficients.
        With None it is J itself, which is sparse if a factor is eliminated."""
        inputs, count = rows.block(block), block.stop - block.start
        out = np.empty((self.width + 1, count))
        self.fill(inputs, state, coefficients, out)
        if not self.is_grouped and by is None:
            jacobian = np.zeros((len(coefficients), count))
            jacobian[self.positions] = out[:-1]
            return jacobian.T
        if not self.is_grouped:
            return out[:-1].T @ (by if self.width == len(coefficients) else by[self.positions])
        import scipy.sparse

        shared = np.broadcast_to(self.positions[:, None], (len(self.positions), count))
        assert self.slot is not None
        at: Array = np.vstack([shared, self.local.take(inputs[self.slot], axis=1)]).T
        entries = (
            np.where(at < 0, 0.0, out[:-1].T).ravel(),
            at.clip(0).ravel(),
            self.width * np.arange(count + 1),
        )
        sparse = scipy.sparse.csr_array(entries, shape=(count, len(coefficients)))
        return sparse if by is None else sparse @ by


def _keys(start: int, column: Column) -> Iterator[tuple[Any, ...]]:
    return ((start, column.numeric, column.cells, copy) for copy in itertools.count())
