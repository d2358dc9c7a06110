"""What each name in a formula is: a column, a parameter or a definition.

This needs the table's column names and nothing else of it. `typos` refuses a role that is
probably unintended.
"""

from collections.abc import Iterable
from typing import NamedTuple

from symfit_dsl.data.table import unknown_column
from symfit_dsl.errors import FormulaError, OptionError, nearest, suggest
from symfit_dsl.language.formula import Formula, parse
from symfit_dsl.language.parser import parse_expression
from symfit_dsl.language.syntax import PI_NAMES, Call, Chain, Dot, Items, Name, Node, Statement
from symfit_dsl.limits import Limits


class Request(NamedTuple):
    """Everything, bar the data's values, that a formula's meaning depends on."""

    text: str
    columns: tuple[str, ...]
    limits: Limits
    parameters: tuple[str, ...] = ()
    started: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()  # columns that options use
    is_expression: bool = False  # the text is arithmetic on columns, as an option's is

    def formula(self) -> Formula:
        if not self.is_expression:
            return parse(self.text, limits=self.limits)
        node = parse_expression(self.text, self.limits)
        value = Call(node.place, "offset", (node,), {})
        return Formula(self.text, (Statement(node.place, None, "~", value),))


class Roles:
    """`responses` are the statements to fit. `parameters` maps each to its first mention, and
    `columns` lists those mentioned, the ones that `.` stands for included."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.formula = request.formula()
        first, *rest = self.formula.statements
        self.is_terms = first.operator == "~"
        self.responses = [first]
        self.definitions: dict[str, Statement] = {}
        self.modelled: dict[str, Statement] = {}
        self.bounds: list[Node] = []
        self._available = set(request.columns) - set(request.parameters)
        self._read: set[str] = {
            node.name for part in (first, *rest) if part.operator for node in part.right.names()
        }
        self._read.update(node.name for node in first.names())
        for statement in rest:
            self._classify(statement)
        self._check_definitions()
        self.parameters = self._find_parameters()
        self.undotted: set[str] = set()  # the columns that `.` leaves out
        self.dot = self._dot()
        mentioned = [name for name in self.formula.names if name in self._available]
        self.columns = tuple(dict.fromkeys([*mentioned, *self.dot]))
        self._check_declarations()

    def is_column(self, name: str) -> bool:
        return name in self._available

    def list_response_names(self) -> list[str]:
        """Return the names that the left sides read."""
        sides = (statement.left for statement in self.responses if statement.left)
        return [name.name for side in sides for name in self.expanded(side)]

    def list_undeclared_parameters(self) -> list[Name]:
        """Return the parameters that no option, bound or `~` statement shows to be intended."""
        declared = {*self.request.parameters, *self.request.started, *self.modelled}
        declared.update(name.name for bound in self.bounds for name in bound.names())
        return [node for name, node in self.parameters.items() if name not in declared]

    def expanded(self, node: Node) -> list[Name]:
        """The names in a node and in the definitions that it uses."""
        found = {name.name: name for name in reversed(node.names())}
        pending = [name for name in found if name in self.definitions]
        while pending:
            for name in self.definitions[pending.pop()].right.names():
                if name.name not in found and name.name in self.definitions:
                    pending.append(name.name)
                found.setdefault(name.name, name)
        return sorted(found.values(), key=lambda name: name.place.start)

    def _classify(self, statement: Statement) -> None:
        left = statement.left
        if left is None:
            self.bounds.append(statement.right)
            for node in statement.names():
                self._refuse_column(node, "bounded")
        elif not isinstance(left, Name) or (
            self.is_column(left.name) and left.name not in self._read
        ):
            if self.is_terms or statement.operator == "~":
                raise FormulaError(
                    "Write several responses as `[y1, y2] ~ terms`, or each as an equation with =.",
                    statement.place,
                )
            self.responses.append(statement)
        else:
            self._refuse_column(left, "defined")
            if left.name in self.definitions or left.name in self.modelled:
                raise FormulaError(f"{left} is defined twice.", left.place)
            (self.modelled if statement.operator == "~" else self.definitions)[left.name] = (
                statement
            )

    def _refuse_column(self, node: Name, action: str) -> None:
        if self.is_column(node.name):
            raise FormulaError(
                f"{node} is a column, so it cannot be {action}. "
                f"To ignore the column, pass parameters=[{node.name!r}].",
                node.place,
            )

    def _check_definitions(self) -> None:
        """Each must be used, and be finite and within the limits once it is written out."""
        limits = self.request.limits
        sizes: dict[str, tuple[int, int]] = {}
        open_names: set[str] = set()

        def measure(node: Node, depth: int) -> tuple[int, int]:
            limits.check("depth", depth, node.place)
            if isinstance(node, Name) and node.name in self.definitions:
                if node.name not in sizes:
                    if node.name in open_names:
                        raise FormulaError(f"{node} is defined in terms of itself.", node.place)
                    open_names.add(node.name)
                    sizes[node.name] = measure(self.definitions[node.name].right, depth + 1)
                limits.check("depth", depth + sizes[node.name][1], node.place)
                return sizes[node.name][0], sizes[node.name][1] + 1
            below = [measure(child, depth + 1) for child in node.children]
            limits.check("size", size := 1 + sum(size for size, _ in below), node.place)
            return size, 1 + max((height for _, height in below), default=0)

        for node in (*self.responses, *self.modelled.values(), *self.bounds):
            measure(node, 0)
        for name, statement in self.definitions.items():
            if name not in sizes:
                fix = suggest(name, self.request.columns, "columns")
                message = f"{name} is neither used by the model nor a column to fit. {fix}"
                raise FormulaError(message, statement.place)

    def _unknown(self, nodes: Iterable[Node]) -> list[Name]:
        names = (name for node in nodes for name in self.expanded(node))
        constants = set(PI_NAMES).difference(self.request.parameters, self.modelled)
        known = {*constants, *self.definitions}
        return [name for name in names if not self.is_column(name.name) and name.name not in known]

    def _find_parameters(self) -> dict[str, Name]:
        only_columns = [statement.left for statement in self.responses if statement.left]
        only_columns += [statement.right for statement in self.modelled.values()]
        for name in self._unknown(only_columns):
            raise unknown_column(name.name, self.request.columns, name.place)
        unknown = self._unknown(statement.right for statement in self.responses)
        if unknown and self.is_terms:
            raise unknown_column(
                unknown[0].name,
                self.request.columns,
                unknown[0].place,
                self._equation_form(unknown),
            )
        parameters: dict[str, Name] = {}
        for name in sorted(unknown, key=lambda name: name.place.start):
            parameters.setdefault(name.name, name)
        return parameters

    def _equation_form(self, unknown: list[Name]) -> str:
        left, right = self.responses[0].left, self.responses[0].right
        summands = (
            right.operands if isinstance(right, Chain) and right.operators[0] in "+-" else [right]
        )
        misspelt = all(nearest(name.name, self.request.columns) for name in unknown)
        calls = (node for node in right.walk() if isinstance(node, Call))
        if any(
            unknown[0] is call.options.get(key)
            for call in calls
            for key in ("ref", "coding", "spacing")
        ):
            return f' If it is a word, put it in quotes: "{unknown[0].name}".'
        if left is None or (misspelt and len(unknown) == 1) or set(unknown) <= set(summands):
            return ""
        return f" If it is a parameter, write an equation: {left} = {right}"

    def _dot(self) -> tuple[str, ...]:
        if not any(isinstance(node, Dot) for node in self.formula.walk()):
            return ()
        self.undotted.update(self.list_response_names(), self.request.reserved)
        return tuple(
            c for c in self.request.columns if self.is_column(c) and c not in self.undotted
        )

    def _check_declarations(self) -> None:
        request = self.request
        for name in request.parameters:
            if name not in self.parameters and name not in self.definitions:
                fix = suggest(name, self.parameters, "parameters")
                raise OptionError(f"parameters lists {name!r}, which the equation lacks. {fix}")
        for node in (name for statement in self.formula.statements for name in statement.names()):
            if node.name in request.started:
                self._refuse_column(node, "given a start")
        for name, statement in self.modelled.items():
            if name not in self.parameters:
                fix = suggest(name, self.parameters, "parameters")
                raise FormulaError(
                    f"{name} is not a parameter of the model. {fix}", statement.place
                )


def response_nodes(left: Node | None) -> tuple[Node, ...]:
    return () if left is None else left.items if isinstance(left, Items) else (left,)
