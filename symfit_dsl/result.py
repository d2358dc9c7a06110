"""`Fit`: a thin face on a solution. Each figure is computed when it is first asked for."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from symfit_dsl.analysis import curvature, figures, inference, latent, prediction, ranges, slopes
from symfit_dsl.analysis.anova import Test, anova
from symfit_dsl.analysis.bootstrap import bootstrap_intervals
from symfit_dsl.analysis.calibration import inverse
from symfit_dsl.analysis.checks import Findings, check
from symfit_dsl.analysis.curvature import Curvature
from symfit_dsl.analysis.derived import Estimate, derive
from symfit_dsl.analysis.inference import Interval
from symfit_dsl.analysis.lazy import by_partition
from symfit_dsl.analysis.optimum import Optimum, optimum
from symfit_dsl.analysis.profile import profile_intervals
from symfit_dsl.analysis.smooths import SmoothTest, smooths
from symfit_dsl.arrays import Floats
from symfit_dsl.compiler.model import Model, names_in
from symfit_dsl.data.table import is_dask
from symfit_dsl.errors import OptionError, one_of
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.export.equation import equation
from symfit_dsl.language.formula import Formula
from symfit_dsl.named import Named, Table
from symfit_dsl.summary import Summary


class Fit:
    """A fitted model. With several responses, `rss`, `sigma`, `r2`, `adj_r2` and `press` are by
    response, and each array of rows has a column for each."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    def __getstate__(self) -> dict[str, Any]:
        from symfit_dsl.export.fingerprint import compute_fingerprint

        solution = self.solution
        fingerprint = compute_fingerprint(solution.model, solution.form, solution.working)
        return vars(self) | {"fingerprint": fingerprint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickling compiles the formula again, with the functions that are registered now."""
        from symfit_dsl.export.fingerprint import check_fingerprint

        fingerprint, solution = state.pop("fingerprint", None), state["solution"]
        check_fingerprint(fingerprint, solution.model, solution.form, solution.working)
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"<Fit {self.formula}, on {self.n:,} rows>\n{self.params}"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _by_coefficient(self, values: Floats) -> Named[float]:
        return Named(self.model.parameters, values.tolist())

    def _by_response(self, values: Iterable[float]) -> Any:
        first, *others = numbers = list(map(float, values))
        return Named(self.model.responses, numbers) if others else first

    @property
    def model(self) -> Model:
        return self.solution.model

    @property
    def formula(self) -> Formula:
        return self.model.formula

    @property
    def params(self) -> Named[float]:
        return self._by_coefficient(self.solution.params)

    @property
    def stderr(self) -> Named[float]:
        return self._by_coefficient(self.solution.stderr)

    @property
    def pvalues(self) -> Named[float]:
        """Two-sided, against a coefficient of zero."""
        return self._by_coefficient(inference.p_values(self.solution))

    @property
    def cov(self) -> Floats:
        """The covariance of `params`, in their order."""
        return inference.covariance(self.solution)

    @property
    def corr(self) -> Floats:
        return inference.correlation(self.solution)

    @property
    def n(self) -> int:
        """The number of rows fitted."""
        return self.solution.sample.count

    @property
    def edf(self) -> float:
        """The number of coefficients estimated: those dropped or at a bound do not count, and
        one that is shrunk counts in part."""
        return self.solution.edf

    @property
    def df_resid(self) -> float:
        """Rows less `edf`, which several responses share between them."""
        df = self.solution.df_resid
        return int(df) if df.is_integer() else df

    @property
    def rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self._by_response(self.solution.rss)

    @property
    def sigma(self) -> Any:
        """The residual standard deviation at weight 1, or the robust scale under a robust loss."""
        return self._by_response(figures.sigma(self.solution))

    @property
    def r2(self) -> Any:
        return self._by_response(figures.r2(self.solution))

    @property
    def adj_r2(self) -> Any:
        return self._by_response(figures.adjusted_r2(self.solution))

    @property
    def press(self) -> Any:
        """The weighted sum of squared leave-one-out errors."""
        return self._by_response(figures.press(self.solution))

    @property
    def loglik(self) -> float:
        return figures.log_likelihood(self.solution)

    @property
    def aic(self) -> float:
        return figures.information(self.solution, bayesian=False)

    @property
    def bic(self) -> float:
        return figures.information(self.solution, bayesian=True)

    @property
    def fitted(self) -> Floats:
        """One for each row of the table, NaN for those left out."""
        return figures.per_row(self.solution, "fitted")

    @property
    def residuals(self) -> Floats:
        """The response less `fitted`, unweighted."""
        return figures.per_row(self.solution, "residuals")

    @property
    def leverage(self) -> Floats:
        return figures.per_row(self.solution, "leverage")

    @property
    def history(self) -> Table:
        """The accepted iterates: `step` names the method, then come `rss` and each coefficient."""
        steps, names = self.solution.history, self.model.parameters
        working = np.reshape([step.working for step in steps], (len(steps), len(names)))
        columns = [("step", [s.method for s in steps]), ("rss", np.array([s.rss for s in steps]))]
        return Table.of([*columns, *zip(names, self.solution.conversion @ working.T, strict=True)])

    @property
    def path(self) -> Table:
        """The steps by which `search` reached this formula."""
        if "path" not in self.solution.details:
            raise OptionError("Only a fit that search found has a path.")
        return Table(self.solution.details["path"])

    @property
    def alternatives(self) -> list[Named[float]]:
        """The coefficients of other optima that the search found to fit about as well, and of the
        optimum from `start` if a better one replaced it."""
        return [self._by_coefficient(params) for _, params, good in self.solution.rivals if good]

    @property
    def alpha(self) -> Any:
        """The penalty of `Ridge` or `Lasso`, as given or chosen. Otherwise it is NaN."""
        return self._by_response(latent.alpha(self.solution))

    @property
    def cv_curve(self) -> Any:
        """Each `alpha` or number of `components` that "cv" tried, with its `rmse` and `stderr`."""
        first, *others = curves = latent.cv_curves(self.solution)
        return dict(zip(self.model.responses, curves, strict=True)) if others else first

    @property
    def components(self) -> latent.Components:
        """Of `PCR` or `PLS`: `.count`, `.weights`, `.rotation`, `.transform(new)` and more."""
        return latent.Components(self.solution)

    @property
    def scores(self) -> Floats:
        """A row for each row of the table, and a column for each component."""
        return self.components.scores

    @property
    def loadings(self) -> Floats:
        """A row for each column but the intercept, and a column for each component."""
        return self.components.loadings

    @property
    def explained_variance(self) -> Table:
        """The share of the variance of the `columns`, and of each response, by component."""
        return self.components.explained

    @property
    def vip(self) -> Named[float]:
        """Each column's variable importance in projection."""
        return self.components.vip

    def summary(self) -> Summary:
        """The equation, coefficients, figures of fit and the role of each name. Print it."""
        return Summary(self.solution)

    def table(self, level: float = 0.95) -> Table:
        """The columns `name`, `estimate`, `stderr`, `t`, `p`, `low` and `high`."""
        return inference.coefficient_table(self.solution, level)

    def anova(self) -> Named[Test]:
        """Type II tests: term → `.sum_sq`, `.df`, `.F` and `.p`."""
        return anova(self.solution)

    @property
    def smooths(self) -> Named[SmoothTest]:
        """Each penalised curve → its `.edf`, and the `.df`, `.F` and `.p` of its test."""
        return smooths(self.solution)

    def confint(
        self,
        level: float = 0.95,
        method: str = "wald",
        *,
        names: Iterable[str] | None = None,
        resamples: int = 2000,
    ) -> Named[Interval]:
        """Name → (low, high), for all the coefficients or for those in `names`.

        "wald" is symmetric, "profile" follows the model's curvature, and "bootstrap" refits to
        that many `resamples` of the residuals.
        """
        solution, positions = self.solution, self.model.layout.positions
        wanted = self.model.parameters if names is None else names_in("names", names)
        chosen = [positions[one_of(name, "Each name", positions)] for name in wanted]
        if one_of(method, "method", ("wald", "profile", "bootstrap")) == "profile":
            low, high = profile_intervals(solution, level, chosen)
        elif method == "bootstrap":
            low, high = bootstrap_intervals(solution, level, resamples)
        else:
            low, high = inference.wald_intervals(solution, level)
        return Named(wanted, map(Interval, low[chosen].tolist(), high[chosen].tolist()))

    def derive(self, expression: str, level: float = 0.95) -> Estimate:
        """A function of the coefficients, such as "log(2)/k", with its delta-method error."""
        return derive(self.solution, expression, level)

    def inverse(
        self,
        y: Any,
        level: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        sigma: Any = None,
    ) -> Estimate:
        """The input at which `predict` gives `y`, which is one reading or an array of them.

        The error includes the reading's own noise, so it needs its `weights` or `sigma` if the fit
        had them. `at` fixes the other inputs. Exactly one root must lie in the fitted range.
        """
        return inverse(self.solution, y, level, at, weights, sigma)

    def predict(
        self,
        new: Any,
        outside: str = "warn",
        noise: Mapping[str, Any] | None = None,
        back: str | None = None,
        *,
        order: int = 2,
        weights: Any = None,
        sigma: Any = None,
    ) -> Any:
        """The mean for each row, on the scale of the left side as written: an array, or for a Dask
        DataFrame, a lazy Series.

        outside: "warn", "raise", "nan" or "allow", for inputs beyond their fitted ranges, and
            for rows with over ten times the largest fitted leverage.
        noise: input → its standard deviation in the new rows, whose bias is then removed, to that
            `order` where there is no exact form. The fit must have declared its own noise.
        back: "mean" or "median" of the response itself, for a left side such as log(y). The mean
            needs the new `weights` or `sigma` if the fit had them.
        """
        options = outside, noise, back, order, weights, sigma
        if is_dask(new):
            return by_partition(self.solution, new, ["predicted"], prediction.predict, *options)[0]
        return prediction.predict(self.solution, new, *options)

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        outside: str = "warn",
        back: str | None = None,
    ) -> tuple[Any, Any]:
        """(low, high) for the mean, or with kind="prediction" for a new reading, which needs its
        own `weights` or `sigma` if the fit had them. The rest is as in `predict`."""
        options = kind, level, outside, back, weights, sigma
        if is_dask(new):
            names = ["low", "high"]
            low, high = by_partition(self.solution, new, names, prediction.interval, *options)
            return low, high
        return prediction.interval(self.solution, new, *options)

    def forecast(
        self, new: Any, outside: str = "warn", back: str | None = None, *, history: Any = None
    ) -> Floats:
        """Continue the fitted table, with each prediction fed back into the lags of later rows.

        new: the rows that follow, whose responses are not read; or a number of steps, if the model
            needs no other input.
        back: "median" undoes a left side such as log(y). `outside` is as in `predict`.
        history: the table to continue, in place of the fitted one. A fit that was saved without
            `include_data` needs it.
        """
        from symfit_dsl.analysis.forecast import forecast

        return forecast(self.solution, new, outside, back, history)

    def forecast_interval(
        self,
        new: Any,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        back: str | None = None,
        history: Any = None,
    ) -> tuple[Floats, Floats]:
        """(low, high) for the readings that `forecast` predicts, from simulated futures. It needs
        their `weights` or `sigma` if the fit had them."""
        from symfit_dsl.analysis.forecast import forecast_interval

        return forecast_interval(self.solution, new, level, back, weights, sigma, history)

    def in_range(self, new: Any) -> Any:
        """Whether each row is within every fitted range, and no farther from the data, by
        leverage, than a fitted row."""
        if is_dask(new):
            return by_partition(self.solution, new, ["in_range"], ranges.in_range)[0]
        return ranges.in_range(self.solution, new)

    def input_bias(
        self, new: Any, noise: Mapping[str, Any], *, order: int = 2, outside: str = "warn"
    ) -> Floats:
        """By how much `predict` is too high on average, if these inputs are read with noise."""
        return prediction.input_bias(self.solution, new, noise, outside, order)

    def sensitivity(self, new: Any, outside: str = "warn") -> Table:
        """Variable → the derivative of `predict` in each row, for each continuous input."""
        return slopes.sensitivity(self.solution, new, outside)

    def importance(self) -> Named[Any]:
        """Variable → its root-mean-square derivative over the fitted rows, times sd(x)/sd(y)."""
        names = (variable.name for variable, _ in self.model.continuous)
        return Named(names, map(self._by_response, slopes.importance(self.solution)))

    def optimum(
        self, goal: str = "max", *, at: Mapping[str, Any] | None = None, response: str | None = None
    ) -> Optimum:
        """The best point within the fitted ranges and levels, with the inputs in `at` fixed."""
        return optimum(self.solution, goal, at, response)

    def parameter_bias(self) -> Named[float]:
        """By how much each estimate is too high on average, by Box's approximation."""
        return self._by_coefficient(curvature.parameter_bias(self.solution))

    def debiased(self) -> "Fit":
        """The fit with `parameter_bias` subtracted, and the same standard errors. A fit with
        `noise` is already corrected."""
        return Fit(curvature.debiased(self.solution))

    def curvature(self) -> Curvature:
        """Bates and Watts' `.intrinsic` and `.parameter_effects` curvatures."""
        return curvature.curvature(self.solution)

    def skewness(self) -> Named[float]:
        """Hougaard's skewness of each estimate. Above about 0.25, use profile intervals."""
        return self._by_coefficient(curvature.skewness(self.solution))

    def check(self) -> Findings:
        """Reasons for doubt, each with a `.code`, a `.message` and its `.figure`."""
        return check(self.solution)

    def equation(
        self,
        *,
        expand: bool = False,
        digits: int | None = None,
        at: Mapping[str, Any] | None = None,
        noise: Mapping[str, float] | None = None,
        back: str | None = None,
        order: int = 2,
        tolerance: float | None = None,
    ) -> Any:
        """A `sympy.Eq`, or a list with one for each response, in a numerically stable form.

        `expand` gives plain powers even where they lose digits. `digits` rounds each number to that
        many digits, or to more where the fitted values need them. `at` fixes factors at a level,
        as in {"state": "treated"}. `tolerance` is how far cubic pieces may be from a term with no
        short closed form. The rest is as in `predict`.
        """
        return equation(
            self.solution, expand=expand, digits=digits, at=at, noise=noise, back=back,
            order=order, tolerance=tolerance,
        )  # fmt: skip

    def save(self, path: str | os.PathLike[str], *, include_data: bool = False) -> None:
        """Write the fit as JSON, for `load`.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced atomically.
        include_data : bool, default False
            Whether the file may hold the data rows that the model needs: all of them for
            `local` and `knots="all"`, and the last ones for a forecast with `lag`.

        Raises
        ------
        OptionError
            If `include_data` is False and the model cannot predict without its rows.
        """
        from symfit_dsl.export.saved import save

        save(self.solution, path, include_data)

    def export(self, target: str, name: str = "predict", **options: Any) -> str:
        """The fitted model as source text that needs nothing from this library."""
        from symfit_dsl.export.code import export

        return export(self.solution, target, name, **options)

    def plot(self, kind: str = "auto", ax: Any = None, **options: Any) -> Any:
        """Draw on Matplotlib axes, and return them. By default, whatever suits the model."""
        from symfit_dsl.plots import plot

        return plot(self.solution, kind, ax, **options)
