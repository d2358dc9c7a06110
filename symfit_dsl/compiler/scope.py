"""What a formula's names and terms stand for, once the kind of each column is known."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from symfit_dsl.compiler.arithmetic import Arithmetic, bind, is_constant, signature_of
from symfit_dsl.compiler.kernels import constant_value
from symfit_dsl.compiler.roles import Roles
from symfit_dsl.compiler.symbols import position, symbol, symbols_in
from symfit_dsl.data.column import LABELLED, Kind
from symfit_dsl.data.variables import Lag, Variable
from symfit_dsl.errors import FormulaError, Place, SymfitError
from symfit_dsl.language import syntax
from symfit_dsl.language.syntax import Call, Name, Node
from symfit_dsl.terms.base import Term, Transform
from symfit_dsl.terms.elementary import CONDITIONS, PI
from symfit_dsl.terms.factor import Factor
from symfit_dsl.terms.functions import Function
from symfit_dsl.terms.transforms import Lagged, Offset


class NotNumbers(Exception):
    """Labels are used in arithmetic. Whoever has the data can say which rows hold text."""

    def __init__(self, variable: Variable, place: Place) -> None:
        self.variable, self.place = variable, place


class Learner(NamedTuple):
    """A term with its call. A transform's learned numbers begin at `first_slot` of the state."""

    term: Term
    node: Call
    first_slot: int | None = None


class LevelTest(NamedTuple):
    """`g == "level"`, where the level's code is at `slot` of the state."""

    variable: Variable
    level: Any
    slot: int
    place: Place


@contextlib.contextmanager
def located(node: Node, kind: type[SymfitError] = FormulaError) -> Iterator[None]:
    """Turn a term's ValueError into an error of ours that points at its call."""
    try:
        yield
    except ValueError as error:
        where = f"{node.function}(…)" if isinstance(node, Call) else node
        raise kind(f"In {where}: {error}", node.place) from None


