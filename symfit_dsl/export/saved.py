"""A fit as versioned JSON: its formula as text, and numbers. It holds no code.

Loading parses the formula again, under the loader's limits, and fills in what was learned. So the
order of the learned numbers and the choice of centred columns are part of the format: to change
either, add a step to `migrations`.
"""

import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np

from symfit_dsl.arrays import Floats
from symfit_dsl.atomic import replacing
from symfit_dsl.compiler.learning import Learned
from symfit_dsl.compiler.model import Model
from symfit_dsl.compiler.plain import ModelPlain
from symfit_dsl.compiler.plan import restore_plan
from symfit_dsl.compiler.roles import Request
from symfit_dsl.compiler.scope import NotNumbers
from symfit_dsl.compiler.scored import ScoredModel
from symfit_dsl.data.rows import Rows
from symfit_dsl.data.variables import Seen
from symfit_dsl.errors import DataError, OptionError, SymfitError
from symfit_dsl.estimate.options import Options
from symfit_dsl.estimate.sample import Sample
from symfit_dsl.estimate.solution import REMEMBERED, Solution, Step
from symfit_dsl.export import fingerprint
from symfit_dsl.export.disclosure import check_no_rows_needed, remove_rows
from symfit_dsl.export.migrations import VERSION, migrate_content
from symfit_dsl.language.formula import parse
from symfit_dsl.limits import Limits

Restore: TypeAlias = Callable[[Model, dict[str, Any]], Any]

FORMAT = "symfit_dsl fit"
_BY_RESPONSE = ("rss", "df", "variance", "balance")
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


class _AbsentRows:
    """Stands in for the sample of a loaded fit."""

    def __init__(self, count: int, height: int) -> None:
        self.count, self.height = count, height

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise DataError(
            "This needs the fitted rows, which a saved fit does not hold. Fit the data again."
        )


def save(solution: Solution, path: str | os.PathLike[str], include_data: bool) -> None:
    if not isinstance(include_data, bool | np.bool_):
        raise OptionError(f"include_data must be True or False, not {include_data!r}.")
    if not include_data:
        check_no_rows_needed(solution)
    fields = _fit_fields(solution)
    write(FORMAT, solution.model, fields if include_data else remove_rows(fields, solution), path)


def write(kind: str, model: Model, fields: dict[str, Any], path: str | os.PathLike[str]) -> None:
    content = _plain({"format": kind, "version": VERSION, **_model_fields(model), **fields})
    text = _laid_out(content | {"checksum": _checksum(content)}, 0)
    with replacing(_path(path)) as draft:
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def load(path: str | os.PathLike[str], limits: Limits, others: Mapping[str, Restore]) -> Any:
    """A `Solution`, or what one of `others` makes of a file in its own format."""
    formats = {FORMAT: _solution, **others}
    try:
        content = json.loads(_path(path).read_bytes())
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not a saved fit, or is cut short. It is not JSON: {error}."
        ) from None
    if not isinstance(content, dict) or content.get("format") not in list(formats):
        raise DataError(f"{path} is not a saved fit. Write one with Fit.save.")
    if type(version := content.get("version")) is int and version > VERSION:
        raise DataError(
            f"{path} is in the newer format {version}, and this release reads up to {VERSION}. "
            "Upgrade symfit_dsl."
        )
    damaged = f"{path} is damaged or was edited: {{}}. Use a copy, or fit and save again."
    try:
        if content.pop("checksum") != _checksum(content) or version not in range(1, VERSION + 1):
            raise DataError(damaged.replace("{}", "it does not match its checksum"))
        content = migrate_content(_floats(content), limits)
        fingerprint.require_registered(
            parse(content["formula"], limits=limits).list_function_names()
        )
        with np.errstate(all="ignore"), fingerprint.attribute_errors(content["fingerprint"]):
            return formats[content["format"]](_model(content, limits), content)
    except SymfitError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        NotNumbers,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise DataError(damaged.replace("{}", f"a field is missing or wrong ({error})")) from None


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The path is text or a Path, not {type(path).__name__}.")
    return Path(path)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """As JSON has it. That has no NaN or infinity, so those are written {"float": "nan"}."""
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return (
            value.tolist()
            if value.dtype.kind != "f" or np.isfinite(value).all()
            else _plain(value.tolist())
        )
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _floats(value: Any) -> Any:
    if isinstance(value, dict):
        if list(value) == ["float"] and value["float"] in list(_NOT_FINITE):
            return _NOT_FINITE[value["float"]]
        return {key: _floats(each) for key, each in value.items()}
    return list(map(_floats, value)) if isinstance(value, list) else value


