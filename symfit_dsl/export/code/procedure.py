"""What the languages with functions and local variables share."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

from symfit_dsl.errors import OptionError
from symfit_dsl.export.code import tree
from symfit_dsl.export.code.printer import Language
from symfit_dsl.export.code.routine import Argument, Routine
from symfit_dsl.export.code.sharing import Statements
from symfit_dsl.export.code.text import Identifiers, commented, to_identifier, wrapped


def indented(lines: Iterable[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]


class Procedure(Language):
    """`reserved` has the keywords, and the names that `lines` itself writes. `library` has the
    global names that a variable may shadow, but that the function must not replace."""

    reserved: ClassVar[str]
    library: ClassVar[str] = ""
    comment_mark: ClassVar[str] = "#"
    assignment: ClassVar[str] = "{0} = {1}"
    continuation: ClassVar[str] = ""

    def __init__(self, routine: Routine) -> None:
        super().__init__(routine)
        self.name = routine.name
        names = Identifiers([*self._unavailable(), self.name], self.folded)
        requested = {a.symbol: a.name + " days" * (a.kind == "date") for a in routine.arguments}
        # Valid names go first, so that a respelled argument never takes another column's name.
        for symbol in sorted(requested, key=lambda s: to_identifier(requested[s]) != requested[s]):
            self.names[symbol] = names.new(requested[symbol])
        self.parameters = [self.names[symbol] for symbol in requested]
        self.results = [names.new(label) for label in routine.labels]
        statements = Statements(self.values)
        self.names |= {local: names.new(f"t{i}") for i, local in enumerate(statements.locals, 1)}
        self.steps = {self.names[local]: value for local, value in statements.locals.items()}
        self.steps |= zip(self.results, statements.results, strict=True)

    def _unavailable(self) -> list[str]:
        templates = [*self.functions.values(), self.is_finite, self.is_text, self.is_among or ""]
        code = " ".join([*templates, self.nan, self.infinity or ""])
        taken = [*self.reserved.split(), *re.findall(r"(?<![\w.{])[A-Za-z]\w*", code)]
        if self.folded(self.name) in map(self.folded, [*taken, *self.library.split()]):
            raise OptionError(
                f"name={self.name!r} is a keyword or a library name in {self.title}. "
                f"Choose another, such as {'fitted_' + self.name!r}."
            )
        return taken

    def folded(self, name: str) -> str:
        return name

    def lines(self) -> Iterator[str]:
        raise NotImplementedError

    def source(self) -> str:
        lines = itertools.chain.from_iterable(map(self.broken, self.lines()))
        return "\n".join(lines) + "\n"

    def broken(self, line: str) -> list[str]:
        return wrapped(line, self.continuation)

    def comment(self) -> list[str]:
        return commented(self.notes(), self.comment_mark)

    def note(self, argument: Argument) -> str:
        name = self.names[argument.symbol]
        shown = name if name == argument.name else f"{name} ({argument.name})"
        return f"  {shown}: {argument.described()}"

    def valid(self) -> str:
        """The test that all the arguments are usable."""
        always = tree.compare(tree.number(1), "==", tree.number(1))
        return str(self.doprint(tree.joined(tree.Both, *(self.validity or [always]))))

    def body(self) -> Iterator[str]:
        for name, value in self.steps.items():
            if isinstance(value, tree.Choice):
                branches = [(self.doprint(test), self.doprint(v)) for test, v in value.branches]
                yield from self.choose(name, branches, self.doprint(value.otherwise))
            else:
                yield self.assign(name, self.doprint(value))

    def assign(self, name: str, value: str) -> str:
        return self.assignment.format(name, value)

    def choose(self, name: str, branches: list[tuple[str, str]], otherwise: str) -> Iterator[str]:
        """Statements that give `name` the value of the first branch whose condition holds."""
        raise NotImplementedError
