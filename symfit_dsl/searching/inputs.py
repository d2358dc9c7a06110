"""A searched formula's inputs as arrays on common rows, and the way back to formula text."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.learning import values_of
from symfit_dsl.compiler.model import Model, build
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.records import Grouping, Quantity
from symfit_dsl.compiler.symbols import symbols_in
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError, FormulaError, LimitError, OptionError, Place
from symfit_dsl.estimate.job import Job
from symfit_dsl.estimate.sample import Sample, check_precisions, precisions
from symfit_dsl.estimate.solve import solve
from symfit_dsl.language.algebra import Power, Product
from symfit_dsl.language.parser import parse_expression
from symfit_dsl.language.syntax import Call, Items, Node, Text, quoted_name
from symfit_dsl.terms.factor import Factor
from symfit_dsl.terms.transforms import Offset

MOST_INPUTS = 2000


class Input(NamedTuple):
    """`text` can stand in a product. `name` is what coefficients call it. A factor has
    `levels`, which are the values of `bare`."""

    text: str
    name: str
    levels: tuple[Any, ...] = ()
    bare: str = ""
    is_date: bool = False

    def tests(self) -> list[str]:
        """For each level but the first, the condition that a row has it."""
        for level in (each for each in self.levels if not isinstance(each, str | int | float)):
            raise DataError(f"A formula cannot name {level}, a level of {self.bare}. Use text.")
        names = (Text(Place("", 0, 0), k) if isinstance(k, str) else repr(k) for k in self.levels)
        return [f"{self.bare} == {name}" for name in names][1:]


@dataclasses.dataclass(frozen=True, eq=False)
class Readings:
    """Each input's values or level codes, the response less any offset, the root of each weight,
    and the columns that every model has, as rows."""

    values: Sequence[Array]
    target: Floats
    roots: Floats | None
    pinned: Floats

    @property
    def count(self) -> int:
        return len(self.target)

    def weigh(self, values: Floats) -> Floats:
        return values if self.roots is None else values * self.roots


class Frame:
    """The rows are those in which every input, lag and kept term has a value. Inputs that read a
    column in `without` are set aside."""

    def __init__(
        self,
        job: Job,
        lags: Sequence[int],
        by: Sequence[str],
        keep: Sequence[str],
        hierarchy: bool,
        without: Collection[str] = (),
    ) -> None:
        self.job = job
        self._model, self.sample = job.held("search").prepare()
        plan = self._model.plan
        statement = _statement(plan)
        self.intercept = plan.predictors[0].intercept
        self._response, self._roles = statement.left, plan.roles
        nodes, self._offsets = _listed(plan)
        if without:
            read = self._roles.expanded
            nodes = [node for node in nodes if all(k.name not in without for k in read(node))]
        if (len(nodes) + 1) * (len(lags) + 1) > MOST_INPUTS + 1:
            raise LimitError(f"A search takes at most {MOST_INPUTS:,} inputs, lags included.")
        texts = [node.bracketed() for node in nodes]
        texts += [_lagged(plan, node, k, by) for node in (statement.left, *nodes) for k in lags]
        texts = list(dict.fromkeys(texts))
        if not (texts or without):
            raise FormulaError("List the inputs to search, as in `y ~ a + b`.", statement.place)
        self._keep = [_kept(text, job) for text in keep]
        if keep and hierarchy:
            self._keep += _marginals(_products(self._job(self._keep).prepare()[0].plan))
        if lags or keep or without:
            self._model, self.sample = self._job([*texts, *self._keep]).prepare()
        effects = self._model.plan.predictors[0].effects[: len(texts)]
        self._atoms = [effect.atoms[0] for effect in effects]
        self.inputs = list(map(self._input, texts, self._atoms))
        if not self.intercept and any(each.levels for each in self.inputs):
            message = "A search with a factor among its inputs needs the intercept."
            raise FormulaError(message, statement.right.place)
        self._base = self._fitted_base() if keep else None
        self.readings = self._readings(self.sample, job.table)

    def formula(self, terms: Iterable[str], definitions: Iterable[str] = ()) -> str:
        """The text of a model with these terms, besides those that every model has."""
        return self._text([*self._keep, *terms], definitions)

    def kept(self) -> list[list[str]]:
        """The names of the factors in each kept term, and in each column of those, as poly's."""
        if self._base is None:
            return []
        effects = self._base.plan.predictors[0].effects
        terms = [[atom.name for atom in effect.atoms] for effect in effects]
        return terms + [name.split(":") for name in self._base.parameters]

    def gaps(self) -> dict[str, int]:
        """The number of missing values in each column that the inputs read."""
        names = {variable.column for variable in self._model.plan.inputs}
        return {name: int(self.job.table.column(name).missing().sum()) for name in sorted(names)}

    def fresh_names(self, letter: str, count: int) -> list[str]:
        """Numbered names that no column or definition has."""
        taken = {*self.job.table.names, *self._roles.definitions}
        while not taken.isdisjoint(names := [f"{letter}{i + 1}" for i in range(count)]):
            letter += "_"
        return names

    def everywhere(self, index: int) -> Array:
        """An input in all the rows that a model of it may be fitted to, which can be more."""
        if self.sample.count < self.sample.height:
            try:
                model, sample = self._job([self.inputs[index].text]).prepare()
            except DataError:  # the fit will say so, should it come to that
                return self.readings.values[index]
            return _values(model, model.plan.predictors[0].effects[0].atoms[0], sample.rows)
        return self.readings.values[index]

    def read(self, data: Any) -> Readings:
        """The complete rows of a validation table."""
        model, job = self._model, self.job
        table, weights = model.table(data), None
        usable = np.ones(table.height, dtype=bool)
        if job.options.weighting:
            if not isinstance(job.weights, str | int | float):
                raise OptionError(
                    f"With a validation table, give {job.options.weighting} as a column of both "
                    "tables, or as an expression."
                )
            weights = precisions(job.weights, job.options.weighting, table, job.request.limits)[0]
            usable = weights > 0
        rows = model.read(table, chosen=usable)[0]
        if not rows.count:
            raise DataError("The validation table has no complete rows.")
        if weights is not None:
            weights = check_precisions(weights, job.options.weighting, rows)
        observed = values_of(model.plan, [model.plan.responses[0].observed], rows, model.state)
        return self._readings(Sample(rows, np.array(observed), weights), table)

    def _readings(self, sample: Sample, table: Table) -> Readings:
        model, rows, target = self._model, sample.rows, sample.observed[0]
        if (offset := model.plan.predictors[0].offset) != 0:
            target = target - values_of(model.plan, [offset], rows, model.state)[0]
        pinned = np.ones((int(self.intercept), rows.count))
        if base := self._base:
            own = base.read(table, chosen=_mask(rows))[0]
            zeros = np.zeros(len(base.parameters))
            pinned = base.layout.working.curves[0].matrix(own, base.state, zeros)[:-1]
        values = [_values(model, atom, rows) for atom in self._atoms]
        return Readings(values, target, sample.roots, pinned)

    def _fitted_base(self) -> Model:
        """The kept terms alone. Fitting them refuses any that are dependent."""
        job = self._job(self._keep)
        solution = solve(*job.prepare(), job.options)
        if solution.shares is not None or not solution.model.is_linear:
            raise OptionError("keep takes terms of plain least squares, such as spline(x).")
        return build(job.request, job.table, unusable=~_mask(self.sample.rows))[0]

    def _input(self, text: str, atom: Any) -> Input:
        if isinstance(atom, Grouping):
            source = self._model.plan.sources[atom.slot].node
            return Input(text, atom.name, self._model.layout.levels[atom.slot], source.bracketed())
        variables = self._model.plan.scope.variables
        is_date = atom.value in symbols_in("v", atom.value) and variables[atom.value].kind == "date"
        return Input(text, atom.name, is_date=is_date)

    def _job(self, terms: Sequence[str]) -> Job:
        return self.job._replace(request=self.job.request._replace(text=self._text(terms)))

    def _text(self, terms: Sequence[str], definitions: Iterable[str] = ()) -> str:
        right = " + ".join([*["0"] * (not self.intercept), *terms, *self._offsets]) or "1"
        own = list(definitions)
        statements = [f"{self._response} ~ {right}", *own]
        if given := self._roles.definitions:
            texts = [str(self._response), right, *(each.partition("=")[2] for each in own)]
            nodes = (parse_expression(text, self.job.request.limits) for text in texts)
            used = {name.name for node in nodes for name in self._roles.expanded(node)}
            statements += [str(statement) for name, statement in given.items() if name in used]
        return "; ".join(statements)


