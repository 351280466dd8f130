"""What a Python file says, apart from its comments, docstrings and layout."""

import ast
from collections.abc import Collection

from kernelsweep.core.files import digest

SIZE_ARGUMENTS = {"sizes", "smoke_sizes", "full_sizes", "cpu_sizes", "edge_sizes", "ranges"}
READS_DOCSTRINGS = ("__doc__", "getdoc")


def syntax_digest(text: str) -> str:
    try:
        return digest(ast.unparse(_tree(text)))
    except (SyntaxError, ValueError):
        return digest(text)


def declaration_digest(text: str, needed_metrics: Collection[str] = ()) -> str:
    """Also apart from the sizes given to `Operation(...)` and from metrics, unless other code in
    the file refers to them. Keys name a size by its values, and a metric that no objective needs is
    computed afterwards."""
    tree = _tree(text)
    nodes = list(ast.walk(tree))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not any(isinstance(node, ast.NamedExpr) for node in nodes):
        unused = SIZE_ARGUMENTS - attributes
        for node in nodes:
            if isinstance(node, ast.Call) and _called(node) == "Operation":
                node.keywords = [each for each in node.keywords if each.arg not in unused]
        tree.body = [
            each for each in tree.body if not _is_spare_metric(each, names, needed_metrics)
        ]
    return digest(ast.unparse(tree))


def imported_modules(text: str) -> set[str]:
    """Also those inside a function. Relative ones start with their dots."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return set()
    names = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            modules = [node.module] if node.module else [each.name for each in node.names]
            names |= {"." * node.level + module for module in modules}
    return names


def _tree(text: str) -> ast.Module:
    tree = ast.parse(text)
    if not any(word in text for word in READS_DOCSTRINGS):
        for node in ast.walk(tree):
            documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if documented and ast.get_docstring(node, clean=False) is not None:  # type: ignore[arg-type]
                del node.body[0]  # type: ignore[attr-defined]
    return tree


def _called(node: ast.expr) -> str | None:
    """`f` for `f(...)`, `a.f(...)` and `a.f`."""
    function = node.func if isinstance(node, ast.Call) else node
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _is_spare_metric(statement: ast.stmt, names_in_use: set[str], needed: Collection[str]) -> bool:
    """One whose name is computed counts as needed."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="metric"), [ast.Constant(name), *_])):
            return name not in needed
        case ast.FunctionDef(name=name, decorator_list=[decorator]) if (
            _called(decorator) == "metric"
        ):
            is_renamed = "name=" in ast.unparse(decorator) or getattr(decorator, "args", None)
            return name not in names_in_use and not (needed if is_renamed else name in needed)
    return False
