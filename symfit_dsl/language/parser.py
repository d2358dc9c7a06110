"""Text to syntax trees, through the Lark grammar. Lark's errors stop here."""

import dataclasses
import functools
import importlib.resources
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import lark

from symfit_dsl.errors import FormulaError, Place
from symfit_dsl.language import syntax
from symfit_dsl.language.spellings import respell
from symfit_dsl.limits import Limits

_OPENING, _CLOSING = ("OPEN", "OPEN_LIST"), ("CLOSE", "CLOSE_LIST")
_ENDS_AN_OPERAND = ("NAME", "QUOTED", "NUMBER", "TEXT", "DOT", *_CLOSING)
_CHAINS = ("either", "both", "comparison", "sum", "product", "nesting", "interaction", "power")
_ASCII_FORMS = {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "²": "^2", "³": "^3"}
_ASCII_FORMS |= {"≤": "<=", "≥": ">=", "“": '"', "”": '"', "‘": "'", "’": "'", "√": "sqrt(…)"}


@functools.cache
def grammar(strict: bool = False) -> lark.Lark:
    source = importlib.resources.files("symfit_dsl_grammar").joinpath("formula.lark")
    return lark.Lark(
        source.read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        start=["formula", "expression"],
        strict=strict,
    )


def parse_statements(text: str, limits: Limits) -> tuple[syntax.Statement, ...]:
    return tuple(_Builder(text, limits).statement(tree) for tree in _parse(text, "formula", limits))


def parse_expression(text: str, limits: Limits) -> syntax.Node:
    (tree,) = _parse(text, "expression", limits)
    return _Builder(text, limits).node(tree, 1)


def _parse(text: str, start: str, limits: Limits) -> list[Any]:
    limits.check("length", len(text), Place(text[: limits.length], 0, 1))
    parser: Any = grammar().parse_interactive(text, start)
    tokens = parser.lexer_thread.lex(parser.parser_state)  # Lark.lex would build a lexer each time
    previous = None
    try:
        for token in _significant_tokens(tokens, text, limits):
            parser.feed_token(token)
            previous = token
        return list(parser.feed_eof(previous).children)
    except lark.UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        unclosed = text[at] in "`\"'"
        message = f"This {text[at]} is never closed." if unclosed else f"Unexpected {text[at]!r}."
        raise FormulaError(message, Place(text, at, at + 1)) from None
    except lark.UnexpectedToken as error:
        raise _unexpected(text, error.token, previous) from None


def _significant_tokens(
    tokens: Iterator[lark.Token], text: str, limits: Limits
) -> Iterator[lark.Token]:
    """All tokens but the line breaks that do not end a statement."""
    brackets: list[lark.Token] = []
    after_operand = False
    for token in tokens:
        if token.type == "_BREAK" and (brackets or not after_operand):
            continue
        if token.type in _OPENING:
            brackets.append(token)
            limits.check("depth", len(brackets), _place(text, token))
        elif token.type in _CLOSING:
            if not brackets:
                raise FormulaError(f"This {token} closes no bracket.", _place(text, token))
            brackets.pop()
        after_operand = token.type in _ENDS_AN_OPERAND
        yield token
    if brackets:
        raise FormulaError(f"This {brackets[-1]} is never closed.", _place(text, brackets[-1]))


def _place(text: str, token: lark.Token) -> Place:
    return Place(text, token.start_pos or 0, token.end_pos or 0)


def _unexpected(text: str, token: lark.Token, previous: lark.Token | None) -> FormulaError:
    if previous is None and token.type == "$END":
        message = "The formula is empty. Write `y ~ x` for terms or `y = a*x^b` for an equation."
        return FormulaError(message, Place(text, 0, len(text)))
    if token.type == "$END":
        return FormulaError(f"Something must follow {str(previous)!r}.", _place(text, token))
    if token.type == "NAME":
        _check_name(token, _place(text, token))
    message = f"Unexpected {str(token)!r}."
    adjacent = previous is not None and previous.type in _ENDS_AN_OPERAND
    if adjacent and re.match(r"\.[*/^]", text[token.start_pos :]):
        operator = text[token.end_pos or 0]
        message += f" Every operator is elementwise, so write {operator} for MATLAB's .{operator}."
    elif previous is not None and previous.type == token.type == "NUMBER":
        message += " Put an operator before it, or in a list, a comma."
    elif adjacent and token.type in ("NAME", "QUOTED", "NUMBER", "OPEN"):
        message += " Put an operator before it, or backticks round a name that has spaces."
    elif adjacent and token.type == "OPEN_LIST":
        message += (
            " For a value per level, write `a ~ 0 + g`. A name with brackets needs backticks."
        )
    elif token.type == "EQUALS":
        message += " Compare with ==, and separate statements with ; or a line end."
    return FormulaError(message, _place(text, token))


