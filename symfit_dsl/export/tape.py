"""Plain SymPy as a list of NumPy operations, for measuring the effect of changing its numbers.

Sums and `Piecewise` become balanced binary trees, so changing one of n numbers recomputes
O(log n) operations. Nothing is simplified, and no user's name reaches `lambdify`.
"""

import functools
import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from sympy.core.symbol import Str

from symfit_dsl.arrays import Floats
from symfit_dsl.terms.user_functions import compile_expression

Points: TypeAlias = dict[sympy.Basic, Floats]

_BINARY = {
    sympy.Add: np.add,
    sympy.Mul: np.multiply,
    sympy.Pow: np.power,
    sympy.And: np.logical_and,
    sympy.Or: np.logical_or,
    sympy.Max: np.maximum,
    sympy.Min: np.minimum,
    sympy.Lt: np.less,
    sympy.Le: np.less_equal,
    sympy.Gt: np.greater,
    sympy.Ge: np.greater_equal,
    sympy.Eq: np.equal,
    sympy.Ne: np.not_equal,
}
_OTHERS = {sympy.Not: np.logical_not, sympy.ITE: np.where}
_MAX_STORED_VALUES = 1 << 24


class Operation(NamedTuple):
    """`operands` are the indices of earlier operations."""

    function: Callable[..., Any]
    operands: tuple[int, ...]


def to_float(number: sympy.Expr) -> float:
    """The float64 nearest to the number's decimal digits. `float` would round a second time."""
    return float(str(number) if number.is_Float and number._prec > 53 else number)


@functools.lru_cache(maxsize=256)
def _compile_function(function: Any, argument_count: int) -> Callable[..., Any] | None:
    arguments = sympy.symbols(f"a:{argument_count}")
    try:
        return compile_expression(arguments, function(*arguments), str(function))
    except Exception:  # a registered function can be any SymPy, and can fail in any way
        return None


def encode_level(level: Any) -> float:
    """Return a numeric level itself, and for text a hash that is too large to equal one."""
    if isinstance(level, int | float):
        return float(level)
    digest = hashlib.blake2b(str(level).encode(errors="surrogatepass"), digest_size=6).digest()
    return (1 + int.from_bytes(digest)) * 2.0**900


def _look_up_level(codes: Floats, key: Any, *values: Any) -> Any:
    """Return the value at the index of `key` in the sorted `codes`, or else the last value."""
    indices = codes.searchsorted(key).clip(max=len(codes) - 1)
    return np.array(values)[np.where(codes[indices] == key, indices, -1)]


def is_input(node: sympy.Basic) -> bool:
    """Whether the caller supplies the value: a symbol, or a call that NumPy lacks."""
    if not node.args:
        return bool(node.is_Symbol)
    if node.func in _BINARY or node.func in _OTHERS or node.is_Piecewise:
        return False
    return _compile_function(node.func, len(node.args)) is None


