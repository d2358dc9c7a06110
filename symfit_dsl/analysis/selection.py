"""Whether the fitted rows also selected the model, which invalidates every test on those rows.

On pure noise, `search` gives a term with p < 0.05 in a quarter of runs, and a size chosen by "cv"
in up to a seventh. The records that are read here are saved, from format 2 on.
"""

from symfit_dsl.estimate.solution import Solution


def describe_selection(solution: Solution) -> str:
    """Return what the fitted rows selected, or "" if the model was specified in advance."""
    if "path" in solution.details:
        return "the terms"
    if any(label == "Chosen" for label, _ in solution.notes):
        return 'each "cv" size'
    is_tuned = "components" in solution.details and solution.details.get("curves")
    return "the number of components" if is_tuned else ""


def has_valid_tests(solution: Solution) -> bool:
    """Return whether t and F statistics follow their reference distributions."""
    return solution.has_tests and not describe_selection(solution)
