"""`python -m symfit_dsl` is the `symfit-dsl` command."""

import gc
import sys

from symfit_dsl.cli import main


class _WithoutPandas:
    """pyarrow imports pandas if it can, which nothing here needs."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def run() -> None:
    """In a process of its own, most of whose time goes on imports."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    try:
        main()
    finally:
        gc.freeze()  # or they are all searched once more on the way out


if __name__ == "__main__":
    run()