def _statement(plan: Plan) -> Any:
    statement = plan.roles.responses[0]
    if not plan.roles.is_terms:
        message = "A search takes a response and its inputs, as in `y ~ a + b`, not an equation."
        raise FormulaError(message, statement.place)
    if isinstance(statement.left, Items):
        raise FormulaError("Search for one response at a time.", statement.left.place)
    return statement


def _products(plan: Plan) -> list[Product]:
    return plan.algebra.expand(plan.roles.responses[0].right).products


def _marginals(products: Sequence[Product]) -> list[str]:
    """The other terms that these have, with atoms left out or in lower whole powers."""

    def lower(power: Power) -> list[str]:
        whole = range(1, int(power.exponent) * (power.exponent.denominator == 1))
        return [raised(power.atom.bracketed(), Fraction(k)) for k in (power.exponent, *whole)]

    choices = ([[*lower(power), ""] for power in product.values()] for product in products)
    found = [[":".join(filter(None, c)) for c in itertools.product(*each)] for each in choices]
    own = {"", *(each[0] for each in found)}
    return list(dict.fromkeys(text for each in found for text in each[::-1] if text not in own))


def raised(base: str, exponent: Fraction) -> str:
    if exponent == 1:
        return base
    decimal = repr(float(exponent)).removesuffix(".0")
    return f"{base}^{decimal if Fraction(decimal) == exponent else f'({exponent})'}"


