"""From the scale of a transformed response back to the response's own.

If g(y) = η + e, the plain inverse g⁻¹(η) is the median of y. Its mean is the average of g⁻¹(η + e)
over the errors, for which the residuals stand in (Duan's smearing), so nothing is assumed of their
shape. They are summed up as the Gauss quadrature rule of their own distribution: sixteen values
that have the same first 31 moments as all of them.
"""

import functools
from collections.abc import Sequence

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.calculus import derivative
from symfit_dsl.compiler.inversion import solved
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.smoothing import degree_in
from symfit_dsl.compiler.symbols import Substitution, parts, symbol, symbols_in
from symfit_dsl.data.rows import Rows
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.batched.passes import over_rows
from symfit_dsl.estimate.solution import Solution, remembered
from symfit_dsl.terms.elementary import Exp, Max, Power, scaled
from symfit_dsl.terms.statistics import Rule

_NODES = 16
_OUTLYING = 5  # robust standard deviations
Z = sympy.Symbol("z0", real=True)
"""The value of the left side, in the expressions that undo it."""


@remembered
def residual_rules(solution: Solution) -> list[list[list[float]]]:
    """For each response that is transformed, the nodes and weights of its weighted residuals."""
    responses = solution.model.plan.responses
    if all(response.observed.is_Symbol for response in responses):
        return [[[0.0], [1.0]]] * len(responses)
    if (
        solution.sample.noise
    ):  # the residuals hold the inputs' noise too, so only a variance is known
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        return [
            [
                (nodes * np.nan_to_num(solution.variance[0]) ** 0.5).tolist(),
                (weights / weights.sum()).tolist(),
            ]
        ]
    rules = over_rows(solution, _rules, lambda a, b: list(map(Rule.merge, a, b)))
    return [[rule.nodes.tolist(), (rule.weights / rule.weights.sum()).tolist()] for rule in rules]


def _rules(solution: Solution) -> list[Rule]:
    residuals = solution.sample.weigh(solution.residuals)
    # What a robust fit has set aside as outliers is no part of the errors.
    reach = (
        np.inf
        if solution.options.loss == "squared"
        else _OUTLYING * np.sqrt(solution.variance)[:, None]
    )
    return [
        Rule.of(_NODES, each[~far])
        for each, far in zip(residuals, np.abs(residuals) > reach, strict=True)
    ]


class Back:
    """Undoes one response's left side. `column` is the symbol of the column that it gives."""

    def __init__(self, solution: Solution, response: int, knows_lags: bool = False) -> None:
        model = solution.model
        self.solution, self.response = solution, response
        name, self._left, _, place = model.plan.responses[response]
        inputs = {symbol("v", variable.slot) for variable in model.plan.inputs}
        inputs |= {symbol("v", v.slot) for v in model.plan.variables if v.lags and knows_lags}
        self.column, *others = [v for v in symbols_in("v", self._left) if v not in inputs] or [None]
        # Both ends of each range and a point between, at which any inverse must be right.
        self._trials: list[Floats | None] = [None] * model.plan.scope.input_count
        for variable, seen in zip(model.plan.variables, model.learned.seen, strict=True):
            self._trials[variable.slot] = (
                np.linspace(seen.low, seen.high, 5) if not seen.levels else np.zeros(5)
            )
        inverse = None if self.column is None or others else self._inverse(clip=True)
        if inverse is None or not self._undoes(inverse):
            raise OptionError(
                f"{name} cannot be undone: that needs one column that is not an input, under "
                "operations that are one-to-one over its range.",
                place,
            )
        self.median = inverse

    def _values(self, expression: sympy.Expr) -> Floats:
        return evaluate((expression,), self._trials, self.solution.model.state, 5)[0]  # type: ignore[no-any-return]

    def _inverse(self, clip: bool) -> sympy.Expr | None:
        return solved(
            self._left, self.column, Z, lambda part: -1 if self._values(part).sum() < 0 else 1, clip
        )

    def _undoes(self, inverse: sympy.Expr) -> bool:
        found, wanted = (
            self._values(Substitution({Z: self._left})(inverse)),
            self._values(self.column),
        )
        return bool(np.allclose(found, wanted, rtol=1e-6, atol=1e-9 * np.abs(wanted).max()))

    @functools.cached_property
    def smooth_median(self) -> sympy.Expr:
        """Without the clipping to the left side's range."""
        return self._inverse(clip=False)

    def evaluate_inverse(self, values: Floats, rows: Rows) -> Floats:
        """Return the column where the left side equals `values`, and its derivative by them."""
        as_input, inverse = Substitution({Z: symbol("v", len(rows.inputs))}), self.smooth_median
        expressions = as_input(inverse), as_input(derivative(inverse, Z))
        return evaluate(expressions, [*rows.inputs, values], self.solution.model.state, rows.count)

    @property
    def rule(self) -> Floats:
        return np.array(residual_rules(self.solution)[self.response])

    def mean(
        self, spread: sympy.Expr = sympy.S.One, smooth: bool = False, monotone: bool = False
    ) -> sympy.Expr:
        """In Z, for a reading whose errors are `spread` times those of weight 1.

        A `smooth` one has no clipping, and a `monotone` one, for the ends of an interval, is held
        level beyond the left side's range.
        """
        nodes, weights = self.rule
        plain = self.smooth_median
        if (degree := degree_in(plain, [Z])) < _NODES:
            terms, slope = [plain], plain
            for k in range(1, int(degree) + 1):
                slope = scaled(sympy.Rational(1, k), derivative(slope, Z))
                moment = weights @ nodes**k
                terms.append(
                    _exact(moment)
                    * spread**k
                    * slope
                    * int(abs(moment) > 1e-13 * (weights @ abs(nodes) ** k))
                )
            limits = [part for part in parts(self.median) if isinstance(part, Max) and monotone]
            return Substitution({limit.args[0]: limit for limit in limits})(sympy.Add(*terms))
        curved = [
            part for part in parts(plain) if isinstance(part, Exp | Power) and part.args[-1] == Z
        ]
        if (
            spread.is_Number
            and len(curved) == 1
            and degree_in(Substitution({curved[0]: symbol("q", 0)})(plain), [Z, symbol("q", 0)])
            == 1
        ):
            base = np.e if isinstance(curved[0], Exp) else float(curved[0].args[0])
            return Substitution(
                {curved[0]: _exact(weights @ base ** (float(spread) * nodes)) * curved[0]}
            )(plain)
        inverse = plain if smooth else self.median
        shifted = (Substitution({Z: Z + _exact(node) * spread})(inverse) for node in nodes)
        return sympy.Add(
            *(_exact(weight) * each for weight, each in zip(weights, shifted, strict=True))
        )


def _exact(value: float) -> sympy.Expr:
    return sympy.Float(repr(float(value)), 17)


def backs(solution: Solution) -> Sequence[Back]:
    if "backs" not in solution.cache:
        solution.cache["backs"] = [Back(solution, k) for k in range(len(solution.rss))]
    return solution.cache["backs"]  # type: ignore[no-any-return]
