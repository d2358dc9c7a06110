"""Keeping data rows out of a fit that is saved without `include_data`."""

from typing import Any

import numpy as np

from symfit_dsl.compiler.fitted import functions_of
from symfit_dsl.errors import OptionError
from symfit_dsl.estimate.solution import Solution
from symfit_dsl.terms.statistics import Rule

_ADVICE = "To save it all the same, pass include_data=True. Otherwise use {}."


def check_no_rows_needed(solution: Solution) -> None:
    """Raise an `OptionError` if the fitted rows can be recovered from the model itself.

    A spline with a knot at each row stores no response, but each residual is proportional to the
    jump in the third derivative at its knot.
    """
    for function in functions_of(solution.model):
        call = function.place.text[function.place.start : function.place.end]
        raise OptionError(
            f"The fitted rows can be recovered from a saved {call}. "
            + _ADVICE.format("smooth(…) with fewer knots than rows"),
            function.place,
        )
    row_count = solution.sample.count
    for term, interior_knots in solution.model.knots.items():
        if len(interior_knots) + 2 >= row_count:
            raise OptionError(
                f"{term} has a knot for each of the {row_count} fitted rows, so they can be "
                "recovered from the saved model. " + _ADVICE.format("fewer knots")
            )


def remove_rows(fields: dict[str, Any], solution: Solution) -> dict[str, Any]:
    """Return the saved `fields` without a lagged model's last rows, and without any residuals."""
    details, analyses = dict(fields["details"]), dict(fields["analyses"])
    if "recent" in details:
        details["recent"] = {"mixing": details["recent"]["mixing"]}
    # With a node for each row, the nodes of the rule for back="mean" are the residuals themselves.
    max_nodes = max(solution.sample.count // 2, 1)
    analyses["residual_rules"] = [
        Rule.of(max_nodes, *np.array(rule))[:2] if len(rule[0]) > max_nodes else rule
        for rule in analyses["residual_rules"]
    ]
    return fields | {"details": details, "analyses": analyses}
