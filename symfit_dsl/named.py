"""Ordered, read-only mappings that print as tables, in a terminal and in a notebook."""

import html
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.errors import suggest

Value = TypeVar("Value")

_SHOWN_ROWS = 200


def cell(value: object, digits: int = 6) -> str:
    """A value as it is shown in a table."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return "NaN" if value != value else f"{value:.{digits}g}"
    return str(value)


def _shown(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    shown = [[cell(value) for value in row] for row in rows[:_SHOWN_ROWS]]
    if len(rows) > _SHOWN_ROWS:
        shown.append([f"… {len(rows) - _SHOWN_ROWS:,} more", *[""] * (len(rows[0]) - 1)])
    return shown


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned text, with the first column to the left and the others to the right."""
    lines = ([list(header)] if header else []) + _shown(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def html_text(text: str) -> str:
    """Text that stays text: notebooks typeset what stands between dollars in a single element."""
    escaped = html.escape(text)
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def html_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(texts: Sequence[str], tag: str) -> str:
        first = f'<th style="text-align:left">{html_text(texts[0])}</th>'
        return f"<tr>{first}{''.join(f'<{tag}>{html_text(t)}</{tag}>' for t in texts[1:])}</tr>"

    head = f"<thead>{line(header, 'th')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line(row, 'td') for row in _shown(rows))}</tbody></table>"


class _Printed(Mapping[str, Value]):
    def __init__(self, names: Iterable[str], values: Iterable[Value]) -> None:
        self._values = dict(zip(names, values, strict=True))

    def __getitem__(self, name: str) -> Value:
        try:
            return self._values[name]
        except KeyError:
            raise KeyError(f"{name}. {suggest(str(name), self._values, 'names')}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def _layout(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text_table(*self._layout())

    def _repr_html_(self) -> str:
        return html_table(*self._layout())


class Named(_Printed[Value], Generic[Value]):
    """Values by name, one to a row. `numpy.asarray` gives them in order."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(list(self._values.values()), dtype=dtype)

    def _layout(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        first = next(iter(self._values.values()), None)
        if isinstance(first, tuple) and hasattr(first, "_fields"):
            rows: Mapping[str, Any] = self._values
            return ["", *first._fields], [(name, *row) for name, row in rows.items()]
        return [], list(self._values.items())


class Table(_Printed[Any]):
    """Columns by name. `pandas.DataFrame(dict(table))` converts it."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__(columns, columns.values())

    @classmethod
    def of(cls, columns: Iterable[tuple[str, Any]]) -> "Table":
        """From pairs, where a name that is already taken gets an underscore after it."""
        named: dict[str, Any] = {}
        for name, values in columns:
            while name in named:
                name += "_"
            named[name] = values
        return cls(named)

    def _layout(self) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
        columns = [c.values() if isinstance(c, Mapping) else c for c in self._values.values()]
        return list(self._values), list(zip(*columns, strict=True))
