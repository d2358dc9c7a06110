"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Selection: TypeAlias = slice | Array

EPSILON = float(np.finfo(float).eps)


def dense(matrix: Any) -> Any:
    """A factor with many levels makes some matrices sparse."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
