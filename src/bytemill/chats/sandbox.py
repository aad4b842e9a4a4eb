"""A chat template in Jinja's sandbox, with the settings that transformers gives it.

Before it is compiled, the template is given filters that write nothing, and that note where it is. So one
render gives the text, and also which message the template was looping over when it wrote each part.
"""

import json
import re
import time
from collections.abc import Callable
from datetime import date
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from types import BuiltinFunctionType
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes, pass_context
from jinja2.exceptions import SecurityError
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
# For any other name, `value.name` and `value["name"]` mean the same. A loop has an `index` of its own.
_METHODS = {*dir(dict), *dir(str)} - {"index"}
_COUNTERS = {"index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem"}
_SEQUENCES = (str, list, tuple)
_plain_json = json.JSONEncoder(ensure_ascii=False).encode

# A span of the text, and the message that the template was at.
Turn = tuple[int, int, dict[str, Any]]


class Rendering:
    """One render. As it runs, places in the text are counted in the chunks that the template has written."""

    def __init__(self, messages: list[dict[str, Any]], tools: list[Any] | None) -> None:
        self.text, self.messages, self.tools = "", messages, tools
        self.chunks: list[str] = []
        self.changes: list[tuple[int, dict[str, Any] | None]] = [(0, None)]  # to another message, or to none
        self.outer: list[dict[str, Any] | None] = []  # the message at the start of each open loop
        self.blocks: list[tuple[int, int]] = []  # the first chunk and the size of each {% generation %} block
        self.steps, self.deadline = _STEPS_BETWEEN_CHECKS, 0.0

    @cached_property
    def turns(self) -> list[Turn]:
        turns: list[Turn] = []
        for (first, message), (stop, _) in pairwise(self.changes):
            if message is not None and (start := self._places[first]) < self._places[stop]:
                if turns and turns[-1][2] is message and turns[-1][1] == start:
                    start = turns.pop()[0]
                turns.append((start, self._places[stop], message))
        known = set(map(id, self.messages))
        return turns if all(id(turn[2]) in known for turn in turns) else _with_originals(turns, self.messages)

    @property
    def generations(self) -> list[tuple[int, int]]:
        """The spans of the {% generation %} blocks."""
        return [(self._places[chunk], self._places[chunk] + size) for chunk, size in self.blocks]

    @cached_property
    def _places(self) -> list[int]:
        return [0, *accumulate(map(len, self.chunks))]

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
    run.outer.append(run.changes[-1][1])


@pass_context
def _next_item(context: Context, item: object) -> None:
    run = context.parent[_RUN]
    run.steps -= 1
    if not run.steps:
        run.check_clock()
    message = item if type(item) is dict and "role" in item else run.outer[-1]
    run.changes.append((len(run.chunks), message))


@pass_context
def _end_loop(context: Context, _: object) -> None:
    run = context.parent[_RUN]
    run.changes.append((len(run.chunks), run.outer.pop()))


@pass_context
def _look_up(context: Context, item: object) -> None:
    """In a loop over indexes, the first message that is given a name is the one that it is at."""
    run = context.parent[_RUN]
    if type(item) is dict and "role" in item and run.changes[-1][1] is run.outer[-1]:
        run.changes.append((len(run.chunks), item))


@pass_context
def _generation(context: Context, text: str) -> str:
    run = context.parent[_RUN]
    run.blocks.append((len(run.chunks), len(text)))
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

    over_indexes = False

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
        looks_up = self.over_indexes and isinstance(assignment.node, nodes.Getitem)
        self.generic_visit(assignment)
        return [assignment, _note(_look_up, assignment.target)] if looks_up else [assignment]

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Expr:
        """Asks the sandbox for an item where that means the same, since an attribute takes it far longer."""
        self.generic_visit(node)
        if node.attr not in _METHODS:
            return nodes.Getitem(node.node, nodes.Const(node.attr), "load", lineno=node.lineno)
        return node


def _check_size(size: float) -> None:
    if size > MOST_CHARACTERS:
        raise Error(f"the chat template makes a value of more than {MOST_CHARACTERS:,} characters or items")


