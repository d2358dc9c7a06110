"""The `symfit-dsl` command. Nothing here imports the numerical libraries until a command runs."""

import io
import sys
from collections.abc import Sequence

from symfit_dsl.cli.failures import reported
from symfit_dsl.extras import require


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show θ
    with reported():
        require("click", "cli")
        from symfit_dsl.cli.commands import commands

        # The * and ~ of a formula are not for click to expand as paths.
        commands.main(arguments, prog_name="symfit-dsl", windows_expand_args=False)
