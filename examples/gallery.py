"""What the gallery's examples share: where their data are, and where a picture goes."""

from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"


def save(axes, name: str) -> None:
    """Write the figure of these axes to the working folder."""
    np.ravel(axes)[0].figure.savefig(f"{name}.png", dpi=80, bbox_inches="tight")