class Scope(Arithmetic):
    """Hands out the symbols, and keeps a record of what each will need from the data."""

    def __init__(self, roles: Roles, kinds: Mapping[str, Kind]) -> None:
        super().__init__(roles.request.limits)
        self.roles = roles
        self.kinds = kinds
        self.parameters = {name: symbol("q", i) for i, name in enumerate(roles.parameters)}
        self.variables: dict[sympy.Symbol, Variable] = {}
        self.transforms: list[Learner] = []
        self.level_tests: list[LevelTest] = []
        self.partials: dict[sympy.Expr, Node] = {}
        self.defined: dict[sympy.Expr, str] = {}  # the name of each definition's value
        self.input_count = self.state_count = 0
        self._known: dict[tuple[str, tuple[Lag, ...]], sympy.Expr] = {}
        self._lags: tuple[Lag, ...] = ()
        self._branches = 0

    def kind(self, node: Node) -> str:
        """What an atom of a term formula is: a "number", a "factor" or a "basis"."""
        node = self.resolved(node)
        if isinstance(node, Name):
            return "factor" if self.kinds.get(node.name) in (*LABELLED, "boolean") else "number"
        if not isinstance(node, Call):
            return "factor" if syntax.is_condition(node) else "number"
        entry = self.callable(node)
        if node.arguments and (entry is Lagged or node.function == "I"):
            inner = self.kind(node.arguments[0])
            return "number" if inner == "basis" else inner
        if isinstance(entry, Function) or issubclass(entry, Transform):
            return "number"
        return "factor" if issubclass(entry, Factor) else "basis"

    def resolved(self, node: Node) -> Node:
        while isinstance(node, Name) and node.name in self.roles.definitions:
            node = self.roles.definitions[node.name].right
        return node

    def is_term(self, node: Node, kind: type[Term]) -> bool:
        entry = self.callable(node) if isinstance(node, Call) else None
        return isinstance(entry, type) and issubclass(entry, kind)

    def value(self, node: Node) -> sympy.Expr:
        value = self.labels_or_value(node)
        if self.is_labelled(value):
            raise NotNumbers(self.variables[value], node.place)
        return value

    def labels_or_value(self, node: Node) -> sympy.Expr:
        if isinstance(node, Name) and node.name in self.roles.definitions:
            value = self.labels_or_value(self.resolved(node))
            self.defined[value] = node.name
            return value
        if isinstance(node, Call) and node.function == "I" and len(node.children) == 1:
            return self.labels_or_value(node.children[0])
        return super().value(node)

    def is_labelled(self, value: sympy.Expr) -> bool:
        return value in self.variables and self.variables[value].kind in LABELLED

    def name(self, node: Name) -> sympy.Expr:
        if node.name in self.parameters:
            return self.parameters[node.name]
        if not self.roles.is_column(node.name):
            return PI
        if (node.name, self._lags) not in self._known:
            name = node.name
            for rows, by in self._lags:
                name = f"lag({name}, {rows}{''.join(f', by={column}' for column in by)})"
            slot = self.new_input()
            variable = Variable(
                name, node.name, self.kinds[node.name], self._lags, slot, node.place
            )
            self.variables[symbol("v", slot)] = variable
            self._known[node.name, self._lags] = symbol("v", slot)
        return self._known[node.name, self._lags]

    def new_input(self) -> int:
        self.input_count += 1
        return self.input_count - 1

    def _new_state(self) -> sympy.Symbol:
        self.state_count += 1
        return symbol("s", self.state_count - 1)

    def compared(self, left: Node, comparison: str, right: Node) -> sympy.Expr:
        for side, other in ((left, self.resolved(right)), (right, self.resolved(left))):
            if isinstance(side, syntax.Text) or not isinstance(other, syntax.Text | syntax.Number):
                continue
            if self.is_labelled(codes := self.labels_or_value(side)):
                if comparison not in ("==", "!="):
                    raise FormulaError("Levels are compared with == or !=.", side.place)
                code = self._new_state()
                test = LevelTest(
                    self.variables[codes], self.argument(other), position(code), other.place
                )
                self.level_tests.append(test)
                return CONDITIONS[comparison](codes, code)
        return super().compared(left, comparison, right)

    def branch(self, node: Node) -> sympy.Expr:
        self._branches += 1
        value = self.value(node)
        self._branches -= 1
        return value

    def partial(self, node: Node, value: sympy.Expr) -> None:
        if not self._branches and not symbols_in("q", value):
            self.partials.setdefault(value, node)

    def term(self, node: Call) -> sympy.Expr:
        if not self.is_term(node, Transform) or self.is_term(node, Offset):
            fix = f" In an equation, give it a name: `y = … f …; f ~ {node}`."
            message = f"{node.function}(…) is a term, so it stands by itself after ~."
            raise FormulaError(message + fix * (not self.roles.is_terms), node.place)
        if (str(node), self._lags) not in self._known:
            value = self._lagged(node) if self.is_term(node, Lagged) else self._transformed(node)
            self._known[str(node), self._lags] = value
        return self._known[str(node), self._lags]

    def _transformed(self, node: Call) -> sympy.Expr:
        term = self.instantiate(node)
        assert isinstance(term, Transform)
        self.transforms.append(Learner(term, node, self.state_count))
        state = {name: self._new_state() for name in term.learns}
        with located(node):
            (column,) = term.columns(*term.inputs, **state)
        return column

    def _lagged(self, node: Call) -> sympy.Expr:
        """Lagging an expression is lagging each column in it, before any row is left out."""
        bound = bind(signature_of(Lagged), node, lambda part: part)
        if "k" in bound.arguments:
            bound.arguments["k"] = self.argument(bound.arguments["k"])
        if isinstance(by := bound.arguments.get("by"), syntax.Items):
            bound.arguments["by"] = list(by.items)
        with located(node):
            term = Lagged(*bound.args, **bound.kwargs)
            if not all(isinstance(g, Name) and self.roles.is_column(g.name) for g in term.by):
                raise ValueError("by is a column, or a list of columns.")
        outer, by = self._lags, tuple(group.name for group in term.by)
        self._lags = (Lag(term.rows, by), *outer) if term.rows else outer
        value = self.labels_or_value(term.inputs[0])
        self._lags = outer
        self._require_data(value, node)
        return value

    def instantiate(self, node: Call) -> Term:
        entry = self.callable(node)
        bound = bind(signature_of(entry), node, self.argument)
        with located(node):
            term: Term = entry(*bound.args, **bound.kwargs)
        term = term.stands_for or term
        self.limits.check("degree", term.degree, node.place)
        self.limits.check("columns", term.width, node.place)
        for value in term.inputs:
            self._require_data(value, node)
            if self.is_labelled(value) and not isinstance(term, Factor):
                raise NotNumbers(self.variables[value], node.place)
        return term

    def offset(self, node: Call) -> sympy.Expr:
        return Offset(*bind(signature_of(Offset), node, self.value).args).inputs[0]

    def _require_data(self, value: Any, node: Call) -> None:
        if not isinstance(value, sympy.Expr) or is_constant(value) or symbols_in("q", value):
            message = f"The input of {node.function} must be made of columns, and of no parameter."
            raise FormulaError(message, node.place)

    def argument(self, node: Node) -> Any:
        """An argument of a term: a Python value if it is constant, and otherwise an expression."""
        node = self.resolved(node)
        if isinstance(node, syntax.Text | syntax.Flag):
            return node.value
        if isinstance(node, syntax.Items):
            return [self.argument(item) for item in node.items]
        value = self.labels_or_value(node)
        if not is_constant(value):
            return value
        return int(value) if value.is_Integer else constant_value(value)
