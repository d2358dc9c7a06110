"""What the labels of sample rows suggest about which of them summarize the others."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

SampleRows: TypeAlias = Mapping[int, Sequence[str]]  # the cells of each row, by its index

_TOTAL = (
    "(?:grand ?|sub-? ?|sous[- ])?tota(?:ls?|le|al|ux|lt)|sum|summe|zwischensumme|(?:ins)?gesamt"
    "|gesamt(?:summe|ergebnis)|suma|summa|somme|somma|soma|razem|celkem|yhteensä|toplam|összesen"
    "|итого|всего|сумма|[合小总總総][计計]|합계"
)
_MEAN = (
    "mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|média|gemiddelde|średnia|среднее"
    "|平均[值値]?|평균"
)
_MEDIAN = "m[eé]dia+n[ae]?|медиана|中央値|中位数"
_PATTERNS = {
    "sum": f"{_TOTAL}|all|overall|combined|ergebnis|σ|∑",
    "mean": f"{_TOTAL}|{_MEAN}|all|overall|combined|media|ave|mw|ø",
    "median": _MEDIAN,
    "minimum": "m[ií]n(?:im(?:um|o|al))?|lowest|мин(?:имум)?|最小[值値]?",
    "maximum": "m[aá]x(?:im(?:um|o|al))?|massimo|highest|макс(?:имум)?|最大[值値]?",
    "dispersion": r"s[de]m?|std|(?:std?)?(?:dev|err)\w*|(?:stabw|standard)\w*|var(?:ian\w+|[ps])?"
    "|cv|rsd|range|[eé]cart|desviación|desvio|deviazione|streuung|odchylenie|标准差|標準偏差|σ",
    "count": "n|count|anzahl|nombre|recuento",
}
STATISTICS = tuple(_PATTERNS)
_WORDS = {name: re.compile(pattern) for name, pattern in _PATTERNS.items()}
_ANY_WORD = re.compile("|".join(_PATTERNS.values()))
_WORD = re.compile(r"[^\W_]+|∑")
# These need no support from the numbers, unlike the name Max, the state SD and "Total protein".
_EXPLICIT = re.compile(rf"\W*(?:{_TOTAL}|{_MEAN}|{_MEDIAN})[\W\d]*(?:\(.*\))?")


class SummaryLabel(NamedTuple):
    text: str  # empty for a blank label
    rows: list[int]
    statistics: Sequence[str]  # those that it names
    is_explicit: bool = False
    names_total: bool = False


def find_labels(sample_rows: SampleRows, levels: Collection[Any]) -> list[SummaryLabel]:
    """Find blank labels, and the cells that name a statistic, except fitted `levels`. Texts that
    differ only in a number, such as `5 min` and `10 min`, are one label."""
    labels = list(_find_blank_labels(sample_rows))
    cells = {c for c in itertools.chain(*sample_rows.values()) if c.strip("0123456789.,-")}
    if not (keywords := set(filter(_ANY_WORD.fullmatch, _split_words("\n".join(cells))))):
        return labels
    texts = {cell for cell in cells if keywords & _split_words(cell) and cell.strip() not in levels}
    groups = defaultdict[str, dict[int, str]](dict)
    for row, row_cells in sample_rows.items():
        for cell in filter(texts.__contains__, row_cells):
            groups[re.sub(r"\d+", "0", cell.strip())][row] = cell.strip()
    for group in groups.values():
        words = _split_words(text := next(iter(group.values())))
        statistics = [name for name, word in _WORDS.items() if any(map(word.fullmatch, words))]
        is_explicit = bool(_EXPLICIT.fullmatch(text.casefold()))
        names_total = any(re.fullmatch(_TOTAL, word) for word in words)
        labels.append(SummaryLabel(text, list(group), statistics, is_explicit, names_total))
    return labels


def _split_words(text: str) -> set[str]:
    """A point separates words in `Std.Dev`, but not in `S.D.`."""
    return set(_WORD.findall(f"{text} {text.replace('.', '')}".casefold()))


def _find_blank_labels(sample_rows: SampleRows) -> Iterator[SummaryLabel]:
    """Find the blanks in a mostly filled column of labels: the first, or one of words."""
    for index, cells in enumerate(itertools.zip_longest(*sample_rows.values(), fillvalue="")):
        rows = [row for row, cell in zip(sample_rows, cells, strict=True) if not cell.strip()]
        if 0 < 3 * len(rows) <= len(cells) and (not index or max(cells)[:1].isalpha()):
            yield SummaryLabel("", rows, ("sum", "mean"))
