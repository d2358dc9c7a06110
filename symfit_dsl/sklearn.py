"""scikit-learn estimators: a formula as a regressor, and its terms as a transformer."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np

from symfit_dsl.analysis.features import find_feature_indices, split_intercepts
from symfit_dsl.arrays import Array, Floats
from symfit_dsl.compiler.model import Model, build
from symfit_dsl.compiler.roles import Request, response_nodes
from symfit_dsl.data.column import Column
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.data.table import Table, as_table
from symfit_dsl.errors import DataError, FormulaError, OptionError, listed, one_of, suggest
from symfit_dsl.estimate.options import Regulariser
from symfit_dsl.extras import require
from symfit_dsl.fitting import fit
from symfit_dsl.language.formula import Formula, parse
from symfit_dsl.language.syntax import PI_NAMES, Name, Node, quoted_name
from symfit_dsl.limits import Limits, limits_or_default

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ModuleNotFoundError:
    require("sklearn", "sklearn")  # raises, with the command that installs it
    raise

__all__ = ["FormulaRegressor", "FormulaTransformer"]


class _FormulaEstimator(BaseEstimator):
    """Reads X as a table. A frame has its own names, and an array's columns are x0, x1, …"""

    formula: str | Formula
    missing: str
    limits: Limits | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    @property
    def _finite(self) -> bool | str:
        return one_of(self.missing, "missing", ("drop", "raise")) == "raise" or "allow-nan"

    def _table(self, X: Any, responses: Sequence[str], reset: bool) -> Table:
        """X may hold the `responses`, but need not, so they do not count as features."""
        if type(X) is dict:  # some sparse arrays are mappings too
            X = require("pandas", "tables").DataFrame(X)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            features = frame.drop([name for name in responses if name in frame.columns])
            validate_data(self, features.to_native(), reset=reset, skip_check_array=True)
            source = as_table(X)
            if hasattr(self, "feature_names_in_") and all(
                isinstance(c, str) for c in frame.columns
            ):
                return source
            columns = [name for name in source.names if name not in responses]
            named = dict(zip(self._feature_names(), columns, strict=True))
            return Table(named, source.height, lambda name: source.column(named[name]))
        has_text = (
            isinstance(X, np.ndarray)
            and X.dtype.kind in "OUT"
            and any(isinstance(v, str) for v in X.flat)
        )
        checks = {"dtype": None if has_text else "numeric", "ensure_all_finite": self._finite}
        array = validate_data(self, X, reset=reset, ensure_min_samples=1 + reset, **checks)
        return as_table(dict(zip(self._feature_names(), array.T, strict=True)))

    def _feature_names(self) -> list[str]:
        return list(OneToOneFeatureMixin.get_feature_names_out(self))

    def _new_table(self, X: Any, model: Model, responses: Sequence[str]) -> Table:
        table = self._table(X, responses, reset=False)
        if self.missing == "raise":
            for name in dict.fromkeys(variable.column for variable in model.plan.inputs):
                if len(gaps := np.flatnonzero(table.column(name).missing())):
                    fix = 'Impute them, or pass missing="drop" to get NaN for those rows.'
                    raise DataError(f"{name!r} is missing in {cite_rows(gaps)}. {fix}", rows=gaps)
        return table