def centred(text: str, centre: float) -> str:
    number = repr(abs(centre)).removesuffix(".0")
    return f"{text} {'-' if centre > 0 else '+'} {number}" if centre else text


def _listed(plan: Plan) -> tuple[list[Node], list[str]]:
    """The inputs, and the offsets."""
    nodes, offsets = [], []
    for product in _products(plan):
        (node, exponent), *others = product.values()
        if others or exponent != 1 or plan.scope.kind(node) == "basis":
            raise FormulaError(
                "A search forms powers and products itself, so list only its inputs. To have a "
                "term in every model, use keep=. For arithmetic as an input, write I(…).",
                node.place,
            )
        if plan.scope.is_term(plan.scope.resolved(node), Offset):
            offsets.append(str(node))
        else:
            nodes.append(node)
    return nodes, offsets


def _lagged(plan: Plan, node: Node, rows: int, by: Sequence[str]) -> str:
    call = plan.scope.resolved(node)
    if isinstance(call, Call) and call.arguments and plan.scope.is_term(call, Factor):
        inner = parse_expression(_lagged(plan, call.arguments[0], rows, by), plan.limits)
        return str(dataclasses.replace(call, arguments=(inner, *call.arguments[1:])))
    groups = ", ".join(map(quoted_name, by))
    groups = f", by=[{groups}]" if len(by) > 1 else f", by={groups}" * len(by)
    return f"lag({node}, {rows}{groups})"


def _kept(text: str, job: Job) -> str:
    """In brackets if it removes terms, so that it removes none of the others."""
    if text in job.table:
        return quoted_name(text)
    node = parse_expression(text, job.request.limits)
    parts = node.children if node.binding == 5 else (node,)
    if any(str(part) in ("0", "1", "-1", ".") or str(part).startswith("offset(") for part in parts):
        raise OptionError(f"keep names terms. Put the intercept and offsets in the formula: {text}")
    is_sum = set(getattr(node, "operators", "")) == {"+"}
    return str(node) if is_sum else node.bracketed(6)


def _values(model: Model, atom: Any, rows: Rows) -> Array:
    if isinstance(atom, Quantity):
        return np.asarray(values_of(model.plan, [atom.value], rows, model.state)[0])
    return np.asarray(rows.inputs[atom.slot])


def _mask(rows: Rows) -> Array:
    chosen = np.zeros(rows.height, dtype=bool)
    chosen[rows.in_table(slice(None))] = True
    return chosen
