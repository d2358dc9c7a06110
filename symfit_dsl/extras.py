"""Libraries that only some features need, imported when those are used."""

import importlib
from typing import Any

from symfit_dsl.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which comes with symfit_dsl's {extra!r} "
            "extra. "
            f'In a clone of symfit_dsl, run: pip install ".[{extra}]"'
        ) from error
