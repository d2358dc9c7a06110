"""`Map`: the coordinates, and the network that places new rows, which is trained on first use."""

import contextlib
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Never

import numpy as np
import sympy

from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.layout import Form
from symfit_dsl.compiler.model import Model
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.table import Table
from symfit_dsl.errors import DataError, OptionError, SymfitError, listed
from symfit_dsl.export.fingerprint import check_fingerprint, compute_fingerprint
from symfit_dsl.language.formula import Formula
from symfit_dsl.maps.columns import Metric
from symfit_dsl.maps.network import Network, outputs
from symfit_dsl.named import cell

if TYPE_CHECKING:
    from symfit_dsl.solvers.sammon.spaces import Space

FORMAT = "symfit_dsl map"
_ARRAYS = ("centre", "weights", "biases", "outer")


class Facts(NamedTuple):
    """`rows` of the table's `height` were mapped. `landmarks` is 0 if all moved together."""

    dims: int
    rows: int
    height: int
    landmarks: int
    stress: float
    is_exact: bool
    is_scaled: bool
    constant: list[str]


class Mapped(NamedTuple):
    """What a saved map lacks. `coordinates` are of the space's rows, and `metric` is None if the
    distances were given."""

    space: "Space"
    coordinates: Floats
    rows: Rows
    table: Table
    metric: Metric | None
    labels: Sequence[str] | None


