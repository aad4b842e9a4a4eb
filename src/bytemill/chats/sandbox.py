"""A chat template in Jinja's sandbox, with the settings that transformers gives it.

Before it is compiled, the template is given filters that write nothing, and that note where it is. So one
render gives the text, and also which message the template was looping over when it wrote each part.
"""

import json
import time
from collections.abc import Callable
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2 import nodes, pass_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from bytemill.errors import Error

MOST_SECONDS = 5  # of processor time, for one render
MOST_CHARACTERS = 1 << 28
_STEPS_BETWEEN_CHECKS = 256
# No template can spell this name, nor those of the filters below.
_RUN = " run"
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(name for name in dir(LoopContext) if name[0] != "_") | {"index0"}
# `format` can read attributes, so it takes the sandbox's own path.
_STRING_METHODS = frozenset(name for name in dir(str) if name[0] != "_" and not name.startswith("format"))
_BUILT_IN = type("".strip)


class Turn(NamedTuple):
    """A span of the text, and the message that the template was at."""

    start: int
    end: int
    message: dict[str, Any]


class Rendering(NamedTuple):
    text: str
    turns: list[Turn]
    generations: list[tuple[int, int]]  # the spans of the {% generation %} blocks


class _Run:
    """One render. Places in the text are counted in the chunks that the template has written."""

    __slots__ = ("changes", "chunks", "deadline", "generations", "message", "outer", "steps")

    def __init__(self) -> None:
        self.chunks: list[str] = []
        self.message: dict[str, Any] | None = None
        self.changes: list[tuple[int, dict[str, Any] | None]] = []
        self.outer: list[dict[str, Any] | None] = []  # the message at the start of each open loop
        self.generations: list[tuple[int, int]] = []
        self.steps, self.deadline = _STEPS_BETWEEN_CHECKS, 0.0

    def move_to(self, message: dict[str, Any] | None) -> None:
        if message is not self.message:
            self.message = message
            self.changes.append((len(self.chunks), message))

    def check_clock(self) -> None:
        """Most renders end before the first check, and never read the clock."""
        self.steps = _STEPS_BETWEEN_CHECKS
        self.deadline = self.deadline or time.thread_time() + MOST_SECONDS
        if time.thread_time() > self.deadline:
            raise Error(f"the chat template did not end within {MOST_SECONDS} seconds")


@pass_context
def _step(context: Context, _: object = None) -> None:
    run = context.parent[_RUN]
    run.steps -= 1
    if not run.steps:
        run.check_clock()


@pass_context
def _begin_loop(context: Context, _: object) -> None:
    run = context.parent[_RUN]
    run.outer.append(run.message)


@pass_context
def _next_item(context: Context, item: object) -> None:
    run = context.parent[_RUN]
    run.steps -= 1
    if not run.steps:
        run.check_clock()
    run.move_to(item if type(item) is dict and "role" in item else run.outer[-1])


@pass_context
def _end_loop(context: Context, _: object) -> None:
    run = context.parent[_RUN]
    run.move_to(run.outer.pop())


@pass_context
def _look_up(context: Context, item: object) -> None:
    """In a loop over indexes, the first message that is given a name is the one that it is at."""
    run = context.parent[_RUN]
    if type(item) is dict and "role" in item and run.message is run.outer[-1]:
        run.move_to(item)


@pass_context
def _generation(context: Context, text: str) -> str:
    run = context.parent[_RUN]
    run.generations.append((len(run.chunks), len(text)))
    return text


_FILTERS = {f" {f.__name__}": f for f in (_step, _begin_loop, _next_item, _end_loop, _look_up, _generation)}


def _filter(function: Callable[..., Any], value: nodes.Expr | None) -> nodes.Filter:
    return nodes.Filter(value, f" {function.__name__}", [], [], None, None)


def _note(function: Callable[..., Any], target: nodes.Node | None = None) -> nodes.Node:
    value = nodes.Name(target.name, "load") if isinstance(target, nodes.Name) else nodes.Const(None)
    return nodes.ExprStmt(_filter(function, value))


class _Generation(Extension):
    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.FilterBlock(body, _filter(_generation, None), lineno=line)


class _Notes(NodeTransformer):
    """Adds the filters above to every loop."""

    def __init__(self) -> None:
        self.over_indexes = False

    def visit_For(self, loop: nodes.For) -> list[nodes.Node]:
        outer, source = self.over_indexes, loop.iter
        writes = any(loop.find_all((nodes.Output, nodes.CallBlock)))
        called = source.node if isinstance(source, nodes.Call) else None
        self.over_indexes = writes and isinstance(called, nodes.Name) and called.name == "range"
        self.generic_visit(loop)
        self.over_indexes = outer
        if not writes:
            loop.body.insert(0, _note(_step))
            return [loop]
        loop.body.insert(0, _note(_next_item, loop.target))
        return [_note(_begin_loop), loop, _note(_end_loop)]

    def visit_Assign(self, assignment: nodes.Assign) -> list[nodes.Node]:
        if self.over_indexes and isinstance(assignment.node, nodes.Getitem):
            return [assignment, _note(_look_up, assignment.target)]
        return [assignment]


