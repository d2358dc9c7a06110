"""Runs every timing script, each in a process of its own, and prints one table.

Name some scripts to run only those. Whatever else they print follows the table.
"""

import subprocess
import sys
from pathlib import Path

from timing import COLUMNS, heading, line

SCRIPTS = "linear nonlinear features smoothers local regularised validation search maps scale"


def main(names):
    heading()
    others, failed = [], []
    for name in names or SCRIPTS.split():
        line(f"**{name}.py**", *[""] * (len(COLUMNS) - 1))
        command = [sys.executable, Path(__file__).with_name(f"{name}.py")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
            is_timing = False
            for text in script.stdout:
                if text.startswith(f"| {COLUMNS[0]} | {COLUMNS[1]} |"):
                    is_timing = True
                elif not (is_timing := is_timing and text.startswith("|")):
                    others.append(text)
                elif not text.startswith("|---"):
                    print(text, end="", flush=True)
        failed += [name] * bool(script.returncode)
    print("".join(others), end="")
    return f"These failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
