"""What a Python file says, apart from its comments, docstrings and layout."""

import ast

from kernelsweep.core.files import digest

SIZE_ARGUMENTS = {"sizes", "smoke_sizes", "full_sizes", "cpu_sizes", "edge_sizes"}
READS_DOCSTRINGS = ("__doc__", "getdoc")


def syntax_digest(text: str) -> str:
    try:
        return digest(ast.unparse(_tree(text)))
    except (SyntaxError, ValueError):
        return digest(text)


def declaration_digest(text: str) -> str:
    """Also apart from the sizes given to `Operation(...)` and from metrics, unless other code in
    the file refers to them. Keys name a size by its values, and metrics are computed afterwards."""
    tree = _tree(text)
    nodes = list(ast.walk(tree))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not any(isinstance(node, ast.NamedExpr) for node in nodes):
        unused = SIZE_ARGUMENTS - attributes
        for node in nodes:
            if isinstance(node, ast.Call) and _called(node) == "Operation":
                node.keywords = [each for each in node.keywords if each.arg not in unused]
        tree.body = [each for each in tree.body if not _only_declares_metric(each, names)]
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


def _only_declares_metric(statement: ast.stmt, names_in_use: set[str]) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="metric"))):
            return True
        case ast.FunctionDef(name=name, decorator_list=[decorator]):
            return _called(decorator) == "metric" and name not in names_in_use
    return False
