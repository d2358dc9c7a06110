"""A formula that has met data: its knots and levels are learned, its coefficients not yet."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.blame import culprit, undefined, values_of
from symfit_dsl.compiler.curve import Curve
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.learning import Learned, layout_of, learn
from symfit_dsl.compiler.passes import Passes, first_pass
from symfit_dsl.compiler.plain import ModelPlain
from symfit_dsl.compiler.plan import Plan, plan_for, restore_plan
from symfit_dsl.compiler.roles import Request
from symfit_dsl.compiler.symbols import parts, position, stored, symbol, symbols_in
from symfit_dsl.data.batches import Batches
from symfit_dsl.data.column import Kind
from symfit_dsl.data.large import LargeTable
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Hints, Table, as_table
from symfit_dsl.data.variables import Seen, Variable, replay_variables, unseen_level
from symfit_dsl.errors import OptionError, listed, one_of, suggest
from symfit_dsl.language.formula import Formula, parse, text_of
from symfit_dsl.limits import Limits, limits_or_default
from symfit_dsl.named import Named
from symfit_dsl.terms.basis import Basis
from symfit_dsl.terms.elementary import Where


class Model:
    """Made by `model` or `fit`. Expressions are plain SymPy, in symbols without assumptions."""

    def __init__(self, plan: Plan, learned: Learned) -> None:
        self.plan = plan
        self.learned = learned
        self.state = learned.state
        self.layout = layout_of(plan, learned.shapes, learned.levels)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.plan.roles.request, dict(self.plan.scope.kinds), self.learned)

    def __repr__(self) -> str:
        return f"<Model {self.formula}, with {len(self.parameters)} coefficients>"

    @property
    def formula(self) -> Formula:
        return self.plan.roles.formula

    @property
    def variables(self) -> tuple[str, ...]:
        """The inputs, in order of first use. A lagged column is an input of its own."""
        return tuple(variable.name for variable in self.plan.inputs)

    @property
    def responses(self) -> tuple[str, ...]:
        return tuple(response.name for response in self.plan.responses)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def is_linear(self) -> bool:
        return self.layout.is_linear

    @functools.cached_property
    def parameter_symbols(self) -> Named[sympy.Symbol]:
        """The symbol of each coefficient in `expr` and `jacobian`, which is never a variable's.

        In a term formula, coefficients are named after their columns, so the symbol of `x` is
        `beta[x]`. The intercept and the parameters of an equation keep their names.
        """
        used_names = {variable.name for variable in self.plan.variables}
        symbols = []
        for name in self.parameters:
            label = f"beta[{name}]" if self.plan.roles.is_terms and name != "Intercept" else name
            while label in used_names:
                label += "_"
            used_names.add(label)
            symbols.append(sympy.Symbol(label))
        return Named(self.parameters, symbols)

    @functools.cached_property
    def expr(self) -> Any:
        """The mean in variables and `parameter_symbols`, or a list with one for each response."""
        means = [self._plain(curve)(curve.mean) for curve in self.layout.plain.curves]
        return means[0] if len(means) == 1 else means

    @functools.cached_property
    def jacobian(self) -> sympy.ImmutableMatrix:
        """The derivative by each coefficient, with a row for each response."""
        rows = []
        for curve in self.layout.plain.curves:
            own = dict(zip(curve.positions, map(self._plain(curve), curve.jacobian), strict=True))
            rows.append([own.get(i, sympy.S.Zero) for i in range(len(self.parameters))])
        return sympy.ImmutableMatrix(rows)

    @functools.cached_property
    def columns(self) -> Named[sympy.Expr]:
        """The columns of the design matrix, or in a nonlinear model, of its modelled parameters."""
        layout, predictors = self.layout, self.plan.predictors
        if layout.is_direct:
            prefix = f"{predictors[0].name}." * (len(layout.parts) > 1)
            columns = [
                c._replace(name=c.name.removeprefix(prefix)) for c in layout.parts[0].columns
            ]
        else:
            modelled = (
                part for part, p in zip(layout.parts, predictors, strict=True) if not p.is_plain
            )
            columns = [column for part in modelled for column in part.columns]
        plain = ModelPlain(layout, self.state)
        return Named((c.name for c in columns), (plain(c.value) for c in columns))

    @property
    def knots(self) -> Named[Floats]:
        """The interior knots of each term that has them, or of each input of a tensor product."""
        found = {}
        for part in parts(*{column.numeric for column in self.layout.columns}):
            if isinstance(part, Basis) and (state := part.args[1]) not in found:
                found[state] = type(part).knots(stored(self.state, state))
        named = {}
        for learned in self.layout.states:
            own = [state for state in learned.values() if len(found.get(state, ()))]
            for i, state in enumerate(own, 1):
                named[self.layout.families[state] + f"[{i}]" * (len(own) > 1)] = found[state]
        return Named(named, named.values())

    def _plain(self, curve: Curve) -> ModelPlain:
        symbols = list(self.parameter_symbols.values())
        names = {symbol("p", j): symbols[i] for j, i in enumerate(curve.positions)}
        return ModelPlain(self.layout, self.state, names)

    def design_matrix(self, data: Any) -> Floats:
        """One row for each row of the table, NaN where a value is missing, by `columns`."""
        return self.design_of(self.read(data)[0])

    def offset(self, data: Any) -> Floats:
        """Evaluate the part of a linear model's mean that has no coefficient.

        Parameters
        ----------
        data : table
            The rows, with the model's variables.

        Returns
        -------
        numpy.ndarray
            One value for each row, such that the mean is ``design_matrix(data) @ params`` plus
            this. It is 0 if the formula has no offset, and NaN where an input is missing.
        """
        rows = self.read(data)[0]
        return rows.spread(self._evaluate_design(rows)[-1].copy())

    def design_of(self, rows: Rows) -> Floats:
        return rows.spread(self._evaluate_design(rows)[:-1]).T

    def _evaluate_design(self, rows: Rows) -> Floats:
        """Return a row for each column of the design, and then one for the offset."""
        if not self.layout.is_direct:
            raise OptionError(
                "Only terms, or one equation that is linear in its parameters, have a design "
                "matrix. Use jacobian_matrix(data, params)."
            )
        matrix = self.layout.plain.curves[0].matrix(
            rows, self.state, np.zeros(len(self.parameters))
        )
        # The last row is the offset plus zero times each column, so it shows any bad value.
        if not np.isfinite(matrix[-1]).all():
            raise undefined(self.plan, rows, self.state, ~np.isfinite(matrix[-1]))
        return matrix

    def evaluate(self, data: Any, params: Mapping[str, float] | Sequence[float]) -> Floats:
        """The mean at these coefficients, with a column for each response if there are several."""
        rows = self.read(data)[0]
        return by_row(rows, self.means(self.layout.plain, rows, self._vector(params)))

    def jacobian_matrix(self, data: Any, params: Mapping[str, float] | Sequence[float]) -> Floats:
        """Rows by coefficients, or with several responses, rows by responses by coefficients."""
        rows, coefficients = self.read(data)[0], self._vector(params)
        curves = self.layout.plain.curves
        jacobian = np.zeros((len(coefficients), len(curves), rows.count))
        for i, curve in enumerate(curves):
            matrix = curve.matrix(rows, self.state, coefficients)
            self._check(rows, matrix[-1:])
            jacobian[curve.positions, i] = matrix[:-1]
        return rows.spread(jacobian[:, 0] if len(curves) == 1 else jacobian).T

    def means(self, form: Form, rows: Rows, coefficients: Floats) -> Floats:
        """One row for each response."""
        means = np.array([curve.values(rows, self.state, coefficients) for curve in form.curves])
        self._check(rows, means)
        return means

    def _check(self, rows: Rows, means: Floats) -> None:
        finite: Any = np.isfinite(means)
        if not finite.all() and (
            error := culprit(self.plan, rows, self.state, ~finite.all(axis=0))
        ):
            raise error

    def _vector(self, params: Any) -> Floats:
        names = self.parameters
        if hasattr(params, "keys"):
            for name in set(params.keys()) - set(names):
                raise OptionError(
                    f"There is no parameter {name!r}. {suggest(str(name), names, 'parameters')}"
                )
            if absent := [name for name in names if name not in params]:
                raise OptionError(f"params has no value for {listed(absent)}.")
            params = [params[name] for name in names]
        try:
            vector = np.array(params, dtype=float).reshape(len(names))
        except (TypeError, ValueError):
            raise OptionError(f"params must be one number for each of {listed(names)}.") from None
        for i in np.flatnonzero(np.isnan(vector)):
            raise OptionError(f"{names[i]} is NaN. For a coefficient that was dropped, give 0.")
        return vector

    @functools.cached_property
    def seen(self) -> list[tuple[Variable, Seen]]:
        """Each input, with what the fitted rows held of it."""
        seen = dict(zip(self.plan.variables, self.learned.seen, strict=True))
        return [(variable, seen[variable]) for variable in self.plan.inputs]

    @functools.cached_property
    def continuous(self) -> list[tuple[Variable, Seen]]:
        """The inputs that can take any value: all but those that factors are made from."""
        coded = set(map(position, symbols_in("v", *(s.value for s in self.plan.sources.values()))))
        return [
            (variable, seen)
            for variable, seen in self.seen
            if not seen.levels and variable.kind != "boolean" and variable.slot not in coded
        ]

    def table(self, data: Any) -> Table:
        return as_table(data, Hints(self.plan.roles.columns, seen=self.seen))

    def read(
        self, data: Any, strict: bool = True, chosen: Array | None = None
    ) -> tuple[Rows, list[tuple[Variable, Seen]]]:
        """New data as kernels read them, and the variables that leave their fitted ranges.

        Unless `strict`, a row with a level that was not fitted is left out. With `chosen`, only
        those rows are read, and their responses too.
        """
        plan = self.plan
        seen = (
            list(zip(plan.variables, self.learned.seen, strict=True))
            if chosen is not None
            else self.seen
        )
        rows, outside = replay_variables(
            self.table(data),
            seen,
            plan.scope.input_count,
            strict,
            None if chosen is None or chosen.all() else ~chosen,
        )
        return self._with_factors(rows, strict), outside

    def rows_at(self, values: Mapping[Variable, Any]) -> Rows:
        """Rows made from each input's values or level codes, which are broadcast together."""
        columns = np.broadcast_arrays(*map(np.atleast_1d, values.values()))
        inputs: list[Any] = [None] * self.plan.scope.input_count
        for variable, column in zip(values, columns, strict=True):
            inputs[variable.slot] = column
        return self._with_factors(Rows(inputs, len(columns[0]), len(columns[0])), strict=True)

    def _with_factors(self, rows: Rows, strict: bool) -> Rows:
        """Add the codes of the factors that are made from numbers."""
        plan = self.plan
        for slot, source in plan.sources.items():
            if rows.inputs[slot] is not None:
                continue
            levels = np.array(self.layout.levels[slot], dtype=float)
            (values,) = values_of(plan, [source.value], rows, self.state)
            codes = rows.inputs[slot] = levels.searchsorted(values).clip(max=len(levels) - 1)
            if (unseen := levels[codes] != values).any():
                if strict:
                    level, known = values[unseen][0].item(), self.layout.levels[slot]
                    cited = rows.in_table(unseen)
                    raise unseen_level(str(source.node), level, known, cited, source.node.place)
                rows = rows.take(np.flatnonzero(~unseen))
        return rows


