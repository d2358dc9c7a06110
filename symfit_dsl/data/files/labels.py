"""Labels whose spelling is in doubt: markers of a missing value, and variants in letter case."""

import re
from collections import Counter, defaultdict

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import LABELLED, Column
from symfit_dsl.data.files.arrow import Cells, distinct
from symfit_dsl.data.rows import cite_rows
from symfit_dsl.errors import DataError, listed

UNQUOTED_NA = "<NA>"  # replaces R's missing value in a file where the quoted "NA" is a label
_CASE_SENSITIVE = re.compile(r".|(?:(.)\1\W?)+|.*\d.*")  # a letter, a genotype (AaBb) or a code


def count_missing_spellings(
    cells: Cells, column: Column, is_factor: bool, row_counts: Array | None = None
) -> Counter[str]:
    """Count the rows of each text that became a missing label. A cell stands for `row_counts`."""
    counts = Counter[str]()
    if (is_factor or column.kind in LABELLED) and (is_missing := column.missing()).any():
        codes, spellings = distinct(cells.filter(is_missing))
        totals = np.bincount(codes + 1, None if row_counts is None else row_counts[is_missing])
        for spelling, total in zip(spellings.to_pylist(), totals[1:], strict=True):
            if spelling.strip() not in ("", UNQUOTED_NA):
                counts[spelling.strip()] += int(total)
    return counts


def check_letter_case(name: str, column: Column, is_declared: bool, formats: set[str]) -> None:
    """Refuse levels such as North and north, unless the column `is_declared` a factor."""
    labels = [level for level in column.levels if isinstance(level, str)]
    if len(set(map(str.casefold, labels))) == len(labels):
        return
    variants = defaultdict(list)
    for label in labels:
        variants[label.casefold()].append(label)
    for folded, spellings in variants.items():
        if len(spellings) > 1 and not is_declared and not _CASE_SENSITIVE.fullmatch(folded):
            rows = np.flatnonzero(column.values == column.levels.index(spellings[-1]))
            raise DataError(
                f"{name!r} has the levels {listed(map(repr, spellings))}, which differ only in "
                f"letter case; {spellings[-1]!r} is first in {cite_rows(rows[:1])}. Spell them "
                f"alike, or write C({name}) if they are different levels."
            )
    formats.add("with separate levels for labels that differ only in letter case")
