"""Arithmetic formulas over named values. The text is parsed into a tree, and is never executed as code."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats

# The built-in name for the number of days in a period or span.
PERIOD_DAYS = "period_days"
# This also bounds the recursion depth.
MAX_FORMULA_LENGTH = 300

_TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[A-Za-z]\w*)|\S", re.ASCII)
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@dataclass(frozen=True)
class Operation:
    symbol: str
    left: "Formula"
    right: "Formula"


# A number, a name, or a binary operation.
Formula = float | str | Operation


def parse_formula(text: str) -> Formula:
    """Raise a `ValueError` that names the first invalid token and its position."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise ValueError(f"a formula has at most {MAX_FORMULA_LENGTH} characters; got {len(text)}.")
    tokens = list(_TOKEN.finditer(text))[::-1]
    formula = _parse_expression(tokens)
    if tokens:
        raise _build_syntax_error("one of + - * /", tokens)
    return formula


def list_names(formula: Formula) -> list[str]:
    """Return the distinct names in `formula`, from left to right."""
    if isinstance(formula, Operation):
        return list(dict.fromkeys([*list_names(formula.left), *list_names(formula.right)]))
    return [formula] if isinstance(formula, str) else []


def substitute_names(formula: Formula, replacements: Mapping[str, Formula]) -> Formula:
    if isinstance(formula, Operation):
        left, right = (substitute_names(part, replacements) for part in (formula.left, formula.right))
        return Operation(formula.symbol, left, right)
    return replacements.get(formula, formula) if isinstance(formula, str) else formula


def evaluate_formula(formula: Formula, get_values: Callable[[str], Floats]) -> Floats:
    """Evaluate element by element, with broadcasting. A division by zero gives NaN."""
    if not isinstance(formula, Operation):
        return get_values(formula) if isinstance(formula, str) else np.asarray(formula)
    left, right = (evaluate_formula(part, get_values) for part in (formula.left, formula.right))
    with np.errstate(all="ignore"):
        values = _OPERATORS[formula.symbol](left, right)
    return np.where(np.isfinite(values), values, np.nan)


def _parse_expression(tokens: list[re.Match[str]], min_precedence: int = 1) -> Formula:
    """Precedence climbing. `tokens` is a stack, whose last element is the next token."""
    formula = _parse_operand(tokens)
    while tokens and _PRECEDENCE.get(tokens[-1][0], 0) >= min_precedence:
        symbol = tokens.pop()[0]
        formula = Operation(symbol, formula, _parse_expression(tokens, _PRECEDENCE[symbol] + 1))
    return formula


def _parse_operand(tokens: list[re.Match[str]]) -> Formula:
    if not tokens or not (tokens[-1].lastgroup or tokens[-1][0] in "(-"):
        raise _build_syntax_error("a dataset's name, a number or '('", tokens)
    token = tokens.pop()
    if token["name"]:
        return token[0]
    if token["number"]:
        if not math.isfinite(number := float(token[0])):
            raise ValueError(f"the number {token[0]} is too large.")
        return number
    if token[0] == "-":
        return Operation("*", -1.0, _parse_operand(tokens))
    formula = _parse_expression(tokens)
    if not tokens or tokens[-1][0] != ")":
        raise _build_syntax_error("')' or one of + - * /", tokens)
    tokens.pop()
    return formula


def _build_syntax_error(expected: str, tokens: list[re.Match[str]]) -> ValueError:
    found = f"'{tokens[-1][0]}' at character {tokens[-1].start() + 1}" if tokens else "the end of the formula"
    return ValueError(f"expected {expected}, but found {found}.")
