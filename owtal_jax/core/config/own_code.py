"""Checksums of a user's own backbone and method, so that an edited one is another run."""

import ast
import functools
import inspect
import sys

from ml_collections import ConfigDict

from owtal_jax.core.config.registry import Registry
from owtal_jax.core.storage import files


def checksums(config: ConfigDict) -> dict[str, str]:
    """Entries of a run's identity. A built-in class has none, nor has one with no source file."""
    found = {
        f"{key}_code": _checksum(Registry(key, {}).configured(name))
        for key in ("backbone", "method")
        if ":" in (name := config.get(key) or "")
    }
    return {key: checksum for key, checksum in found.items() if checksum}


@functools.cache  # The class stays as it was imported, whatever becomes of its file.
def _checksum(kind: type) -> str | None:
    """Of the class and what it uses from its file, so comments and other classes may change."""
    try:
        body = ast.parse(inspect.getsource(sys.modules[kind.__module__])).body
    except (KeyError, OSError, TypeError):
        return None
    used: list[ast.stmt] = []
    names = {kind.__name__}
    while more := [node for node in body if node not in used and names & _defined_by(node)]:
        used += more
        names |= {n.id for node in more for n in ast.walk(node) if isinstance(n, ast.Name)}
    return files.digest("\n".join(sorted(map(ast.unparse, used))).encode()) if used else None


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return {node.name}
    parts = ast.walk(node) if isinstance(node, ast.Assign | ast.AnnAssign) else ()
    return {n.id for n in parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