class FormulaRegressor(RegressorMixin, _FormulaEstimator):
    """Fits terms or an equation. After `fit`, `fit_` is the `Fit`, `intercept_` its intercept or 0,
    and `coef_` its other coefficients.

    formula: with no response, as in "~ x + z", it is fitted to y. With one, as in "log(rate) ~ x",
        y gives the column that it names, or else X holds that column.
    back: for a transformed response, whether `predict` gives the "mean" or the "median" of y.
        None leaves it on the scale of the left side, which a score against y would not expect.
    outside: as in `Fit.predict`, but "allow" by default, since most test folds stray a little.
    missing, aliased: as in `symfit_dsl.fit`, but by default as scikit-learn's linear models act.

    The other parameters are the options of `symfit_dsl.fit`. `weights` and `sigma` are columns of X
    or expressions in them, so that they follow the rows into each fold.
    """

    def __init__(
        self,
        formula: str | Formula = "~ .",
        *,
        start: Mapping[str, float] | None = None,
        parameters: Iterable[str] | None = None,
        weights: Any = None,
        sigma: Any = None,
        noise: Mapping[str, Any] | None = None,
        loss: str = "squared",
        cov: str = "classic",
        method: Any = "auto",
        missing: str = "raise",
        aliased: str = "drop",
        seed: int = 0,
        limits: Limits | None = None,
        back: str | None = "mean",
        outside: str = "allow",
    ) -> None:
        self.formula = formula
        self.start = start
        self.parameters = parameters
        self.weights = weights
        self.sigma = sigma
        self.noise = noise
        self.loss = loss
        self.cov = cov
        self.method = method
        self.missing = missing
        self.aliased = aliased
        self.seed = seed
        self.limits = limits
        self.back = back
        self.outside = outside

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = str(self.formula).lstrip().startswith("~")
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """A regulariser's settings are parameters too, as in `method__alpha`."""
        params: dict[str, Any] = super().get_params(deep)
        if deep and isinstance(self.method, Regulariser):
            params |= {f"method__{name}": value for name, value in vars(self.method).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = [key for key in params if key.startswith("method__")]
        settings = {key.removeprefix("method__"): params.pop(key) for key in nested}
        super().set_params(**params)
        known = vars(self.method) if isinstance(self.method, Regulariser) else {}
        for name in settings.keys() - known.keys():
            fix = suggest(name, known, "settings")
            raise OptionError(f"method={self.method!r} has no setting {name!r}. {fix}")
        if settings:  # it is frozen, and may be shared with other estimators
            self.method = dataclasses.replace(self.method, **settings)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`sample_weight` gives relative precisions, as `weights` does."""
        options = self.get_params(deep=False)
        formula, back = parse(options.pop("formula"), limits=self.limits), options.pop("back")
        one_of(options.pop("outside"), "outside", ("warn", "raise", "nan", "allow"))
        if back is not None:
            one_of(back, "back", ("mean", "median"))
        sides = _left_sides(formula)
        self._is_transformed = not all(isinstance(side, Name) for side in sides)
        self._targets = _targets(sides, _column_names(X))
        table = self._table(X, self._targets, reset=True)
        self._is_column, self._new_weights = False, self.weights
        if y is not None:
            values = self._checked_target(y, table.height)
            names = self._targets or _fresh_names(values.shape[1], {*table.names, *formula.names})
            table = _with_columns(table, dict(zip(names, values.T, strict=True)))
            formula = formula if sides else _with_response(formula, names, self.limits)
        elif not sides or not all(name in table for name in self._targets):
            raise OptionError(
                "FormulaRegressor requires y to be passed, but the target y is None. "
                "Pass y, or name a column of X as the formula's response."
            )
        if sample_weight is not None:
            if self.weights is not None or self.sigma is not None:
                raise OptionError("Give sample_weight, weights or sigma, but only one of them.")
            options["weights"] = weights = _checked_weights(sample_weight, table.height)
            # New rows come without weights, so each is taken to have the average variance.
            self._new_weights = 1 / np.mean(1 / weights[weights > 0])
        self.fit_ = fit(formula, table, **options)
        return self

    @property
    def intercept_(self) -> Any:
        """The intercept of the terms, or 0. It is an array by response if y has columns."""
        check_is_fitted(self, "fit_")
        intercepts, _ = split_intercepts(self.fit_.solution)
        return intercepts if self._is_column or len(intercepts) > 1 else float(intercepts[0])

    @property
    def coef_(self) -> Floats:
        """The coefficients without the intercept, with a row for each response if y has columns.

        They are in the order of X if there is one for each feature, and otherwise in that of
        `fit_.params`.
        """
        check_is_fitted(self, "fit_")
        _, slopes = split_intercepts(self.fit_.solution)
        features = self._feature_names()
        indices = find_feature_indices(self.fit_.model, features)
        if indices is not None and len(indices) == len(features):
            slopes = slopes[:, np.argsort(indices)]
        return slopes if self._is_column or len(slopes) > 1 else slopes[0]

    def _checked_target(self, y: Any, height: int) -> Floats:
        """y, with a column for each response. It is matched to X by position, never by index."""
        values = check_array(
            y, ensure_2d=False, dtype=float, ensure_all_finite=self._finite, input_name="y"
        )
        if np.isnan(values).all():
            raise OptionError("Input y contains NaN in every row.")
        if len(self._targets) == 1:
            values = column_or_1d(values, warn=True)
        if len(values) != height:
            raise OptionError(f"y has {len(values):,} rows, but X has {height:,}.")
        self._is_column = values.shape[1:] == (1,)
        values = values.reshape(height, -1)
        if self._targets and values.shape[1] != len(self._targets):
            raise OptionError(f"y must have a column for each of {listed(self._targets)}.")
        if sorted(names := _column_names(y), key=str) == sorted(self._targets) != []:
            values = values[:, [names.index(name) for name in self._targets]]
        return np.asarray(values)

    def predict(self, X: Any) -> Floats:
        """On the scale of y, with a column for each response if there are several."""
        check_is_fitted(self, "fit_")
        table = self._new_table(X, self.fit_.model, self._targets)
        back = self.back if self._is_transformed else None
        weights, sigma = (self._new_weights, self.sigma) if back == "mean" else (None, None)
        predicted: Floats = self.fit_.predict(
            table, self.outside, back=back, weights=weights, sigma=sigma
        )
        return predicted[:, None] if self._is_column else predicted


class FormulaTransformer(TransformerMixin, _FormulaEstimator):
    """Gives the design matrix of terms, with the knots and levels that `fit` learned. After `fit`,
    `model_` is the `Model`.

    formula: any response in it is ignored, except that `.` leaves it out.
    drop_intercept: leave out the column of ones, for a next step that fits its own. Unlike `0 +` in
        the formula, this keeps each factor coded against its first level.
    missing: "raise" refuses incomplete rows, and "drop" learns without them and gives them NaN.
    """

    def __init__(
        self,
        formula: str | Formula = "~ .",
        *,
        drop_intercept: bool = False,
        missing: str = "raise",
        limits: Limits | None = None,
    ) -> None:
        self.formula = formula
        self.drop_intercept = drop_intercept
        self.missing = missing
        self.limits = limits

    def fit(self, X: Any, y: Any = None) -> Self:
        formula = parse(self.formula, limits=self.limits)
        first, text = formula.statements[0], formula.text
        if first.operator != "~":
            message = (
                "A transformer takes terms, as in `~ x + z`. Fit an equation with FormulaRegressor."
            )
            raise FormulaError(message, first.place)
        if first.left is not None:
            text = text[text.index("~", first.left.place.end) :]
        self._targets = _targets(_left_sides(formula), _column_names(X))
        table = self._table(X, self._targets, reset=True)
        reserved = tuple(node.name for node in first.left.names()) if first.left else ()
        request = Request(text, table.names, limits_or_default(self.limits), reserved=reserved)
        model = build(request, table, self.missing)[0]
        if model.plan.predictors[0].offset != 0:
            raise OptionError(
                "FormulaTransformer cannot represent offset(…), since the next step fits a "
                "coefficient to every column. Subtract the offset from y, or use FormulaRegressor."
            )
        self.model_ = model
        self._first = int(self.drop_intercept and self.model_.plan.predictors[0].intercept)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        table = self._new_table(X, self.model_, self._targets)
        return self.model_.design_matrix(table)[:, self._first :]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The columns' names. After a fit to an array, `input_features` replace x0, x1, …"""
        check_is_fitted(self, "model_")
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = list(self.model_.parameters[self._first :])
        if not hasattr(self, "feature_names_in_"):
            own = dict(zip(self._feature_names(), given, strict=True))
            # Within square brackets is a level, which may look like a column's name.
            column = re.compile(r"\[[^]]*\]|\bx\d+\b")
            names = [column.sub(lambda found: own.get(found[0], found[0]), name) for name in names]
        return np.array(names, dtype=object)


def _column_names(X: Any) -> list[Any]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return list(frame.columns)
    return list(X) if type(X) is dict else []


def _left_sides(formula: Formula) -> list[Node]:
    """The responses. A later equation is one if no statement reads its left side."""
    first, *rest = formula.statements
    sides = list(response_nodes(first.left))
    read = {
        node.name for part in formula.statements if part.operator for node in part.right.names()
    }
    read.update(node.name for node in first.names())
    for statement in rest if first.operator == "=" else ():
        left = statement.left
        if (
            left is not None
            and statement.operator == "="
            and not (isinstance(left, Name) and left.name in read)
        ):
            sides.append(left)
    return sides


def _targets(sides: Sequence[Node], columns: Sequence[Any]) -> list[str]:
    """The column that y gives in each response: the first that X lacks, or else the first."""
    targets = []
    for side in sides:
        names = [node.name for node in side.names() if node.name not in PI_NAMES]
        targets += [name for name in names if name not in columns][:1] or names[:1]
    return list(dict.fromkeys(targets))


def _fresh_names(count: int, taken: set[str]) -> list[str]:
    names = ["y"] if count == 1 else [f"y{i}" for i in range(count)]
    while taken.intersection(names):
        names = [f"{name}_" for name in names]
    return names


def _with_response(formula: Formula, names: Sequence[str], limits: Limits | None) -> Formula:
    left = ", ".join(map(quoted_name, names))
    terms = formula.text[formula.statements[0].place.start :]
    return parse(f"{left} {terms}" if len(names) == 1 else f"[{left}] {terms}", limits=limits)


def _with_columns(table: Table, added: Mapping[str, Floats]) -> Table:
    for name, values in added.items():
        if name in table and not np.array_equal(table.column(name).values, values, equal_nan=True):
            raise OptionError(
                f"The formula's response is {name!r}, but X has a column of that name which is not "
                "y. Drop that column, or leave the response out of the formula."
            )
    return Table(
        [*table.names, *(name for name in added if name not in table)],
        table.height,
        lambda name: Column("number", added[name]) if name in added else table.column(name),
    )


def _checked_weights(sample_weight: Any, height: int) -> Floats:
    if np.isscalar(sample_weight):
        sample_weight = np.full(height, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (height,):
        raise OptionError(
            f"sample_weight has the shape {weights.shape}, but X has {height:,} rows."
        )
    if not (weights > 0).any():
        raise OptionError("sample_weight must hold at least one weight above zero.")
    return np.asarray(weights)
