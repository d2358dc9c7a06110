"""Points in the fitted ranges at which a rounded equation is compared with the exact one.

A loaded fit has no rows, so the points come from the ranges and levels alone, by a fixed seed.
Random points would miss a narrow peak, and the gap between a threshold and its rounded value. So
segments between them are bisected to where a condition changes, which gives a point on each side,
and to where a sum such as `x - center` is zero, which is then approached geometrically.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy.core.symbol import Str

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.symbols import parts, symbol
from symfit_dsl.export.tape import Points, Tape, encode_level

_MIN_POINTS_PER_DESIGN, _MAX_POINTS_PER_DESIGN = 256, 1024
_SMALLEST_END_DISTANCE = 1e-12  # as a fraction of the range
_JUMP_SEGMENTS, _JUMP_BISECTIONS = 512, 100  # enough to reach adjacent floats
_CENTER_SEGMENTS, _CENTER_BISECTIONS = 64, 24
_CENTER_OFFSETS = np.outer([-1, 1], 0.5 ** np.arange(1, _CENTER_BISECTIONS)).reshape(-1, 1)


def generate_probes(model: Model, tape: Tape) -> Points:
    """Values for each of the tape's inputs. One that is no variable of `model` spans 0 to 1."""
    levels, ranges = _get_domains(model, tape)
    level_count = max(map(len, levels.values()), default=0)
    count = max(
        min(_MIN_POINTS_PER_DESIGN + len(tape.numbers), _MAX_POINTS_PER_DESIGN), level_count
    )
    generator = np.random.default_rng(0)
    starts = {node: _sample_range(*ends, count, generator) for node, ends in ranges.items()}
    for node, values in levels.items():
        starts[node] = np.concatenate(
            [generator.permutation(np.resize(values, count)) for _ in range(4)]
        )
    if not ranges:
        return starts
    order = generator.permutation(4 * count)
    starts = {node: values[order] for node, values in starts.items()}
    ends = starts | {node: np.roll(starts[node], 1) for node in ranges}

    jumps = [switch for node in tape.nodes if (switch := _get_switch(node)) is not None]
    probes = [starts, *_bisect(jumps, starts, ends, _JUMP_SEGMENTS, _JUMP_BISECTIONS)[:2]]
    sums = _find_centered_sums(tape)
    centers, _, steps = _bisect(sums, starts, ends, _CENTER_SEGMENTS, _CENTER_BISECTIONS)
    nearby = {node: centers[node] + _CENTER_OFFSETS * steps[node] for node in starts}
    nearby |= {node: nearby[node].clip(*ranges[node]) for node in ranges}
    probes.append({node: values.ravel() for node, values in nearby.items()})
    # A peak in several inputs shows only where all of them are near their centers.
    pools = {node: nearby[node][:, steps[node] != 0].ravel() for node in ranges}
    if len(pools := {node: pool for node, pool in pools.items() if len(pool)}) > 1:
        mixed = {n: generator.choice(pool, nearby[n].size) for n, pool in pools.items()}
        probes.append(probes[-1] | mixed)
    return {node: np.concatenate([each[node] for each in probes]) for node in starts}


def _get_domains(
    model: Model, tape: Tape
) -> tuple[dict[sympy.Basic, list[float]], dict[sympy.Basic, tuple[float, float]]]:
    """The values of each discrete input, with codes for text, and the range of each other one."""
    factors = {s.value: model.layout.levels[slot] for slot, s in model.plan.sources.items()}
    variables = {
        variable.name: (variable, seen)
        for variable, seen in zip(model.plan.variables, model.learned.seen, strict=True)
    }
    levels, ranges = {}, {}
    for node in tape.inputs:
        if not (node.is_Symbol and node.name in variables):
            ranges[node] = 0.0, 1.0
        else:
            variable, seen = variables[node.name]
            values = seen.levels or factors.get(symbol("v", variable.slot), ())
            if values or variable.kind == "boolean":
                levels[node] = list(map(encode_level, values or (0, 1)))
            else:
                ranges[node] = seen.low, seen.high
    return levels, ranges


def _sample_range(low: float, high: float, count: int, generator: np.random.Generator) -> Floats:
    """Four designs: the diagonal, where correlated inputs lie; uniform; the corners; and
    log-uniform in the distance from either end, as doses are."""
    distances = _SMALLEST_END_DISTANCE ** generator.random(count)
    fractions = np.concatenate(
        [
            np.linspace(0, 1, count),
            generator.random(count),
            generator.integers(2, size=count),
            np.where(generator.random(count) < 0.75, distances, 1 - distances),
        ]
    )
    return np.asarray((low * (1 - fractions) + high * fractions).clip(low, high))


def _get_switch(node: Any) -> sympy.Basic | None:
    """A step function that changes wherever `node` jumps, or None if `node` does not jump."""
    if node.is_Relational and not node.has(Str):
        negated = sympy.Mul(-1, node.rhs, evaluate=False)
        return sympy.sign(sympy.Add(node.lhs, negated, evaluate=False), evaluate=False)
    return node if node.func in (sympy.floor, sympy.ceiling, sympy.sign, sympy.Heaviside) else None


def _find_centered_sums(tape: Tape) -> list[sympy.Basic]:
    """The sign of each sum inside a function or a divisor. A polynomial has no narrow feature."""
    calls = (
        node
        for node in tape.nodes
        if (node.is_Function and not (node.is_Piecewise or node.is_Boolean))
        or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0))
    )
    inner = set(parts(*calls))
    return [sympy.sign(n, evaluate=False) for n in tape.nodes if n.is_Add and n in inner]


def _bisect(
    switches: Sequence[sympy.Basic],
    starts: Points,
    ends: Points,
    max_segments: int,
    max_bisections: int,
) -> tuple[Points, Points, Points]:
    """For some segments on which a switch changes: the points just before and after the change,
    and the segment's extent in the inputs of that switch. Each gets at least one segment."""
    tape = Tape(switches)
    switch_indices, segments = [], []
    if tape.inputs:
        changes = np.abs(tape.evaluate_outputs(starts) - tape.evaluate_outputs(ends)) > 0
        quota = max(max_segments // max(int(changes.any(axis=1).sum()), 1), 1)
        for index, row in enumerate(changes):
            for segment in itertools.islice(np.flatnonzero(row), quota):
                switch_indices.append(index)
                segments.append(segment)
    before, after = (np.array([side[node][segments] for node in starts]) for side in (starts, ends))
    contents = [set(parts(switch)) for switch in switches]
    steps = (after - before) * [[node in contents[i] for i in switch_indices] for node in starts]

    def evaluate_switches(points: Floats) -> Floats:
        values = tape.evaluate_outputs(dict(zip(starts, points, strict=True)))
        return np.asarray(values[switch_indices, np.arange(len(segments))])

    if segments:
        initial = evaluate_switches(before)
        for _ in range(max_bisections):
            middle = (before + after) / 2
            if ((middle == before) | (middle == after)).all():
                break
            is_same = evaluate_switches(middle) == initial
            before, after = np.where(is_same, middle, before), np.where(is_same, after, middle)
    first, second, third = (dict(zip(starts, each, strict=True)) for each in (before, after, steps))
    return first, second, third