def _check_name(name: str, place: Place) -> None:
    if syntax.is_plain_name(name):
        return
    at = next((i for i, c in enumerate(name) if c != "." and not syntax.is_plain_name(f"_{c}")), 0)
    plain = "a plain space" if name[at].isspace() else _ASCII_FORMS.get(name[at])
    fix = f"Write {plain} instead." if plain else "Put backticks round a name that holds it."
    raise FormulaError(
        f"Unexpected {name[at]!r}. {fix}", Place(place.text, place.start + at, place.start + at + 1)
    )


class _Builder:
    """Turns Lark's trees into ours, top down, so that depth is checked before it can overflow."""

    def __init__(self, text: str, limits: Limits) -> None:
        self.text = text
        self.limits = limits

    def statement(self, tree: Any) -> syntax.Statement:
        parts = [c if isinstance(c, lark.Token) else self.node(c, 1) for c in tree.children]
        first, right = parts[0], parts[-1]
        assert isinstance(right, syntax.Node)
        start = self.place(first) if isinstance(first, lark.Token) else first.place
        left = first if len(parts) == 3 and isinstance(first, syntax.Node) else None
        operator = str(parts[-2]) if len(parts) > 1 else ""
        return syntax.Statement(start.through(right.place), left, operator, right)

    def place(self, token: lark.Token) -> Place:
        return _place(self.text, token)

    def node(self, tree: Any, depth: int) -> syntax.Node:
        parts = tree.children
        if depth > self.limits.depth:
            while isinstance(tree, lark.Tree):
                tree = tree.children[0]
            self.limits.check("depth", depth, self.place(tree))
        if tree.data in _CHAINS:
            operands = tuple(self.node(part, depth + 1) for part in parts[::2])
            operators = tuple("^" if part == "**" else str(part) for part in parts[1::2])
            return syntax.Chain(operands[0].place.through(operands[-1].place), operands, operators)
        place = self.place(parts[0])
        if tree.data == "prefix":
            operand = self.node(parts[1], depth + 1)
            return syntax.Prefix(place.through(operand.place), str(parts[0]), operand)
        place = place.through(self.place(parts[-1]))
        match tree.data:
            case "group":
                return dataclasses.replace(self.node(parts[1], depth), place=place)
            case "items":
                return syntax.Items(place, tuple(self.node(p, depth + 1) for p in parts[1:-1]))
            case "call":
                return self.call(place, parts[0], parts[2:-1], depth + 1)
            case "name":
                return self.name(place, str(parts[0]))
            case "number":
                return self.number(place, str(parts[0]))
            case "text":
                unescaped = re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), parts[0][1:-1])
                return syntax.Text(place, unescaped)
        return syntax.Dot(place)

    def name(self, place: Place, written: str) -> syntax.Node:
        if written.startswith("`"):
            return syntax.Name(place, written[1:-1].replace("``", "`"))
        if written in syntax.FLAGS:
            return syntax.Flag(place, syntax.FLAGS[written])
        _check_name(written, place)
        if written in syntax.SPELLINGS_OF_E:
            return syntax.Call(place, "exp", (syntax.Number(place, Fraction(1), "1"),), {})
        return syntax.Name(place, "pi" if written in syntax.SPELLINGS_OF_PI else written)

    def number(self, place: Place, written: str) -> syntax.Number:
        mantissa, _, exponent = written.lower().partition("e")
        self.limits.check("digits", len(mantissa) + abs(float(exponent or 0)), place)
        self.limits.check("digits", len(written), place)
        return syntax.Number(place, Fraction(written), written)

    def call(self, place: Place, function: lark.Token, parts: list[Any], depth: int) -> syntax.Node:
        _check_name(function, self.place(function))
        arguments: list[syntax.Node] = []
        options: dict[str, syntax.Node] = {}
        for part in parts:
            if part.data != "option":
                arguments.append(self.node(part, depth))
                continue
            name, _, value = part.children
            if name in options:
                raise FormulaError(f"The option {name} is given twice.", self.place(name))
            options[str(name)] = self.node(value, depth)
        return respell(syntax.Call(place, str(function), tuple(arguments), options))