def _check_size(size: float) -> None:
    if size > MOST_CHARACTERS:
        raise Error(f"the chat template makes a value of more than {MOST_CHARACTERS:,} characters or items")


def _check_value(value: object) -> None:
    if isinstance(value, str | list | tuple):
        _check_size(len(value))


class _Namespace(Namespace):
    """Only a namespace carries a value from one round of a loop to the next, so here one can double."""

    def __setitem__(self, name: str, value: object) -> None:
        _check_value(value)
        super().__setitem__(name, value)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's checks take most of a render's time, so what they always allow is answered before them."""

    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict:
            if attribute not in _DICT_ATTRIBUTES:
                return obj[attribute] if attribute in obj else self.undefined(None, obj, attribute)
            if attribute in ("get", "items"):
                return getattr(obj, attribute)
        elif (kind is LoopContext and attribute in _LOOP_ATTRIBUTES) or (
            kind is str and attribute in _STRING_METHODS
        ):
            return getattr(obj, attribute)
        elif kind is _Namespace and attribute[0] != "_":
            values = object.__getattribute__(obj, "_Namespace__attrs")
            if attribute in values:
                return values[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is dict and type(argument) is str and argument not in _DICT_ATTRIBUTES:
            return obj[argument] if argument in obj else self.undefined(None, obj, argument)
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is _BUILT_IN or function is _Namespace:
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            return function(*args, **kwargs)
        _step(context)
        if type(function) is Macro:
            for value in args:
                _check_value(value)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > 1 << 16:
                raise Error("the chat template makes a number of more than 65,536 bits")
        elif operator == "*":
            for sequence, times in ((left, right), (right, left)):
                if isinstance(sequence, str | list | tuple) and isinstance(times, int):
                    _check_size(len(sequence) * times)
        return super().call_binop(context, operator, left, right)


def _raise_exception(message: object) -> NoReturn:
    raise Error(f"the chat template refuses this chat: {message}")


def _tojson(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own would escape HTML, and all that is not ASCII."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class Template:
    """`names` are variables such as `bos_token`. The template's clock stands at the start of `day`."""

    def __init__(self, source: str, names: dict[str, Any], day: date) -> None:
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        sandbox.filters.update(_FILTERS, tojson=_tojson)
        del sandbox.globals["lipsum"]  # It writes at random, and without a limit.
        self._names = {
            **sandbox.globals,
            "namespace": _Namespace,
            "raise_exception": _raise_exception,
            "strftime_now": lambda format: day.strftime(format),
            "documents": None,
            **names,
        }
        try:
            tree = sandbox.parse(source)
            self.has_generations = any(f.name == " _generation" for f in tree.find_all(nodes.Filter))
            self._template = sandbox.from_string(_Notes().visit(tree).set_environment(sandbox))
        except jinja2.TemplateSyntaxError as error:
            raise Error(f"the chat template is not valid Jinja, on line {error.lineno}: {error}") from None
        except (SyntaxError, RecursionError) as error:
            raise Error(f"the chat template cannot be compiled: {error}") from None

    def render(
        self,
        messages: list[dict[str, Any]],
        tools: list[Any] | None,
        variables: dict[str, Any] | None,
        *,
        prompt: bool = False,
    ) -> Rendering:
        """With `prompt`, the template also opens the assistant's next turn."""
        run, template = _Run(), self._template
        names = {**self._names, **variables} if variables else self._names.copy()
        names.update(messages=messages, tools=tools, add_generation_prompt=prompt)
        names[_RUN] = run
        write = run.chunks.append
        try:
            for chunk in template.root_render_func(
                Context(template.environment, names, None, template.blocks)
            ):
                write(chunk)
        except Error:
            raise
        except Exception as error:  # A template is a program, and may fail in any way.
            raise Error(f"the chat template failed: {type(error).__name__}: {error}") from None
        places = [0, *accumulate(map(len, run.chunks))]
        _check_size(places[-1])
        turns: list[Turn] = []
        start, current = 0, None
        for chunk_number, message in run.changes:
            end = places[chunk_number]
            if current is not None and start < end:
                if turns and turns[-1][2] is current and turns[-1][1] == start:
                    start = turns.pop()[0]
                turns.append(Turn(start, end, current))
            start, current = end, message
        generations = [(places[number], places[number] + size) for number, size in run.generations]
        return Rendering("".join(run.chunks), turns, generations)
