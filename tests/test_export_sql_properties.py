"""Random expressions have their IEEE values in every database, and abort no query."""

import functools
import itertools
import operator

import numpy as np
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sql_databases import database  # noqa: F401

from symfit_dsl.data.variables import Seen
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.code.sql.dialects import DIALECTS
from symfit_dsl.terms.elementary import cases

MAGNITUDES = [5e-324, 1e-200, 1e-120, 1e-9, 0.3, 1.0, 2.0, 37.5, 720.0, 800.0, 1e25]
VALUES = [0.0, *MAGNITUDES, *(-magnitude for magnitude in MAGNITUDES)]
COLUMNS = dict(zip("xz", np.array(list(itertools.product(VALUES, VALUES[::2]))).T, strict=True))
CONSTANTS = [-40.0, -2.0, -1.0, -0.4, 1e-80, 0.01, 0.45, 1.0, 1.7, 2.0, 3.0, 1e90]
FUNCTION_NAMES = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh floor"
NUMPY_NAMES = {"Abs": "abs", "ceiling": "ceil"}
RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def build_call(name, *operands):
    return getattr(sympy, name)(*operands, evaluate=False)


def build_where(relation, left, right):
    return cases([(left, build_call(relation, left, right)), (sympy.Float(0.25), True)])


def build_quotient(left, right):
    return build_call("Mul", left, build_call("Pow", right, -1))


def extend_expressions(operands):
    unary = [*FUNCTION_NAMES.split(), "ceiling", "Abs", "sign", *["exp", "log"] * 4]
    return st.one_of(
        st.builds(build_call, st.sampled_from(unary), operands),
        st.builds(build_call, st.sampled_from(["Add", "Mul", "Pow", "atan2"]), operands, operands),
        st.builds(build_call, st.sampled_from(["Add", "Mul", "Pow"]), operands, constants),
        st.builds(build_quotient, operands | constants, operands),
        st.builds(build_where, st.sampled_from(["Lt", "Ge", "Eq", "Ne"]), operands, operands),
    )


constants = st.sampled_from(CONSTANTS).map(sympy.Float)
expressions = st.sampled_from(sympy.symbols("x z"))
for _ in range(4):
    expressions = extend_expressions(expressions) | expressions


class Evaluator:
    """NumPy on the unguarded tree, with each result multiplied by 1 ± `relative_error`."""

    def __init__(self, relative_error, seed=0):
        self.relative_error, self.rng = relative_error, np.random.default_rng(seed)
        self.has_extreme_result = np.zeros(len(COLUMNS["x"]), bool)
        self.evaluate_node = functools.cache(self._evaluate_and_perturb)

    def _evaluate_and_perturb(self, node):
        if node.is_Number:
            return np.float64(node)
        result = COLUMNS[node.name] if node.is_Symbol else self._evaluate_operation(node)
        if isinstance(node, tree.Condition | tree.Choice):
            return result
        magnitude = np.abs(result)
        self.has_extreme_result |= (magnitude > 0) & (magnitude < 1e-240)
        self.has_extreme_result |= (magnitude > 1e306) & (magnitude < np.inf)
        if node.is_Symbol or not self.relative_error:
            return result
        result = result + 0.0  # SQL has no reliable sign of zero, so that is perturbed too.
        return result * (1 + self.relative_error * self.rng.uniform(-1, 1))

    def _evaluate_operation(self, node):
        if isinstance(node, tree.Times):
            left = self.evaluate_node(tree.joined(tree.Times, *node.args[:-1]))
            if isinstance(last := node.args[-1], tree.Divisor):
                return left / self.evaluate_node(last.args[0])
            return left * self.evaluate_node(last)
        if isinstance(node, tree.Call | tree.Compare):
            name, operands = node.args[0].name, map(self.evaluate_node, node.args[1:])
            if name == "atan2":  # Its branch cut is decided by the sign of zero.
                y, x = operands = list(operands)
                self.has_extreme_result |= (y == 0) & (x < 0)
            if name in RELATIONS:
                return getattr(operator, RELATIONS[name])(*operands)
            return getattr(np, NUMPY_NAMES.get(name, name))(*operands)
        operands = [np.broadcast_to(self.evaluate_node(x), COLUMNS["x"].shape) for x in node.args]
        if isinstance(node, tree.Choice):
            return np.select(operands[:-1:2], operands[1::2], operands[-1])
        if isinstance(node, tree.Negative):
            return -operands[0]
        ufuncs = {tree.Total: np.add, tree.Power: np.power, tree.Both: np.logical_and}
        return functools.reduce(ufuncs.get(type(node), np.logical_or), operands)


def compute_reference(value):
    """Return the values, and a mask of the rows where rounding errors do not decide them."""
    with np.errstate(all="ignore"):
        evaluators = [Evaluator(0), *(Evaluator(1e-10, seed) for seed in range(8))]
        expected, *perturbed = (evaluator.evaluate_node(value) for evaluator in evaluators)
        is_stable = np.isclose(perturbed, expected, rtol=1e-7, atol=0, equal_nan=True).all(axis=0)
    is_compared = is_stable & ~evaluators[0].has_extreme_result
    return np.where(np.isfinite(expected), expected, np.nan), is_compared


def create_printer(expression, dialect):
    arguments = [Argument(name, seen=Seen(-1.0, 1.0)) for name in COLUMNS]
    equation = sympy.Eq(sympy.Symbol("y"), expression, evaluate=False)
    return DIALECTS[dialect](Routine("predict", arguments, [equation]))


def assert_sql_has_ieee_values(database, expression):  # noqa: F811
    printer = create_printer(expression, database.dialect)
    actual = database.run_query(f"SELECT\n{printer.source()}FROM inputs ORDER BY row_index")
    expected, is_compared = compute_reference(printer.values[0])
    is_wrong = is_compared & ~np.isclose(actual, expected, rtol=1e-6, atol=1e-200, equal_nan=True)
    assert not is_wrong.any(), np.column_stack([*COLUMNS.values(), actual, expected])[is_wrong][:3]


def test_random_expressions_have_their_ieee_values(database):  # noqa: F811
    database.create_inputs(COLUMNS)

    @settings(max_examples=60)
    @given(expressions)
    def check_expression(expression):
        assert_sql_has_ieee_values(database, expression)

    check_expression()
