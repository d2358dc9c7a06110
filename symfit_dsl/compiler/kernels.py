"""SymPy expressions to NumPy functions.

A kernel is `kernel(v, s, p, out)`: it reads the symbols `v0`, `s3`, `p1` … from those sequences and
stores one result in each row of `out`, computing each distinct part once. Its text holds only
generated names and numbers. What was learned is an argument, so new data compile nothing.

A derivative by the chain rule is often 0·∞ or ∞/∞ where its limit is 0: `x^b` at a zero dose, or a
logistic far in its tail. A *guarded* result takes a product with a vanishing factor to be 0.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.symbols import Stored, parts
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.functions import Opaque
from symfit_dsl.terms.user_functions import compile_expression

Kernel: TypeAlias = Callable[[Any, Any, Any, Any], None]


@functools.lru_cache(maxsize=512)
def kernel(expressions: tuple[sympy.Expr, ...], guarded: int = 0) -> Kernel:
    """The kernel of these expressions, of which the first `guarded` are derivatives to guard."""
    writer = _Writer()
    for row in reversed(range(len(expressions))):
        writer.guard = row < guarded
        value = writer.value(expressions[row])
        writer.lines.append(f"out[{row}] = {value}")
    exec(
        "\n    ".join(["def kernel(v, s, p, out):", *_with_releases(writer.lines), "pass"]),
        writer.namespace,
    )
    compiled: Kernel = writer.namespace["kernel"]
    return compiled


def _with_releases(lines: list[str]) -> list[str]:
    """Each part is deleted after its last use, so that the next reuses memory that is in cache."""
    released: list[str] = []
    later: set[str] = set()
    for line in reversed(lines):
        if last := set(re.findall(r"\bt\d+", line)) - later:
            released.append(f"del {', '.join(sorted(last))}")
            later |= last
        released.append(line)
    return released[::-1]


def evaluate(
    expressions: tuple[sympy.Expr, ...], inputs: Any, state: Any, count: int, coefficients: Any = ()
) -> Floats:
    """One row for each expression, without blocks or threads."""
    out = np.empty((len(expressions), count))
    with np.errstate(all="ignore"):
        kernel(expressions)(inputs, state, coefficients, out)
    return out


def constant_value(expression: sympy.Expr) -> float:
    return float(expression if expression.is_Number else evaluate((expression,), (), (), 1)[0, 0])


def _family(values: Any, x: Any, state: Any, degree: int, order: int) -> Any:
    x = np.asarray(x)
    members = values(x.ravel(), np.asarray(state), degree, order)
    return members if x.ndim == 1 else members.reshape(-1, *x.shape)


def _limit(product: Any, above: Sequence[Any], below: Sequence[Any]) -> Any:
    undefined = np.isnan(product)
    if not undefined.any():
        return product
    vanishing = [*(factor == 0 for factor in above), *map(np.isinf, below)]
    return np.where(undefined & functools.reduce(np.logical_or, vanishing), 0.0, product)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"family": _family, "limit": _limit}
        self.guard = False
        self._values: dict[sympy.Basic, str] = {}
        self._assigned: dict[str, str] = {}
        self._per_row: set[str] = set()

    def value(self, node: sympy.Basic) -> str:
        """The name or literal that holds this node, after the lines that compute it."""
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def _compute(self, node: Any) -> str:
        if node.is_Number or node.is_NumberSymbol:
            return self._object(np.float64(node))
        if node.is_Symbol:
            name = self._assign(f"{node.name[0]}[{int(node.name[1:])}]")
            if node.name[0] == "v":
                self._per_row.add(name)
            return name
        if node.is_Add:
            return self._sum(node)
        if node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return self._product(node)
        if isinstance(node, Stored):
            return self._assign(f"s[{node.span.start}:{node.span.stop}]")
        if isinstance(node, sympy.Tuple):
            return self._assign(f"({''.join(self.value(entry) + ', ' for entry in node)})")
        if isinstance(node, Basis):
            x, state = map(self.value, node.args[:2])
            degree, order, index = map(int, node.args[2:])
            values = self._object(type(node).values)
            members = self._assign(f"family({values}, {x}, {state}, {degree}, {order})", x)
            return self._assign(f"{members}[{index}]", members)
        if isinstance(node, Opaque):
            return self._call(type(node).numeric, node.args)
        return self._foreign(node)

    def _assign(self, code: str, *operands: str) -> str:
        if code not in self._assigned:
            name = self._assigned[code] = f"t{len(self._assigned)}"
            self.lines.append(f"{name} = {code}")
            if self._per_row.intersection(operands):
                self._per_row.add(name)
        return self._assigned[code]

    def _object(self, thing: Any) -> str:
        key = f"<{thing!r}>" if isinstance(thing, float) else f"<{id(thing)}>"
        name = self._assigned.setdefault(key, f"c{len(self._assigned)}")
        self.namespace[name] = thing
        return name

    def _call(self, function: Any, arguments: Sequence[sympy.Basic]) -> str:
        values = list(map(self.value, arguments))
        return self._assign(f"{self._object(function)}({', '.join(values)})", *values)

    def _binary(self, left: str, operator: str, right: str) -> str:
        return self._assign(f"{left} {operator} {right}", left, right)

    def _sum(self, node: sympy.Add) -> str:
        signed = [("-", -term) if term.as_coeff_Mul()[0] < 0 else ("+", term) for term in node.args]
        terms = [(sign, self.value(term)) for sign, term in signed]
        (sign, total), *rest = sorted(
            terms, key=lambda term: (term[0] == "-", term[1] in self._per_row)
        )
        total = total if sign == "+" else self._assign(f"-{total}", total)
        for sign, term in rest:
            total = self._binary(total, sign, term)
        return total

    def _product(self, node: sympy.Expr) -> str:
        above: list[str] = []
        below: list[str] = []
        for factor in sympy.Mul.make_args(node):
            if factor.is_Pow and factor.exp.is_Integer:
                side = above if factor.exp > 0 else below
                side.append(self._power(self.value(factor.base), abs(int(factor.exp))))
            else:
                above.append(self.value(factor))
        # Single numbers go first, so that they cost one pass over the rows between them.
        steps = [("*", name) for name in above] + [("/", name) for name in below]
        steps.sort(key=lambda step: step[1] in self._per_row)
        product = steps.pop(0)[1] if steps[0][0] == "*" else self.value(sympy.S.One)
        for operator, name in steps:
            product = self._binary(product, operator, name)
        if self.guard and len(above) + len(below) > 1:
            sides = f"[{', '.join(above)}], [{', '.join(below)}]"
            return self._assign(f"limit({product}, {sides})", product)
        return product

    def _power(self, base: str, exponent: int) -> str:
        result = base
        for bit in bin(exponent)[3:]:
            result = self._binary(result, "*", result)
            result = self._binary(result, "*", base) if bit == "1" else result
        return result

    def _foreign(self, node: sympy.Expr) -> str:
        """Plain SymPy, from a registered term or function, is left to SymPy's own printer."""
        ours = [part for part in parts(node) if part.is_Symbol or isinstance(part, Opaque)]
        dummies = [sympy.Dummy(real=True) for _ in ours]
        plain = node.xreplace(dict(zip(ours, dummies, strict=True)))
        return self._call(compile_expression(dummies, plain, node.func.__name__), ours)
