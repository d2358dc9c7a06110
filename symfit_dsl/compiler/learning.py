"""What a plan learns from the fitted rows: levels, knots and centres. It is learned once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.blame import values_of as values_of
from symfit_dsl.compiler.centring import choose_centres
from symfit_dsl.compiler.kernels import evaluate
from symfit_dsl.compiler.layout import Layout, Levels, Shapes, layout_for
from symfit_dsl.compiler.passes import Passes
from symfit_dsl.compiler.plan import Plan
from symfit_dsl.compiler.records import Source
from symfit_dsl.compiler.scope import Learner, located
from symfit_dsl.data.column import Column, Kind
from symfit_dsl.data.large import text_for_numbers
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.data.text_values import has_stray_words
from symfit_dsl.data.variables import Seen, learn_variables
from symfit_dsl.errors import DataError, suggest
from symfit_dsl.language.syntax import quoted_name
from symfit_dsl.terms.base import Term, Transform

_CENTRING_ROWS = 2048


class Learned(NamedTuple):
    """`seen` follows the plan's variables, and `levels` its factors."""

    seen: tuple[Seen, ...]
    levels: Levels
    shapes: Shapes
    state: Floats


def layout_of(plan: Plan, shapes: Shapes, levels: Levels) -> Layout:
    return layout_for(plan, shapes, levels, tuple(type(each[0]).__name__ for each in levels))


def learn(
    plan: Plan, table: Table, unusable: Array | None, refuse: bool, passes: Passes | None = None
) -> tuple[Learned, Rows]:
    """With `passes`, the rows are those of their digest."""
    scope, held = plan.scope, passes.digest.table if passes else table
    rows, seen = learn_variables(held, plan.variables, scope.input_count, unusable, refuse)
    labels = {
        variable.slot: each.levels for variable, each in zip(plan.variables, seen, strict=True)
    }
    state = np.zeros(scope.state_count)
    teacher = _Teacher(plan, rows, seen, state, passes)
    for variable, level, slot, place in scope.level_tests:
        if level not in labels[variable.slot]:
            fix = suggest(str(level), map(str, labels[variable.slot]), "levels")
            raise DataError(f"{variable.name!r} is never {level!r}. {fix}", place)
        state[slot] = labels[variable.slot].index(level)
    for learner in scope.transforms:
        assert isinstance(learner.term, Transform)
        found = teacher.ask(learner)
        state[learner.first_slot :][: len(found)] = [found[name] for name in learner.term.learns]
    levels = tuple(
        teacher.labels(source, labels[slot], table)
        if slot in labels
        else teacher.code_numbers(source, slot)
        for slot, source in plan.sources.items()
    )
    learned = list(map(teacher.ask, plan.bases))
    shapes = tuple(
        tuple((name, len(value) if np.ndim(value) else None) for name, value in found.items())
        for found in learned
    )
    layout = layout_of(plan, shapes, levels)
    values = [value for found in learned for value in found.values()]
    if values or layout.centres:
        centres = np.zeros(len(layout.centres))
        state = np.concatenate([state, *values, centres], axis=None, dtype=float)
    if layout.centres:
        sample = slice(0, rows.count, -(-rows.count // _CENTRING_ROWS))
        count = len(range(rows.count)[sample])
        with np.errstate(all="ignore"):
            bases = evaluate(tuple(layout.centres), rows.block(sample), state, count)
            state[layout.state_count :] = choose_centres(bases)
    return Learned(seen, levels, shapes, state), rows


class _Teacher:
    """Answers from the rows, or with `passes`, from all those of which the rows are the digest."""

    def __init__(
        self, plan: Plan, rows: Rows, seen: Sequence[Seen], state: Floats, passes: Passes | None
    ) -> None:
        self.plan, self.rows, self.seen, self.state, self.passes = plan, rows, seen, state, passes

    def ask(self, learner: Learner) -> dict[str, Any]:
        term, passes = learner.term, self.passes
        if passes:
            values = passes.inputs(term.inputs, self.seen, self.rows, self.state)
            if not term.in_batches and type(term).learn is not Term.learn:
                values = passes.gathered(values, str(learner.node))
        else:
            values = [x.view() for x in values_of(self.plan, term.inputs, self.rows, self.state)]
            for view in values:
                view.flags.writeable = False  # these may be the caller's own arrays
        with located(learner.node, DataError):
            return term.learn(*values)

    def labels(self, source: Source, levels: tuple[Any, ...], table: Table) -> tuple[Any, ...]:
        """A column's own levels, unless it looks as if it was never meant to be a factor."""
        variable = self.plan.scope.variables[source.value]
        if source.is_declared:
            return levels
        name = quoted_name(variable.column)
        if variable.kind == "mixed" or (variable.kind == "text" and has_stray_words(levels)):
            fix = f", or write C({name}) if it is a factor"
            raise text_for_numbers(table, variable.column, variable.place, fix)
        count = self.passes.digest.usable if self.passes else self.rows.count
        if len(levels) == count > 1 and variable.place.text[variable.place.start] == ".":
            raise DataError(
                f"{variable.column!r} has a different label in every row, so it would fit each row "
                f"exactly. Leave it out with `. - {name}`.",
                variable.place,
            )
        return levels

    def code_numbers(self, source: Source, slot: int) -> tuple[Any, ...]:
        """Store the codes of a factor made from numbers, and give its levels."""
        kind: Kind = "boolean" if source.is_logical else "number"
        if self.passes and not source.value.is_Symbol:  # the digest has every value of a column
            (x,) = self.passes.inputs([source.value], self.seen, self.rows, self.state)
            return Column(kind, self.passes.levels(source, x)).labelled().levels
        (values,) = values_of(self.plan, [source.value], self.rows, self.state)
        column = Column(kind, values).labelled()
        self.rows.inputs[slot] = column.values
        return column.levels