class Tape:
    """`inputs` and `numbers` map each input, and each `Float`'s magnitude, to its operation."""

    def __init__(self, expressions: Iterable[sympy.Basic]) -> None:
        self.inputs: dict[sympy.Basic, int] = {}
        self.numbers: dict[float, int] = {}
        self.nodes: dict[sympy.Basic, int] = {}
        self._operations: list[Operation] = []
        self._dependents: list[list[int]] = []
        self.outputs = [self._compile(expression) for expression in expressions]

    def evaluate_blocks(self, points: Points) -> Iterator[tuple[slice, list[Any]]]:
        """For each block of points, the value of every operation. Blocks bound the memory."""
        count = max(map(len, points.values()), default=1)
        size = max(_MAX_STORED_VALUES // len(self._operations), 64)
        for start in range(0, count, size):
            block = slice(start, min(start + size, count))
            yield block, self._evaluate({i: points[node][block] for node, i in self.inputs.items()})

    def evaluate_outputs(self, points: Points) -> Floats:
        """A row for each output, and a column for each point."""
        outputs = np.empty((len(self.outputs), max(map(len, points.values()), default=1)))
        for block, values in self.evaluate_blocks(points):
            for row, index in zip(outputs, self.outputs, strict=True):
                row[block] = values[index]
        return outputs

    @np.errstate(all="ignore")
    def _evaluate(self, supplied: Mapping[int, Floats]) -> list[Any]:
        values: list[Any] = []
        for index, (function, operands) in enumerate(self._operations):
            arguments = (values[i] for i in operands)
            values.append(supplied[index] if index in supplied else function(*arguments))
        return values

    @np.errstate(all="ignore")
    def reevaluate(self, values: Sequence[Any], numbers: Mapping[float, float]) -> list[Any]:
        """The outputs with `numbers` replaced, given the `values` of a block."""
        changed = {self.numbers[old]: np.float64(new) for old, new in numbers.items()}
        pending = sorted(i for index in changed for i in self._dependents[index])
        while pending:
            if (index := heapq.heappop(pending)) not in changed:
                function, operands = self._operations[index]
                changed[index] = function(*(changed.get(i, values[i]) for i in operands))
                for dependent in self._dependents[index]:
                    heapq.heappush(pending, dependent)
        return [changed.get(index, values[index]) for index in self.outputs]

    def _append(self, function: Callable[..., Any], *operands: int) -> int:
        for operand in operands:
            self._dependents[operand].append(len(self._operations))
        self._operations.append(Operation(function, operands))
        self._dependents.append([])
        return len(self._operations) - 1

    def _append_constant(self, value: float) -> int:
        return self._append(functools.partial(np.float64, value))

    def _compile(self, node: Any) -> int:
        if node not in self.nodes:
            self.nodes[node] = self._compile_new(node)
        return self.nodes[node]

    def _compile_new(self, node: Any) -> int:
        if is_input(node):
            return self.inputs.setdefault(node, self._append_constant(np.nan))
        if node.is_Float:
            value = to_float(node)
            if (magnitude := abs(value)) not in self.numbers:
                self.numbers[magnitude] = self._append_constant(magnitude)
            index = self.numbers[magnitude]
            return self._append(np.negative, index) if value < 0 else index
        if isinstance(node, Str):
            return self._append_constant(encode_level(node.name))
        if node.is_Piecewise:
            return (
                self._compile_lookup(node)
                or self._compile_cases([*node.args, (sympy.nan, sympy.true)])[0]
            )
        if node.is_Boolean and not node.args:
            return self._append_constant(bool(node))
        if not node.args:
            return self._append_constant(float(node) if node.is_extended_real else np.nan)
        operands = list(map(self._compile, node.args))
        if node.func in _BINARY:
            return self._reduce_pairwise(_BINARY[node.func], operands)
        function: Any = _OTHERS.get(node.func) or _compile_function(node.func, len(operands))
        return self._append(function, *operands)

    def _reduce_pairwise(self, function: Callable[..., Any], operands: Sequence[int]) -> int:
        if not (half := len(operands) // 2):
            return operands[0]
        halves = operands[:half], operands[half:]
        return self._append(function, *(self._reduce_pairwise(function, each) for each in halves))

    def _compile_lookup(self, node: sympy.Piecewise) -> int | None:
        """Compile a number for each level as one operation, which is linear in the levels."""
        cases = [(value, test) for value, test in node.args if test is not sympy.true]
        if not all(
            value.is_Number
            and isinstance(test, sympy.Eq)
            and test.lhs == cases[0][1].lhs
            and (isinstance(test.rhs, Str) or test.rhs.is_Integer)
            for value, test in cases
        ):
            return None
        by_code = {
            encode_level(test.rhs.name if isinstance(test.rhs, Str) else int(test.rhs)): value
            for value, test in reversed(cases)
        }
        codes = sorted(by_code)
        default = node.args[-1].expr if len(cases) < len(node.args) else sympy.nan
        if not (codes and default.is_Number):
            return None
        operands = map(self._compile, (cases[0][1].lhs, *map(by_code.get, codes), default))
        return self._append(functools.partial(_look_up_level, np.array(codes)), *operands)

    def _compile_cases(self, cases: Sequence[Any]) -> tuple[int, int]:
        """The value of the first case that holds, and whether any holds."""
        if not (half := len(cases) // 2):
            return self._compile(cases[0][0]), self._compile(cases[0][1])
        first, in_first = self._compile_cases(cases[:half])
        second, in_second = self._compile_cases(cases[half:])
        value = self._append(np.where, in_first, first, second)
        return value, self._append(np.logical_or, in_first, in_second)