class _Namespace(Namespace):
    """Only a namespace carries a value from one round of a loop to the next, so here one can double."""

    __getattribute__ = object.__getattribute__  # Its values are ordinary attributes, and also its items.
    __iter__ = None

    def __init__(self, /, *args: Any, **values: Any) -> None:
        self.__dict__ = dict(*args, **values) if args else values
        for name in self.__dict__:
            if str(name)[:1] == "_":  # Python would take it for one of its own hooks.
                raise SecurityError(f"a namespace cannot hold {name!r}")

    def __getitem__(self, name: str) -> object:
        return self.__dict__[name]

    def __setitem__(self, name: str, value: object) -> None:
        if name[:1] == "_":
            raise SecurityError(f"a namespace cannot hold {name!r}")
        if isinstance(value, _SEQUENCES):
            _check_size(len(value))
        self.__dict__[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {vars(self)!r}>"


class _Loop(LoopContext):
    """Jinja's `loop`, whose counters are also its items."""

    def __getitem__(self, name: str) -> object:
        if name not in _COUNTERS:
            raise KeyError(name)
        return getattr(self, name)


class _Dict:
    """Makes dicts. The class itself would let `dict.clear(message)` past the sandbox's ban on changes."""

    def __call__(self, /, *args: Any, **values: Any) -> dict[Any, Any]:
        return dict(*args, **values)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


class _Context(Context):
    """The sandbox hands it each call that it has allowed."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (kind := type(function)) is Macro:
            _step(self)
            for value in args:
                if isinstance(value, _SEQUENCES):
                    _check_size(len(value))
            args = self.eval_ctx, *args
        elif kind is not BuiltinFunctionType and function is not _Namespace:
            return super().call(function, *args, **kwargs)
        # Jinja takes several times as long as most of these calls to see what context they need.
        kwargs.pop("_loop_vars", None)
        kwargs.pop("_block_vars", None)
        return function(*args, **kwargs)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with limits on time and size. Every one of its own checks still applies."""

    intercepted_binops = frozenset(["*", "**"])
    context_class = _Context
    _verdicts: ClassVar[dict[tuple[type, str], bool]] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Jinja decides by the type and the name alone, so it is asked once for each."""
        if (key := (type(obj), attr)) not in self._verdicts:
            self._verdicts[key] = super().is_safe_attribute(obj, attr, value)
        return self._verdicts[key]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > 1 << 16:
                raise Error("the chat template makes a number of more than 65,536 bits")
        elif operator == "*":
            for sequence, times in ((left, right), (right, left)):
                if isinstance(sequence, _SEQUENCES) and isinstance(times, int):
                    _check_size(len(sequence) * times)
        return super().call_binop(context, operator, left, right)


def _raise_exception(message: object) -> NoReturn:
    raise Error(f"the chat template refuses this chat: {message}")


def to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """The filter `tojson`. Jinja's own would escape HTML, and all that is not ASCII."""
    if indent is None and not (ensure_ascii or separators or sort_keys):
        return _plain_json(value)
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class Template:
    """A compiled template, which is safe across threads."""

    texts: list[str]  # all the text and the strings that it has
    variables: set[str]
    roles: set[str]  # the roles that it tests for

    def __init__(self, source: str, names: dict[str, Any], day: date) -> None:
        """`names` are variables such as `bos_token`. The template's clock stands at the start of `day`."""
        self.source, self.names = source, names
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        sandbox.filters.update(_FILTERS, tojson=to_json)
        del sandbox.globals["lipsum"]  # It writes at random, and without a limit.
        self._names = {
            **sandbox.globals,
            "namespace": _Namespace,
            "dict": _Dict(),
            "raise_exception": _raise_exception,
            "strftime_now": lambda format: day.strftime(format),
            "documents": None,
            **names,
        }
        try:
            tree = sandbox.parse(source)
            self.has_generations = any(f.name == " _generation" for f in tree.find_all(nodes.Filter))
            self.texts = [node.data for node in tree.find_all(nodes.TemplateData)]
            self.texts += _strings_in(tree)
            self.variables = {node.name for node in tree.find_all(nodes.Name)}
            self.roles = _roles_in(tree)
            self._template = sandbox.from_string(_Notes().visit(tree).set_environment(sandbox))
            self._template.root_render_func.__globals__["LoopContext"] = _Loop  # of this template alone
        except jinja2.TemplateSyntaxError as error:
            raise Error(f"the chat template is not valid Jinja, on line {error.lineno}: {error}") from None
        except (SyntaxError, RecursionError) as error:
            raise Error(f"the chat template cannot be compiled: {error}") from None

    @cached_property
    def sought(self) -> list[str]:
        """The texts that the template looks for, as in `'</think>' in content`, a `split` or a `replace`."""
        pattern = r"""(['"])([^'"]+)\1 +(?:not +)?in\b|(?:split|replace)\((['"])([^'"]+)\3"""
        return [match[1] or match[3] for match in re.findall(pattern, self.source)]

    def render(
        self,
        messages: list[dict[str, Any]],
        tools: list[Any] | None,
        variables: dict[str, Any] | None,
        *,
        prompt: bool = False,
    ) -> Rendering:
        """Runs the template. With `prompt`, the template also opens the assistant's next turn."""
        run, template = Rendering(messages, tools), self._template
        names = {**self._names, **variables} if variables else self._names.copy()
        names["messages"], names["tools"], names["add_generation_prompt"] = messages, tools, prompt
        names[_RUN] = run
        write = run.chunks.append
        try:
            for chunk in template.root_render_func(
                _Context(template.environment, names, None, template.blocks)
            ):
                write(chunk)  # one at a time, since the notes count them
        except Error:
            raise
        except Exception as error:  # A template is a program, and may fail in any way.
            raise Error(f"the chat template failed: {type(error).__name__}: {error}") from None
        _check_size(sum(map(len, run.chunks)))
        run.text = "".join(run.chunks)
        return run


def _with_originals(turns: list[Turn], messages: list[dict[str, Any]]) -> list[Turn]:
    """Returns the turns of a template that loops over its own copies, each with the message that was copied.

    Copies keep their order and their role. Mistral's templates also make one copy of several messages of a
    role that follow each other; it stands for the first. A copy that cannot be placed stays as it is.
    """
    originals: dict[int, dict[str, Any]] = {}
    firsts = [next(run) for _, run in groupby(messages, lambda message: message["role"])]
    for role in {message["role"] for message in messages}:
        copies = list(dict.fromkeys(id(message) for _, _, message in turns if message["role"] == role))
        for candidates in (messages, firsts):
            if len(own := [each for each in candidates if each["role"] == role]) == len(copies):
                originals.update(zip(copies, own, strict=True))
                break
    originals.update((id(message), message) for message in messages)
    return [(start, end, originals.get(id(message), message)) for start, end, message in turns]


def _strings_in(tree: nodes.Node) -> list[str]:
    return [node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)]


def _roles_in(tree: nodes.Node) -> set[str]:
    """Returns the strings in every comparison that has to do with a role."""
    roles = set()
    for comparison in tree.find_all(nodes.Compare):
        strings = _strings_in(comparison)
        names = [node.name for node in comparison.find_all(nodes.Name)]
        attributes = [node.attr for node in comparison.find_all(nodes.Getattr)]
        if any("role" in word for word in strings + names + attributes):
            roles.update(strings)
    return roles
