"""A formula bound to the names and kinds of a table's columns: all that is known before its values.

Every model has one shape. Each response has a `mean`, an expression in inputs and parameters, and
each parameter is a linear `Predictor`. A plain parameter is a predictor with only an intercept, and
a term formula is a mean that is just one parameter.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import sympy

from symfit_dsl.compiler.bounds import bounds_of
from symfit_dsl.compiler.networks import units_and_inputs, written_out
from symfit_dsl.compiler.records import (
    Effect,
    Family,
    Grouping,
    Predictor,
    Quantity,
    Response,
    Source,
)
from symfit_dsl.compiler.roles import Request, Roles, response_nodes
from symfit_dsl.compiler.scope import Learner, NotNumbers, Scope
from symfit_dsl.compiler.symbols import Substitution, position, symbol, symbols_in
from symfit_dsl.compiler.typos import check_typos
from symfit_dsl.data.column import Kind
from symfit_dsl.data.large import text_for_numbers
from symfit_dsl.data.table import Table
from symfit_dsl.data.variables import Variable
from symfit_dsl.errors import FormulaError
from symfit_dsl.language.algebra import Algebra, Power, Product
from symfit_dsl.language.syntax import Call, Chain, Items, Name, Node, Statement
from symfit_dsl.terms import registry
from symfit_dsl.terms.base import Penalised
from symfit_dsl.terms.factor import Factor
from symfit_dsl.terms.network import Network
from symfit_dsl.terms.transforms import Offset


class Plan:
    def __init__(self, roles: Roles, kinds: Mapping[str, Kind]) -> None:
        self.roles = roles
        self.limits = roles.request.limits
        self.scope = scope = Scope(roles, kinds)
        self.user_defined_names = tuple(
            filter(registry.is_user_defined, roles.formula.list_function_names())
        )
        self.bases: list[Learner] = []
        self.sources: dict[int, Source] = {}
        self._atoms: dict[str, Family | Grouping] = {}
        self.responses, self.predictors = self._terms() if roles.is_terms else self._equations()
        used = symbols_in("q", *(response.mean for response in self.responses))
        for predictor in self.predictors:
            if self.responses and predictor.symbol not in used:
                raise FormulaError(
                    f"{predictor.name} cancels out of the equation.", predictor.place
                )
        if any(predictor.networks for predictor in self.predictors):
            self._write_out_networks()
        self.variables = list(scope.variables.values())
        self.inputs = self._inputs()
        for response in self.responses:
            self._check_response(response)

    @property
    def depends_on_other_rows(self) -> bool:
        """Whether, knots aside, a row's inputs depend on which other rows are fitted."""
        relative = any(variable.lags or variable.kind == "date" for variable in self.variables)
        return relative or bool(self.scope.transforms or self.scope.level_tests)

    def _terms(self) -> tuple[list[Response], list[Predictor]]:
        statement = self.roles.responses[0]
        if self.roles.bounds:
            message = "Bounds apply to the parameters of an equation, as in `y = a + b*x; b > 0`."
            raise FormulaError(message, self.roles.bounds[0].place)
        left = statement.left
        if isinstance(left, Chain) and set(left.operators) == {"+"}:
            raise FormulaError(
                f"For several responses, write {Items(left.place, left.operands)}. "
                f"For their sum, write I({left}).",
                left.place,
            )
        predictor = self._predictor("", symbol("q", 0), statement)
        if left is None:
            return [], [predictor]
        if not (nodes := response_nodes(left)):
            raise FormulaError("The list of responses is empty.", left.place)
        responses = [self._response(node, symbol("q", i)) for i, node in enumerate(nodes)]
        prefix = isinstance(left, Items) and len(nodes) > 1
        return responses, [
            predictor._replace(name=r.name * prefix, symbol=r.mean) for r in responses
        ]

    def _equations(self) -> tuple[list[Response], list[Predictor]]:
        responses: list[Response] = []
        for statement in self.roles.responses:
            assert statement.left is not None
            mean = self.scope.value(statement.right)
            if not symbols_in("q", mean):
                fix = ""
                if isinstance(statement.left, Name) and responses:
                    fix = (
                        f" To define {statement.left}, which is a column, use it and pass "
                        "parameters=."
                    )
                raise FormulaError(
                    "This equation has no parameter to fit. A name that is a column is a variable, "
                    f"unless parameters=[…] lists it.{fix}",
                    statement.place,
                )
            responses.append(self._response(statement.left, mean))
        bounds, predictors = bounds_of(self.scope), []
        for name, named in self.scope.parameters.items():
            if name in self.roles.modelled:
                predictors.append(self._predictor(name, named, self.roles.modelled[name]))
            else:
                plain = Predictor(name, named, self.roles.parameters[name].place)
                predictors.append(plain._replace(bounds=bounds.get(name, plain.bounds)))
        return responses, predictors

    def _write_out_networks(self) -> None:
        if not self.responses:
            message = "A network has no columns until it is fitted to a response."
            raise FormulaError(message, self.predictors[0].place)
        symbols = (symbol("q", i) for i in itertools.count(len(self.predictors)))
        predictors, sums = [], {}
        for predictor in self.predictors:
            is_empty = bool(predictor.networks) and not (predictor.intercept or predictor.effects)
            predictors += [] if is_empty else [predictor._replace(networks=())]
            sums[predictor.symbol] = predictor.offset if is_empty else predictor.symbol
            for call in predictor.networks:
                units, inputs = units_and_inputs(self.scope, call)
                name = f"{predictor.name}." * bool(predictor.name) + _short(call, call.arguments)
                effects = tuple(self._effect({str(node): Power(node)}) for node in inputs)
                hidden = Predictor(name, predictor.symbol, call.place, False, True, effects)
                value, added = written_out(hidden._replace(curve=name), units, symbols)
                sums[predictor.symbol] += value
                predictors += added
        self.predictors = predictors
        self.responses = [r._replace(mean=Substitution(sums)(r.mean)) for r in self.responses]

    def _response(self, node: Node, mean: sympy.Expr) -> Response:
        return Response(_label(node), self.scope.value(node), mean, node.place)

    def _check_response(self, response: Response) -> None:
        columns = [self.scope.variables[named] for named in symbols_in("v", response.observed)]
        if not columns:
            raise FormulaError("The response must be made of columns.", response.place)
        if len(columns) == 1 and columns[0] in self.inputs:
            raise FormulaError(
                f"{columns[0].name} is the response, so it cannot also be an input.", response.place
            )
        if [other.name for other in self.responses].count(response.name) > 1:
            raise FormulaError(f"{response.name} is a response twice.", response.place)

    def _inputs(self) -> list[Variable]:
        """The variables that a prediction needs, in the order of the text."""
        needed = [response.mean for response in self.responses]
        needed += [source.value for source in self.sources.values()]
        needed += [value for learner in self.bases for value in learner.term.inputs]
        for predictor in self.predictors:
            atoms = (atom for effect in predictor.effects for atom in effect.atoms)
            needed += [predictor.offset, *(a.value for a in atoms if isinstance(a, Quantity))]
        names = [name for part in self.roles.formula.statements for name in part.right.names()]
        first = {name.name: name.place.start for name in reversed(names)}
        inputs = [self.scope.variables[named] for named in symbols_in("v", *needed)]
        return sorted(inputs, key=lambda v: min(v.place.start, first.get(v.column, math.inf)))

    @property
    def algebra(self) -> Algebra:
        return Algebra(
            self.scope.kind, self._exponent, self.roles.dot, self.roles.undotted, self.limits
        )

    def _predictor(self, name: str, named: sympy.Symbol, statement: Statement) -> Predictor:
        intercept, products = self.algebra.expand(statement.right)
        effects, networks, offset = [], [], sympy.S.Zero
        for product in self._without_by(products):
            (atom, exponent), *others = product.values()
            atom = self.scope.resolved(atom)
            is_alone = exponent == 1 and not others
            if isinstance(atom, Call) and is_alone and self.scope.is_term(atom, Offset):
                offset += self.scope.offset(atom)
            elif isinstance(atom, Call) and is_alone and self.scope.is_term(atom, Network):
                networks.append(atom)
            else:
                effects.append(self._effect(product))
        linear = Predictor(name, named, statement.right.place, False, intercept, tuple(effects))
        return linear._replace(offset=offset, networks=tuple(networks))

    def _without_by(self, products: list[Product]) -> list[Product]:
        """`smooth(x, by=g)` is `g + smooth(x):g`, so that each curve has a level of its own."""
        found: dict[frozenset[tuple[str, Fraction]], Product] = {}
        for product in products:
            crossed, factors = {}, {}
            for text, power in product.items():
                call = self.scope.resolved(power.atom)
                if isinstance(call, Call) and self.scope.is_term(call, Penalised):
                    options = dict(call.options)
                    if (by := options.pop("by", None)) is not None:
                        if self.scope.kind(by) == "basis" or not by.names():
                            raise FormulaError("by is one column, or an expression.", by.place)
                        factors[str(by)] = Power(by)
                        power = Power(dataclasses.replace(call, options=options))
                        text = str(power.atom)
                crossed[text] = power
            for each in filter(None, (factors, crossed | factors)):
                found.setdefault(frozenset((t, p.exponent) for t, p in each.items()), each)
        return list(found.values())

    def _exponent(self, node: Node) -> Fraction | None:
        if any(name.name not in self.roles.definitions for name in self.roles.expanded(node)):
            return None
        value = self.scope.value(node)
        return Fraction(value.p, value.q) if value.is_Rational else None

    def _effect(self, product: Product) -> Effect:
        atoms = tuple(self._atom(text, power) for text, power in product.items())
        first, *_, last = sorted(2 * [power.atom.place for power in product.values()])
        return Effect(":".join(atom.name for atom in atoms), atoms, first.through(last))

    def _atom(self, text: str, power: Power) -> Quantity | Family | Grouping:
        written, exponent = power
        kind = self.scope.kind(written)
        if kind == "number":
            value = self.scope.value(written)
            if exponent == 1:
                return Quantity(_label(written), value)
            name = (
                f"{_label(written)}^{exponent if exponent.denominator == 1 else _decimal(exponent)}"
            )
            rational = sympy.Rational(exponent.numerator, exponent.denominator)
            return Quantity(name, self.scope.raised(value, rational, Name(written.place, name)))
        if text not in self._atoms:
            self._atoms[text] = (
                self._grouping(written) if kind == "factor" else self._family(written)
            )
        return self._atoms[text]

    def _family(self, written: Node) -> Family:
        node = self.scope.resolved(written)
        assert isinstance(node, Call)
        if self.scope.is_term(node, Network):
            message = "A network is in no interaction. Make the other term one of its inputs."
            raise FormulaError(message, node.place)
        term = self.scope.instantiate(node)
        self.bases.append(Learner(term, node))
        inputs = self._input_nodes(node, term.inputs)
        name = _label(written) if node is not written else _short(node, inputs)
        labels = tuple(
            _label(part) if isinstance(part, Name) else part.bracketed() for part in inputs
        )
        return Family(name, labels, len(self.bases) - 1)

    def _input_nodes(self, call: Call, inputs: Sequence[sympy.Expr]) -> list[Node]:
        """The arguments that a term took as its inputs, or failing that, its first ones."""
        of_data = [
            part
            for part in call.children
            if any(self.roles.is_column(n.name) for n in self.roles.expanded(part))
        ]
        return of_data if len(of_data) == len(inputs) else list(call.children[: len(inputs)])

    def _grouping(self, written: Node) -> Grouping:
        node = inner = self.scope.resolved(written)
        if declared := self.scope.is_term(node, Factor):
            assert isinstance(node, Call)
            term = self.scope.instantiate(node)
            (inner,) = self._input_nodes(node, term.inputs)
            name = _short(node, [inner]) if node is written else _label(written)
        else:
            term, name = Factor(self.scope.labels_or_value(node)), _label(written)
        assert isinstance(term, Factor)
        (value,) = term.inputs
        slot = next((slot for slot, source in self.sources.items() if source.value == value), None)
        if slot is None:
            labelled = self.scope.is_labelled(value)
            slot = position(value) if labelled else self.scope.new_input()
            logical = not labelled and self.scope.kind(inner) == "factor"
            self.sources[slot] = Source(value, inner, logical, declared)
        return Grouping(name, term, slot, node)