class Map:
    """Made by `nonlinear_map`, or by `load`."""

    def __init__(self, facts: Facts, mapped: Mapped | None, network: Network | None = None) -> None:
        self._facts, self._mapped, self._network = facts, mapped, network

    def __getstate__(self) -> dict[str, Any]:
        if self._mapped is None:
            return vars(self)
        return vars(self) | {"_mapped": self._mapped._replace(table=_copied(self._mapped.table))}

    def __repr__(self) -> str:
        subject = self.formula or "given distances"
        return f"<Map of {subject}, on {self.n:,} rows, with stress {cell(self.stress, 4)}>"

    @property
    def model(self) -> Model | None:
        """The formula's columns, or None for a map of given distances."""
        source = self._network or (self._mapped and self._mapped.metric)
        return source.model if source else None

    @property
    def formula(self) -> Formula | None:
        return self.model.formula if self.model else None

    @property
    def n(self) -> int:
        """The number of rows mapped."""
        return self._facts.rows

    @property
    def stress(self) -> float:
        """Σ(D - d)²/D over ΣD. Beyond 10,000 distinct rows, it is from a sample of the pairs."""
        return self._facts.stress

    @property
    def names(self) -> list[str]:
        """Of the coordinates: map1, map2 and so on, with underscores if an input has that name."""
        names = [f"map{i + 1}" for i in range(self._facts.dims)]
        while self.model and set(names) & set(self.model.variables):
            names = [f"{name}_" for name in names]
        return names

    @property
    def labels(self) -> list[str] | None:
        """Those of a table of distances."""
        return list(self._mapped.labels) if self._mapped and self._mapped.labels else None

    @functools.cached_property
    def coordinates(self) -> Floats:
        """A row for each row of the table, NaN for those left out."""
        mapped = self._rows()
        return np.ascontiguousarray(mapped.rows.spread(mapped.coordinates[mapped.space.index].T).T)

    @property
    def transform_error(self) -> float:
        """The root-mean-square distance from `transform` of the mapped rows to their `coordinates`,
        over that from the map's centre."""
        return self._trained().error if self.model else np.nan

    def transform(self, new: Any, outside: str = "warn") -> Floats:
        """Coordinates for new rows, by the mapping network. `outside` is as in `Fit.predict`."""
        return self._trained().transform(new, outside)

    def equation(self, *, digits: int | None = None) -> list[sympy.Eq]:
        """The network, as one equation for each coordinate. `digits` rounds it for reading."""
        return self._trained().equations(self.names, digits)

    def export(
        self,
        target: str,
        name: str = "transform",
        *,
        digits: int | None = None,
        dialect: str | None = None,
        **unknown: Never,
    ) -> str:
        """The network as source text that needs nothing from this library."""
        from symfit_dsl.export.code import source_of

        for option in unknown:
            raise OptionError(
                f"A map's export has the options name, digits and dialect, not {option!r}."
            )
        equations = self.equation(digits=digits)
        return source_of(self._trained().model, equations, target, name, dialect)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network as JSON, without the rows or their coordinates, for `load`."""
        from symfit_dsl.export import saved

        network = self._trained()
        arrays = {name: getattr(network, name) for name in _ARRAYS}
        fields = {"map": self._facts._asdict(), "error": network.error, **arrays}
        fields["fingerprint"] = compute_fingerprint(*_get_fingerprint_arguments(network.model))
        saved.write(FORMAT, network.model, fields, path)

    def plot(
        self, kind: str = "map", ax: Any = None, *, color: Any = None, labels: Any = None
    ) -> Any:
        """Draw the "map", or the "shepard" plot of its distances against the true ones.

        color, labels: a column's name, or a value for each row. labels=True gives the rows' own.
        """
        from symfit_dsl.maps.plots import plot

        return plot(self, self._rows(), kind, ax, color, labels)

    def summary(self, network: bool = True) -> str:
        """The rows, the stress and, unless `network` is False, the error of `transform`."""
        facts = self._facts
        left_out = facts.height - facts.rows
        lines = {
            "Rows": f"{facts.rows:,} mapped"
            + f", {left_out:,} left out for missing values" * bool(left_out),
            "Landmarks": f"{facts.landmarks:,}" * bool(facts.landmarks),
            "Columns": ("scaled" if facts.is_scaled else "in their own units") * bool(self.model),
            "Constant": listed(facts.constant),
            "Stress": cell(facts.stress, 4) + ", from a sample of pairs" * (not facts.is_exact),
        }
        if network and self.model:
            lines["Network"] = (
                f"{len(self._trained().outer)} units, off by {self.transform_error:.1%} of the "
                "map's radius on the mapped rows"
            )
        title = f"Sammon map in {facts.dims} dimension{'s' * (facts.dims > 1)}"
        body = (f"{label:<11}{text}" for label, text in lines.items() if text)
        return "\n".join([title, str(self.formula or "of given distances"), "", *body])

    def _rows(self) -> Mapped:
        if self._mapped is None:
            raise DataError(
                "This needs the mapped rows, which a saved map does not hold. Use transform, or "
                "map the data again."
            )
        return self._mapped

    def _trained(self) -> Network:
        self._network = self._network or _train(self._rows())
        return self._network


def _copied(table: Table) -> Table:
    """Every column that can be read, since any may be asked for as colours or labels."""
    columns = {}
    for name in table.names:
        with contextlib.suppress(SymfitError):
            columns[name] = table.column(name)
    return Table(columns, table.height, columns.__getitem__, table.index)


def _train(mapped: Mapped) -> Network:
    from symfit_dsl.solvers.sammon.network import train
    from symfit_dsl.solvers.sammon.spaces import Points

    space, metric, coordinates = mapped.space, mapped.metric, mapped.coordinates
    if metric is None or not isinstance(space, Points):
        raise OptionError(
            "A map of given distances has no columns, and so no network to transform, export or "
            "save. Map a formula's columns, or pickle this map."
        )
    inner, outer = train(space, coordinates)
    misses = outputs(space.values, inner[:-1], inner[-1], outer) - coordinates
    error = ((space.masses @ misses**2).sum() / (space.masses @ coordinates**2).sum()) ** 0.5
    weights = metric.stretched(inner[:-1].T).T
    # Only a column far from zero needs its centre in the equation. The others' join the biases.
    centre = metric.centre * metric.is_remote
    biases = inner[-1] - (metric.centre - centre) @ weights
    return Network(metric.model, centre, weights, biases, outer, float(error))


def _get_fingerprint_arguments(model: Model) -> tuple[Model, Form, Floats]:
    """A map's model has no coefficients, so each column gets a distinct arbitrary one."""
    return model, model.layout.plain, np.linspace(1, 2, len(model.parameters))


def restore(model: Model, content: dict[str, Any]) -> Map:
    """From what `Map.save` wrote."""
    check_fingerprint(content["fingerprint"], *_get_fingerprint_arguments(model))
    facts, width = Facts(**content["map"]), len(model.parameters)
    centre, weights, biases, outer = (np.array(content[name], dtype=float) for name in _ARRAYS)
    network = Network(
        model,
        centre.reshape(width),
        weights.reshape(width, len(biases)),
        biases,
        outer.reshape(len(biases) - facts.dims, facts.dims),
        float(content["error"]),
    )
    return Map(facts, None, network)
