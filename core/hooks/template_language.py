"""The part of Jinja that hooks may use.

Jinja's sandbox bounds neither time nor memory. Here nothing multiplies, assigns or recurses, and filters
take constant arguments, so one step is linear in the payload; loops look at the clock at each turn.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from core.config.section import closest

VARIABLES = ("payload", "event")
FILTERS = (
    *("default", "first", "float", "int", "items", "join", "last", "length", "list", "lower", "map"),
    *("reject", "rejectattr", "select", "selectattr", "sort", "string", "tojson", "trim", "truncate"),
    *("unique", "upper"),
)
METHODS = ("startswith", "endswith")
_LITERALS = (nodes.Const, nodes.List, nodes.Tuple, nodes.Neg, nodes.Keyword)
_ALLOWED = (
    *_LITERALS,
    *(nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.Slice, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.CondExpr),
    *(nodes.Concat, nodes.Add, nodes.Sub, nodes.Div, nodes.Filter, nodes.Test, nodes.Call),
)
_SIGNS: dict[type[nodes.Node], str] = {nodes.Mul: "*", nodes.Pow: "**", nodes.Mod: "%", nodes.Assign: "set"}


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute in METHODS:
            return getattr(obj if isinstance(obj, str) else "", attribute)
        if isinstance(obj, LoopContext):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Never an attribute, so `payload.items` is the payload's own key."""
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(obj=obj, name=argument)


@pass_context
def _show(context: Context, value: object) -> object:
    return context["_show"](value)


@pass_context
def _timed(context: Context, values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if time.thread_time() > context["_deadline"]:
            raise TimeoutError("it takes too long")
        yield value


_ENVIRONMENT = _Environment(undefined=ChainableUndefined, finalize=_show)
_ENVIRONMENT.globals.clear()
_ENVIRONMENT.filters = {name: _ENVIRONMENT.filters[name] for name in FILTERS} | {"_timed": _timed}


def compile_template(source: str) -> Template:
    """Raises ValueError. Rendering needs `_show`, which writes each value, and a `_deadline`."""
    try:
        tree = _ENVIRONMENT.parse(source)
        for node in tree.find_all(nodes.Node):
            _check(node)
        if unknown := sorted(meta.find_undeclared_variables(tree) - set(VARIABLES)):
            raise ValueError(f"there is no variable '{unknown[0]}'; did you mean 'payload.{unknown[0]}'?")
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "_timed", [], [], None, None, lineno=loop.lineno)
        return _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))  # type: ignore[arg-type]
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise ValueError("it nests too deeply") from None


def _check(node: nodes.Node) -> None:
    match node:
        case nodes.For(recursive=True):
            raise ValueError("a loop can't be recursive here")
        case nodes.Name(name=name) if name.startswith("_"):
            raise ValueError(f"there is no variable '{name}'")
        case nodes.Filter(name=name) if name not in FILTERS:
            raise ValueError(f"there is no filter '{name}' here; did you mean '{closest(name, FILTERS)}'?")
        case nodes.Filter(name=name) if name != "default" and not _has_constant_arguments(node):
            raise ValueError(f"the arguments of '{name}' must be constants")
        case nodes.Test(name=name) if name not in _ENVIRONMENT.tests:
            raise ValueError(
                f"there is no test '{name}'; did you mean '{closest(name, _ENVIRONMENT.tests)}'?"
            )
        case nodes.Call(node=called) if not (isinstance(called, nodes.Getattr) and called.attr in METHODS):
            raise ValueError(f"only {' and '.join(METHODS)} can be called; use a filter")
    if not isinstance(node, _ALLOWED):
        raise ValueError(f"'{_SIGNS.get(type(node), type(node).__name__.lower())}' can't be used here")


def _has_constant_arguments(applied: nodes.Filter) -> bool:
    arguments = applied.iter_child_nodes(exclude=("node",))
    return all(
        isinstance(part, _LITERALS) for each in arguments for part in (each, *each.find_all(nodes.Node))
    )