def _label(node: Node) -> str:
    if isinstance(node, Name):
        return node.name
    return node.bracketed() if isinstance(node, Chain) and node.binding < 5 else str(node)


def _short(call: Call, inputs: Sequence[Node]) -> str:
    return f"{call.function}({', '.join(map(str, inputs))})"


def _decimal(exponent: Fraction) -> str:
    return str(float(exponent)) if Fraction(str(float(exponent))) == exponent else f"({exponent})"


@functools.lru_cache(maxsize=256)
def _roles(request: Request) -> Roles:
    return Roles(request)


@functools.lru_cache(maxsize=256)
def _plan(roles: Roles, kinds: tuple[Kind, ...], registry_version: int) -> Plan:
    return Plan(roles, dict(zip(roles.columns, kinds, strict=True)))


def plan_for(request: Request, table: Table) -> Plan:
    roles = _roles(request)
    check_typos(roles, table)
    try:
        return _plan(roles, table.kinds(roles.columns), registry.version())
    except NotNumbers as misuse:
        name = misuse.variable.column
        fix = f". For a value per level, model a parameter by it: `a ~ {name}`" * (
            not roles.is_terms
        )
        raise text_for_numbers(table, name, misuse.place, fix) from None


def restore_plan(request: Request, kinds: Mapping[str, Kind]) -> Plan:
    roles = _roles(request)
    return _plan(roles, tuple(kinds[column] for column in roles.columns), registry.version())
