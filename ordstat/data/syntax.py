"""The Python source of a formula's expression: reading it, and compiling it with hooks."""

import ast
import functools
import unicodedata
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from ordstat.data.habits import remedy

_OPERATORS: dict[type, str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Invert: "invert",
}
_LIBRARIES = {"numpy", "ordstat", "pandas", "patsy", "scipy"}


def identifier(name: str) -> str:
    """Spell a name as Python's parser does, which reads the micro sign as a Greek mu.

    Parameters
    ----------
    name : str
        A column's name.

    Returns
    -------
    str
        The name in Unicode's NFKC form.
    """
    return unicodedata.normalize("NFKC", name)


@functools.lru_cache(maxsize=1024)
def parse_expression(code: str) -> ast.expr:
    """Parse an expression, with a message for what people often type instead.

    Parameters
    ----------
    code : str
        The expression.

    Returns
    -------
    ast.expr
        Its tree, which is shared and must not be changed.
    """
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        hint = remedy(code) or ' Write Q("a name") for a column whose name has spaces or symbols.'
        raise ValueError(
            f"The formula's {code!r} is not a column or a Python expression.{hint}"
        ) from None


@functools.lru_cache(maxsize=1024)
def nodes_of(code: str, kind: type) -> tuple[Any, ...]:
    """Find the nodes of one type in an expression.

    Parameters
    ----------
    code : str
        The expression.
    kind : type
        A class of the ``ast`` module.

    Returns
    -------
    tuple of ast.AST
        The nodes, outermost first.
    """
    return tuple(node for node in ast.walk(parse_expression(code)) if isinstance(node, kind))


def quoted_name(node: ast.AST) -> str | None:
    """Read ``Q("a name")``.

    Parameters
    ----------
    node : ast.AST
        Any node.

    Returns
    -------
    str or None
        The name, or None if the node is something else.
    """
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


@functools.lru_cache(maxsize=1024)
def words_in_code(code: str) -> frozenset[str]:
    """Collect the attributes, keywords and called names of an expression.

    Parameters
    ----------
    code : str
        The expression.

    Returns
    -------
    frozenset of str
        Such as ``{"C", "dt", "year"}`` for ``C(day.dt.year)``.
    """
    return frozenset(
        [node.attr for node in nodes_of(code, ast.Attribute)]
        + [node.arg for node in nodes_of(code, ast.keyword)]
        + [node.func.id for node in nodes_of(code, ast.Call) if isinstance(node.func, ast.Name)]
    )


def bodies_of(function: Any) -> Iterator[CodeType]:
    """Yield the compiled bodies of a function of the caller's, and of its helpers.

    Parameters
    ----------
    function : object
        Anything. Only a Python function from outside the numerical libraries has bodies.

    Yields
    ------
    CodeType
        Its own body, those nested in it, and those of the global functions that it names.
    """
    waiting, seen = [function], set()
    while waiting:
        function = waiting.pop()
        if isinstance(function, np.vectorize):
            function = function.pyfunc
        elif isinstance(function, functools.partial):
            function = function.func
        body = getattr(function, "__code__", None)
        library = (getattr(function, "__module__", None) or "").partition(".")[0]
        if not isinstance(body, CodeType) or library in _LIBRARIES or body in seen:
            continue
        seen.add(body)
        for each in _nested(body):
            yield each
            waiting += [function.__globals__.get(name) for name in each.co_names]


def _nested(body: CodeType) -> Iterator[CodeType]:
    yield body
    for constant in body.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def words_in_function(function: Any) -> set[str]:
    """Collect the attributes, keywords and global names that a function of the caller's uses.

    Parameters
    ----------
    function : object
        Anything that a formula takes from its caller.

    Returns
    -------
    set of str
        Empty for anything but such a function.
    """
    words: set[str] = set()
    for body in bodies_of(function):
        keywords = [word for each in body.co_consts if isinstance(each, tuple) for word in each]
        words.update(body.co_names, (word for word in keywords if isinstance(word, str)))
    return words


class _Hooks(ast.NodeTransformer):
    """Routes calls and tests through the methods of an object named ``_hooks``."""

    def __init__(self) -> None:
        self.in_lambda = False

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        # A lambda may run once for each row, so its tests are judged where it is applied.
        outer, self.in_lambda = self.in_lambda, True
        self.generic_visit(node)
        self.in_lambda = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.func:
            case ast.Name(id=name):
                # No column can shadow a function.
                lookup = f"_scope[{name!r}] if {name!r} in _scope else {name}"
                hook, leading = "call", [ast.parse(lookup, mode="eval").body]
            case _ if self.in_lambda:
                return node
            case ast.Attribute(value=ast.Attribute(value=owner, attr="str"), attr=name):
                hook, leading = "method", [owner, ast.Constant(f"str.{name}")]
            case ast.Attribute(value=owner, attr=name):
                hook, leading = "method", [owner, ast.Constant(name)]
            case _:
                hook, leading = "call", [node.func]
        return self._hook(hook, [*leading, *node.args], node.keywords)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return self._operator("compare", node, node.ops[0], [node.left, *node.comparators])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._operator("combine", node, node.op, [node.left, node.right])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._operator("combine", node, node.op, [node.operand])

    def _operator(self, hook: str, node: ast.AST, operator: ast.AST, operands: list) -> ast.AST:
        name = _OPERATORS.get(type(operator))
        if name is None or self.in_lambda:
            return node
        return self._hook(hook, [ast.Constant(name), *operands], [])

    @staticmethod
    def _hook(name: str, args: list, keywords: list) -> ast.Call:
        hook = ast.Attribute(ast.Name("_hooks", ast.Load()), name, ast.Load())
        return ast.Call(hook, args, keywords)


@functools.lru_cache(maxsize=1024)
def compile_with_hooks(code: str) -> CodeType:
    """Compile an expression so that its calls and tests can be watched.

    ``f(x)`` becomes ``_hooks.call(f, x)``, ``x.f()`` becomes ``_hooks.method(x, "f")``,
    ``a < b`` becomes ``_hooks.compare("lt", a, b)``, and ``a & b`` becomes
    ``_hooks.combine("and_", a, b)``. Functions are looked up first in the dict ``_scope``.

    Parameters
    ----------
    code : str
        The expression.

    Returns
    -------
    CodeType
        Ready for ``eval``.
    """
    tree = _Hooks().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")
