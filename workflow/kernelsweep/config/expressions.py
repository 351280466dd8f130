"""Values, arithmetic and lists as people type them in a config or a T1 file. They run no code."""

import ast
import math
import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import simpleeval

from kernelsweep.core.errors import InputError, about

LONGEST_TEXT = 20_000
MOST_VALUES = 10_000
MOST_BITS = 1024
THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
simpleeval.MAX_COMPREHENSION_LENGTH = 10 * MOST_VALUES  # it counts all loops of a text together

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
BITWISE = (ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr)
OPERATORS = simpleeval.DEFAULT_OPERATORS | {ast.Pow: pow}
FUNCTIONS: dict[str, Any] = {
    "range": lambda *bounds: _listed(range(*bounds)),
    "list": lambda values: _listed(values),
    **{each.__name__: each for each in (abs, min, max, int, float, math.ceil, math.floor)},
}
TRUTHS = {"true": True, "false": False}
ANSWERS = TRUTHS | {"yes": True, "1": True, "on": True, "no": False, "0": False, "off": False}
LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")  # Python would refuse 0100
PLAIN = (ast.Constant, ast.Name, ast.List, ast.Tuple)
OPERATIONS = (ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp)
FAILURES = (simpleeval.InvalidExpression, ArithmeticError, TypeError, ValueError, RecursionError)


def value_like(typed: Any, examples: Sequence[Any]) -> Any:
    """`examples` are the values that the declaration has for the same name."""
    spelt = str(typed).strip()
    for example in examples:
        if spelt in (str(example), getattr(example, "__name__", None)):
            return example
    if all(isinstance(each, bool) for each in examples) and examples:
        if spelt.casefold() not in ANSWERS:
            raise InputError(f"{typed!r} is neither true nor false")
        return ANSWERS[spelt.casefold()]
    if all(isinstance(each, int | float) for each in examples):
        return _number(typed, examples)
    if isinstance(typed, list) and isinstance(examples[0], tuple | list):
        return type(examples[0])(value_like(each, examples[0]) for each in typed)
    if isinstance(typed, str | int | float) and any(isinstance(each, str) for each in examples):
        return spelt
    raise InputError(f"{typed!r} is none of {', '.join(dict.fromkeys(map(str, examples)))}")


def values_like(typed: Any, examples: Sequence[Any]) -> list[Any]:
    """From a list, one value, or an expression such as `range(32, 257, 32)`."""
    if isinstance(typed, str) and typed.strip().casefold() in ANSWERS:
        return [value_like(typed, examples)]
    if isinstance(typed, str) and not any(isinstance(each, str) for each in examples):
        typed = evaluate(typed)
    listed = typed if isinstance(typed, list) else [typed]
    if not listed:
        raise InputError("give at least one value")
    return list(dict.fromkeys(value_like(each, examples) for each in listed))


def dimension_like(typed: Any, examples: Sequence[Any]) -> Any:
    value = value_like(typed, examples)
    if isinstance(value, str) and value not in examples:
        return next((each for each in examples if str(each).casefold() == value.casefold()), value)
    if isinstance(value, int) and THOUSANDS.fullmatch(str(typed).strip()):
        raise InputError(f"{typed!r} may be {value} or {value}000; write it without the point")
    if isinstance(value, int) and value < 0 and all(each >= 0 for each in examples):
        raise InputError(f"{value} is negative")
    return value


def _number(typed: Any, examples: Sequence[Any]) -> int | float:
    if (spelt := str(typed).strip().casefold()) in ANSWERS and {*examples} <= {0, 1}:
        return int(ANSWERS[spelt])
    value = evaluate(typed) if isinstance(typed, str) else typed
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{typed!r} is not a number")
    if not abs(value) < (2**63 if isinstance(value, int) else math.inf):
        raise InputError(f"{typed!r} is out of range")
    if any(isinstance(each, float) for each in examples):
        return float(value)
    if value != int(value) or abs(value) >= 2**63:
        raise InputError(f"{typed!r} is not a 64-bit integer")
    return int(value)


def evaluate(text: str, names: Mapping[str, Any] | None = None) -> Any:
    tree, evaluator = _parsed(text), _evaluator(threading.get_ident())
    evaluator.names = {**TRUTHS, **(names or {})}
    try:
        return evaluator.eval(text, tree)
    except simpleeval.NameNotDefined as error:
        raise InputError(f"cannot compute {text!r:.200}: {error.name} is not a number") from None
    except FAILURES as error:
        raise InputError(f"cannot compute {text!r:.200}: {error}") from None


def names_in(text: str) -> set[str]:
    """What the expression needs from outside. Raises `InputError` if it is not allowed."""
    names = [node for node in ast.walk(_parsed(text)) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return {node.id for node in names} - bound - FUNCTIONS.keys() - TRUTHS.keys()


@cache
def _evaluator(thread: int) -> simpleeval.SimpleEval:
    """It holds the names of its current call, and is too slow to make for each configuration."""
    bounded = {symbol: partial(_bounded, symbol) for symbol in (*ARITHMETIC, *BITWISE)}
    evaluator = simpleeval.EvalWithCompoundTypes(OPERATORS | bounded)
    evaluator.functions = FUNCTIONS
    evaluator.nodes[ast.Tuple] = evaluator.nodes[ast.List]
    return evaluator


@cache
def _parsed(text: str) -> ast.expr:
    with about(f"cannot compute {text!r:.200}"):
        if len(text) > LONGEST_TEXT:
            raise InputError(f"longer than {LONGEST_TEXT:,} characters")
        try:
            tree = ast.parse(LEADING_ZEROS.sub("", text.strip()), mode="eval").body
        except (SyntaxError, MemoryError):
            raise InputError("write a number or an expression, such as 1e6 or 2**20") from None
        for node in ast.walk(tree):
            if isinstance(node, ast.BitXor):
                raise InputError("write a power with **, not ^")
            if isinstance(node, ast.expr) and not _allowed(node):
                part = ast.unparse(node)
                raise InputError(f"{part:.80} is not allowed; only arithmetic and lists are")
    return tree


def _allowed(node: ast.expr) -> bool:
    match node:
        case ast.Call(function, _, keywords):
            return getattr(function, "id", None) in FUNCTIONS and not keywords
        case ast.ListComp(item, [ast.comprehension(ast.Name(), _, tests)]):
            # Lists that are built in a loop would multiply their lengths.
            inner = (each for part in (item, *tests) for each in ast.walk(part))
            return not any(
                isinstance(each, ast.ListComp) or getattr(each, "id", None) in ("range", "list")
                for each in inner
            )
    return isinstance(node, PLAIN + OPERATIONS)


def _bounded(symbol: type, left: Any, right: Any) -> Any:
    """The library's own bounds admit 4000000**4000000."""
    if symbol is ast.Add and isinstance(left, list) and isinstance(right, list):
        return _listed(left + right)
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        raise TypeError("arithmetic takes numbers")
    if symbol in (ast.Pow, ast.LShift) and right > MOST_BITS:
        raise OverflowError("the number is too large")
    result = OPERATORS[symbol](left, right)
    if isinstance(result, int) and result.bit_length() > MOST_BITS:
        raise OverflowError("the number is too large")
    return result


def _listed(values: Any) -> list[Any]:
    if len(values) > MOST_VALUES:
        raise ValueError(f"more than {MOST_VALUES:,} values")
    return list(values)
