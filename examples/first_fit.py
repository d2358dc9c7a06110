"""Three fits, each printed with its summary and equation. data/README.md credits the data."""

import textwrap
from pathlib import Path

import numpy as np
import sympy

import symfit_dsl as sf

DATA = Path(__file__).parent / "data"


def simulated_growth(rows: int = 300) -> dict[str, np.ndarray]:
    """A growth rate that peaks in temperature and pH, and that salt slows more in the warm."""
    rng = np.random.default_rng(0)
    T, S, pH = rng.uniform([10, 0, 5], [40, 35, 9], (rows, 3)).T
    mean = 1 + 0.5 * T - 0.01 * T**2 - 0.002 * T * S + 3 * np.exp(-((pH - 7) ** 2))
    return {"T": T, "S": S, "pH": pH, "y": mean + rng.normal(0, 0.2, rows)}


def readable(equation: sympy.Eq) -> str:
    """The equation on one line, then a line for each piece of a spline or level of a factor."""
    cases = sorted(equation.atoms(sympy.Piecewise), key=str)
    names = {each: sympy.Symbol(f"f{number}") for number, each in enumerate(cases, 1)}
    lines = [f"{equation.lhs} = {equation.rhs.xreplace(names)}"]
    for each, name in names.items():
        for value, condition in each.args:
            test = f"{condition.lhs} is {condition.rhs}" if condition.is_Equality else condition
            when = "otherwise" if condition is sympy.true else f"if {test}"
            lines.append(f"{when}: {name} = {value}")
    return "\n  ".join(lines)


def show(title: str, fit: sf.Fit) -> None:
    print(title, "=" * len(title), fit.summary(), "", "Fitted equation, to 4 digits:", sep="\n")
    print(textwrap.indent(readable(fit.equation(digits=4)), "  "), end="\n\n\n")


def main() -> None:
    timber = sf.fit("log(Volume) ~ log(Girth) + log(Height)", DATA / "trees.csv")
    show("Terms: timber in cherry trees (real measurements)", timber)

    enzyme = sf.fit("rate = Vmax*conc/(Km + conc); Vmax ~ state; Km > 0", DATA / "puromycin.csv")
    show("An equation, with no starting values: enzyme kinetics (real measurements)", enzyme)

    growth = sf.fit("y ~ poly(T,2) + T:S + spline(pH, knots=4)", simulated_growth())
    show("A polynomial, an interaction and a spline: growth (simulated data)", growth)


if __name__ == "__main__":
    main()