def _restore(request: Request, kinds: Mapping[str, Kind], learned: Learned) -> Model:
    return Model(restore_plan(request, kinds), learned)


def by_row(rows: Rows, values: Floats) -> Floats:
    """From a row for each response to a row for each row of the table."""
    return rows.spread(values[0] if len(values) == 1 else values).T


def names_in(option: str, names: Iterable[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    listing = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    if not all(isinstance(name, str) for name in listing):
        raise OptionError(f"{option} must be a list of names, not {names!r}.")
    return listing


def table_for(
    formula: str | Formula, data: Any, limits: Limits | None, by: Sequence[str] = ()
) -> Table:
    return as_table(data, Hints(by, parse(formula, limits=limits), factors=by))


def build(
    request: Request, table: Table, missing: str = "drop", unusable: Array | None = None
) -> tuple[Model, Rows]:
    """The model, and the rows that it was learned from."""
    refuse, plan = _refuses(missing), plan_for(request, table)
    learned, rows = learn(plan, table, unusable, refuse)
    return Model(plan, learned), rows


def build_in_batches(
    plan: Plan, table: LargeTable, batches: Batches, missing: str
) -> tuple[Model, Passes]:
    passes = first_pass(plan, table, batches, _refuses(missing))
    return Model(plan, learn(plan, table, None, False, passes)[0]), passes


def _refuses(missing: str) -> bool:
    return one_of(missing, "missing", ("drop", "raise")) == "raise"


def _request(
    formula: str | Formula, table: Table, parameters: Any, limits: Limits | None
) -> Request:
    declared = names_in("parameters", parameters)
    return Request(text_of(formula), table.names, limits_or_default(limits), declared)


def model(
    formula: str | Formula,
    data: Any,
    *,
    parameters: Iterable[str] | None = None,
    missing: str = "drop",
    limits: Limits | None = None,
) -> Model:
    """Compile a formula and learn its knots and levels from the complete rows, without fitting."""
    table = table_for(formula, data, limits)
    request = _request(formula, table, parameters, limits)
    if isinstance(table, LargeTable):
        plan = plan_for(request, table)
        if table.is_streamed(plan.roles.columns) and table.can_stream(plan.variables):
            return build_in_batches(plan, table, table.batches([], plan.variables), missing)[0]
    return build(request, table, missing)[0]


def _has_offset(model: Model) -> bool:
    def is_zero(value: sympy.Expr) -> bool:
        return all(map(is_zero, value.args[1:])) if isinstance(value, Where) else value == 0

    return not is_zero(model.layout.parts[0].offset)


def design_matrix(
    formula: str | Formula,
    data: Any,
    *,
    parameters: Iterable[str] | None = None,
    missing: str = "drop",
    limits: Limits | None = None,
) -> Floats:
    """The design matrix, with a row for each row of the table. The response may be left out."""
    table = table_for(formula, data, limits)
    built, rows = build(_request(formula, table, parameters, limits), table, missing)
    if built.layout.is_direct and _has_offset(built):
        raise OptionError(
            "The formula has an offset, a part with no coefficient, which the matrix alone would "
            "lose. Use m = sf.model(formula, data), then m.design_matrix(data) and m.offset(data).",
            built.formula.statements[0].right.place,
        )
    return built.design_of(rows if rows.positions is None else built.read(table, strict=False)[0])
