"""The nodes of a parsed formula. Each knows its place in the text, and prints as it parses."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from symfit_dsl.errors import Place

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FLAGS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
PI_NAMES = ("pi", "π")  # the constant, unless a column or a declaration takes the name
SPELLINGS_OF_PI = ("np.pi", "numpy.pi", "math.pi")
SPELLINGS_OF_E = ("np.e", "numpy.e", "math.e")

# How tightly each operator binds, as in the grammar.
_BINDING = {"|": 1, "&": 2, **dict.fromkeys(COMPARISONS, 4)}
_BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6, "%in%": 7, ":": 8, "^": 10}
_NOT, _SIGN, _ATOM = 3, 9, 11
_UNSPACED = ("*", "/", ":", "^")


def is_plain_name(text: str) -> bool:
    """Whether a name can be written without backticks."""
    first, *rest = text.split(".")
    if "·" in text:  # an identifier may hold it, but in a formula it is a multiplication sign
        return False
    return first.isidentifier() and text[-1] != "." and ("_" + "".join(rest)).isidentifier()


def quoted_name(name: str) -> str:
    plain = is_plain_name(name) and name not in (*FLAGS, *SPELLINGS_OF_PI, *SPELLINGS_OF_E)
    return name if plain else "`" + name.replace("`", "``") + "`"


@dataclass(frozen=True, eq=False)
class Node:
    place: Place

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    @property
    def binding(self) -> int:
        return _ATOM

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order written."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def names(self) -> list["Name"]:
        return [node for node in self.walk() if isinstance(node, Name)]

    def bracketed(self, binding: int = _ATOM) -> str:
        """The text, in brackets unless it binds at least this tightly."""
        return str(self) if self.binding >= binding else f"({self})"


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: Fraction
    written: str

    def __str__(self) -> str:
        return self.written


@dataclass(frozen=True, eq=False)
class Text(Node):
    value: str

    def __str__(self) -> str:
        escaped = self.value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{escaped}"'


@dataclass(frozen=True, eq=False)
class Flag(Node):
    value: bool

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str

    def __str__(self) -> str:
        return quoted_name(self.name)


@dataclass(frozen=True, eq=False)
class Dot(Node):
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True, eq=False)
class Items(Node):
    """`function` is "c" or "cbind" for a list that was written as that call."""

    items: tuple[Node, ...]
    function: str = ""

    @property
    def children(self) -> tuple[Node, ...]:
        return self.items

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    options: dict[str, Node]

    @property
    def children(self) -> tuple[Node, ...]:
        return (*self.arguments, *self.options.values())

    def __str__(self) -> str:
        options = (f"{name}={value}" for name, value in self.options.items())
        return f"{self.function}({', '.join([*map(str, self.arguments), *options])})"


@dataclass(frozen=True, eq=False)
class Prefix(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    @property
    def binding(self) -> int:
        return _NOT if self.operator == "!" else _SIGN

    def __str__(self) -> str:
        return self.operator + self.operand.bracketed(self.binding)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined by operators of one precedence, left to right. A power has just two."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def binding(self) -> int:
        return _BINDING[self.operators[0]]

    def links(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand on its right."""
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        parts = [self.operands[0].bracketed(self.binding + 1)]
        for operator, operand in self.links():
            parts.append(operator if operator in _UNSPACED else f" {operator} ")
            parts.append(operand.bracketed(_SIGN if operator == "^" else self.binding + 1))
        return "".join(parts)


@dataclass(frozen=True, eq=False)
class Statement(Node):
    """`left ~ right`, `left = right`, or with no operator, a bare expression such as a bound."""

    left: Node | None
    operator: str
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right) if self.left else (self.right,)

    def __str__(self) -> str:
        return " ".join(str(part) for part in (self.left, self.operator, self.right) if part)


def is_condition(node: Node) -> bool:
    """Whether the node is true or false, rather than a quantity."""
    return isinstance(node, Chain | Prefix) and node.binding <= _BINDING["=="]