def _laid_out(value: Any, depth: int) -> str:
    """Indented, but with each innermost list or record on one line."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if depth > 1 or not any(isinstance(each, dict | list) for each in inner):
        return json.dumps(value, ensure_ascii=False)
    keys = (
        [json.dumps(key, ensure_ascii=False) + ": " for key in value]
        if isinstance(value, dict)
        else itertools.repeat("")
    )
    lines = (
        "  " * (depth + 1) + key + _laid_out(each, depth + 1)
        for key, each in zip(keys, inner, strict=False)
    )
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n" + ",\n".join(lines) + f"\n{'  ' * depth}{closing}"


def _model_fields(model: Model) -> dict[str, Any]:
    if isinstance(model, ScoredModel):
        inner = {**_model_fields(model.inner), "projection": model.projection}
        return {**_model_fields(model.outer), "inner": inner}
    plan, learned, request = model.plan, model.learned, model.plan.roles.request
    state = iter(model.state.tolist())
    numbers = list(itertools.islice(state, plan.scope.state_count))
    bases = [
        {
            "term": str(basis.node),
            "learned": [
                [key, next(state) if size is None else list(itertools.islice(state, size))]
                for key, size in shape
            ],
        }
        for basis, shape in zip(plan.bases, learned.shapes, strict=True)
    ]
    plain = ModelPlain(model.layout, model.state)
    return {
        "formula": request.text,
        "columns": [
            [name, plan.scope.kinds[name]] for name in request.columns if name in plan.scope.kinds
        ],
        "declared": {key: getattr(request, key) for key in ("parameters", "started", "reserved")},
        "variables": [
            {
                "name": variable.name,
                **{
                    k: v
                    for k, v in seen._asdict().items()
                    if str(v) != str(Seen._field_defaults[k])
                },
            }
            for variable, seen in zip(plan.variables, learned.seen, strict=True)
        ],
        "factors": [
            {"of": str(s.node), "levels": levels}
            for s, levels in zip(plan.sources.values(), learned.levels, strict=True)
        ],
        "transforms": numbers,
        "bases": bases,
        "centres": [{"of": str(plain(base)), "at": next(state)} for base in model.layout.centres],
    }


def _model(content: dict[str, Any], limits: Limits) -> Model:
    kinds, declared = (
        dict(content["columns"]),
        {key: tuple(names) for key, names in content["declared"].items()},
    )
    plan = restore_plan(
        Request(
            content["formula"],
            tuple(kinds),
            limits,
            declared["parameters"],
            declared["started"],
            declared["reserved"],
        ),
        kinds,
    )
    seen = tuple(
        Seen(
            float(each.get("low", -math.inf)),
            float(each.get("high", math.inf)),
            _levels(each.get("levels", ())),
            _moment(each["origin"]) if "origin" in each else None,
            bool(each.get("zoned")),
        )
        for each in content["variables"]
    )
    learned = [basis["learned"] for basis in content["bases"]]
    shapes = tuple(
        tuple((key, len(v) if isinstance(v, list) else None) for key, v in each) for each in learned
    )
    numbers = [
        content["transforms"],
        *(v for each in learned for _, v in each),
        [c["at"] for c in content["centres"]],
    ]
    state = np.concatenate([np.array(each, dtype=float).ravel() for each in numbers])
    model = Model(
        plan, Learned(seen, tuple(_levels(f["levels"]) for f in content["factors"]), shapes, state)
    )
    if len(state) != model.layout.state_count + len(model.layout.centres) or len(seen) != len(
        plan.variables
    ):
        raise ValueError("what was learned does not fit the formula")
    if inner := content.get("inner"):
        shape = len(model.layout.parts[0].columns), len(inner["variables"]) - len(model.responses)
        projection = np.array(inner["projection"], dtype=float).reshape(shape)
        return ScoredModel(model, _model(inner, limits), projection)
    return model


def _levels(levels: list[Any]) -> tuple[Any, ...]:
    if not all(isinstance(level, str) or math.isfinite(level) for level in levels):
        raise ValueError("a level is not a label")
    return tuple(levels)


def _moment(text: str) -> np.datetime64:
    if not re.fullmatch(r"-?[\d-]+T[\d:.]+", text):
        raise ValueError(f"{text!r:.40} is not a date and time")
    return np.datetime64(text, "us")


def _fit_fields(solution: Solution) -> dict[str, Any]:
    fields = ("name", "estimate", "stderr", "working", "held")
    columns = (
        solution.model.parameters,
        solution.params,
        solution.stderr,
        solution.working,
        solution.held,
    )
    return {
        "fingerprint": fingerprint.compute_fingerprint(
            solution.model, solution.form, solution.working
        ),
        "coefficients": [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)],
        "rows": {"fitted": solution.sample.count, "in_table": solution.sample.height},
        **{key: getattr(solution, key) for key in _BY_RESPONSE},
        "options": solution.options._asdict(),
        "estimator": solution.estimator,
        "bending_bias": solution.bending_bias,
        "kind": type(solution).__name__,
        **{key: getattr(solution, key) for key in ("shares", "penalty", "details", "notes")},
        "covariance_root": _matrix_fields(solution.root),
        "unscaled_root": _matrix_fields(solution.bread),
        "history": solution.history,
        "rivals": solution.rivals,
        "analyses": {name: recall(solution) for name, recall in sorted(REMEMBERED.items())},
    }


def _solution(model: Model, content: dict[str, Any]) -> Solution:
    coefficients, size, responses = (
        content["coefficients"],
        len(model.parameters),
        len(model.responses),
    )
    if tuple(each["name"] for each in coefficients) != model.parameters or not responses:
        raise ValueError("the coefficients are not those of the formula")
    params, working, held = np.array(
        [[each[key] for each in coefficients] for key in ("estimate", "working", "held")],
        dtype=float,
    )
    count, height = int(content["rows"]["fitted"]), int(content["rows"]["in_table"])
    if not (0 < count <= height < 2**63 and np.isfinite(working).all()):
        raise ValueError("the rows or the coefficients are impossible")
    options = Options(**content["options"])
    kinds: list[type[Solution]] = [Solution, *Solution.__subclasses__()]
    solution = {kind.__name__: kind for kind in kinds}[content["kind"]](
        model,
        cast(Sample, _AbsentRows(count, height)),
        options,
        working,
        params,
        held != 0,
        _matrix(content["unscaled_root"], size),
        _matrix(content["covariance_root"], size),
        **{key: _vector(content[key], responses) for key in _BY_RESPONSE},
        dropped=frozenset(np.flatnonzero(np.isnan(params)).tolist())
        if options.aliased == "drop"
        else None,
        history=tuple(
            Step(str(method), float(rss), _vector(at, size))
            for method, rss, at in content["history"]
        ),
        rivals=tuple(
            (float(rss), _vector(at, size), bool(good)) for rss, at, good in content["rivals"]
        ),
        estimator=str(content["estimator"]),
        bending_bias=content["bending_bias"] and _vector(content["bending_bias"], size),
        shares=content["shares"] and _vector(content["shares"], size),
        penalty=content["penalty"] and _vector(content["penalty"], size),
        details=dict(content["details"]),
        notes=tuple((str(label), str(text)) for label, text in content["notes"]),
    )
    kept, sizes = ~np.isnan(params), abs(solution.conversion) @ np.abs(working)
    if not (np.abs(solution.conversion @ working - params) <= 1e-9 * sizes)[kept].all():
        raise ValueError("the working coefficients do not give the estimates")
    fingerprint.check_fingerprint(content["fingerprint"], model, solution.form, working)
    if model.layout.has_functions:  # whose arrays only they can judge
        zeros = Rows([np.zeros(1, dtype=int)] * model.plan.scope.input_count, 1, 1)
        solution.form.curves[0].values(zeros, model.state, working)
    solution.cache.update(
        {name: each for name, each in content["analyses"].items() if name in REMEMBERED}
    )
    return solution


def _vector(values: Any, size: int) -> Floats:
    return np.array(values, dtype=float).reshape(size)


def _matrix_fields(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix
    entries = matrix.tocoo()
    return {"rows": entries.row, "columns": entries.col, "values": entries.data}


def _matrix(fields: Any, size: int) -> Any:
    if isinstance(fields, list):
        return np.array(fields, dtype=float).reshape(size, -1)
    import scipy.sparse

    entries = np.array(fields["values"], dtype=float), (fields["rows"], fields["columns"])
    return scipy.sparse.csr_array(entries, shape=(size, size))
