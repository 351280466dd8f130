"""Arithmetic, comparisons and lists from a config or a T1 file, computed without `eval`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from kernelsweep.errors import InputError, unknown_name

Names = Mapping[str, Any]
Term = Callable[[Names], Any]

LONGEST_TEXT = 20_000
MOST_VALUES = 10_000
MOST_BITS = 1024

ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}
SIGNS: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "range": lambda *bounds: _listed(range(*bounds)),
    "list": lambda values: _listed(values),
    **{each.__name__: each for each in (abs, min, max, int, float, math.ceil, math.floor)},
}
TRUTHS = {"true": True, "false": False}


def evaluate(text: str, names: Names | None = None) -> Any:
    try:
        return _compiled(text)(names or {})
    except (InputError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot compute {text!r:.200}: {error}") from None


def names_in(text: str) -> set[str]:
    """What the expression needs from outside. Raises `InputError` if it is not allowed."""
    try:
        _compiled(text)
    except InputError as error:
        raise InputError(f"cannot compute {text!r:.200}: {error}") from None
    names = [node for node in ast.walk(_parsed(text)) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return {node.id for node in names} - bound - FUNCTIONS.keys() - TRUTHS.keys()


def _parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


@cache
def _compiled(text: str) -> Term:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"longer than {LONGEST_TEXT:,} characters")
    try:
        return _term(_parsed(text))
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise InputError("write a number or an expression, such as 1e6 or 2**20") from None


def _term(node: ast.expr, in_loop: bool = False) -> Term:
    def parts(*nodes: ast.expr) -> list[Term]:
        return [_term(each, in_loop) for each in nodes]

    match node:
        case ast.Constant(value) if isinstance(value, int | float | str):
            return lambda names: value
        case ast.Name(name):
            return lambda names: _look_up(name, names)
        case ast.List(items) | ast.Tuple(items):
            terms = parts(*items)
            return lambda names: [term(names) for term in terms]
        case ast.UnaryOp(sign, operand) if type(sign) in SIGNS:
            (term,) = parts(operand)
            return lambda names: SIGNS[type(sign)](term(names))
        case ast.BinOp(_, ast.BitXor(), _):
            raise InputError("write a power with **, not ^")
        case ast.BinOp(left, symbol, right) if type(symbol) in ARITHMETIC:
            first, second = parts(left, right)
            return lambda names: _arithmetic(type(symbol), first(names), second(names))
        case ast.BoolOp(word, operands):
            combine, terms = all if isinstance(word, ast.And) else any, parts(*operands)
            return lambda names: combine(term(names) for term in terms)
        case ast.Compare(left, symbols, rights) if {*map(type, symbols)} <= COMPARISONS.keys():
            terms = parts(left, *rights)
            links = list(zip(map(type, symbols), terms, terms[1:], strict=False))
            return lambda names: all(COMPARISONS[is_](a(names), b(names)) for is_, a, b in links)
        case ast.IfExp(test, body, otherwise):
            condition, first, second = parts(test, body, otherwise)
            return lambda names: first(names) if condition(names) else second(names)
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            if in_loop and name in ("range", "list"):
                raise InputError("a list cannot be built inside another")
            terms = parts(*arguments)
            return lambda names: FUNCTIONS[name](*(term(names) for term in terms))
        case ast.ListComp(item, [ast.comprehension(ast.Name(name), source, tests)]) if not in_loop:
            return _comprehension(item, name, source, tests)
    raise InputError(f"{ast.unparse(node):.80} is not allowed; only arithmetic and lists are")


def _comprehension(item: ast.expr, name: str, source: ast.expr, tests: list[ast.expr]) -> Term:
    values = _term(source)
    make, *conditions = (_term(each, in_loop=True) for each in (item, *tests))

    def build(names: Names) -> list[Any]:
        scopes = ({**names, name: value} for value in values(names))
        return [make(scope) for scope in scopes if all(test(scope) for test in conditions)]

    return build


def _look_up(name: str, names: Names) -> Any:
    if name in names:
        return names[name]
    if name in TRUTHS:
        return TRUTHS[name]
    raise InputError(unknown_name("name", name, names) if names else f"{name} is not a number")


def _arithmetic(symbol: type, left: Any, right: Any) -> Any:
    if symbol is ast.Add and isinstance(left, list) and isinstance(right, list):
        return _listed(left + right)
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        raise TypeError("arithmetic takes numbers")
    if symbol in (ast.Pow, ast.LShift) and right > MOST_BITS:
        raise OverflowError("the number is too large")
    result = ARITHMETIC[symbol](left, right)
    if isinstance(result, int) and result.bit_length() > MOST_BITS:
        raise OverflowError("the number is too large")
    return result


def _listed(values: Any) -> list[Any]:
    if len(values) > MOST_VALUES:
        raise ValueError(f"more than {MOST_VALUES:,} values")
    return list(values)
