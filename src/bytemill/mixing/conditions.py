"""Conditions on kept fields. sqlglot parses the SQL, and Arrow's functions run it.

A condition can call only what operations.py has, so it reads no file, runs nothing, and gives the same answer
on every rank.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from bytemill.errors import Error, marked, option
from bytemill.mixing.operations import (
    CHOICES,
    DATE_PARTS,
    FUNCTIONS,
    NULL,
    OPERATORS,
    SYNONYMS,
    TYPES,
    Value,
    cast,
    constant,
    contains,
    is_true,
    null_where,
    truth,
)
from bytemill.shards import fields
from bytemill.shards.reader import Shards
from bytemill.support import columns


def _path(node: Any) -> list[str] | None:
    """Returns the keys of a field that is written as a.b, "a.b" or a['b'], or None for anything else."""
    if isinstance(node, exp.Column) and not node.is_star:
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot | exp.Bracket) and (outer := _path(node.this)):
        key, *others = node.expressions or [node.expression]
        if not others and (isinstance(key, exp.Identifier) or key.is_string):
            return [*outer, key.name]
    return None


class _Evaluation:
    """The values of expressions over one record batch. `used` collects the columns that they read."""

    def __init__(self, records: Any) -> None:
        self._records = records
        self.used: dict[str, None] = {}

    def __call__(self, node: Any) -> Value:
        if keys := _path(node):
            return self._field(".".join(keys))
        match node:
            case exp.Paren():
                return self(node.this)
            case exp.Null():
                return NULL
            case exp.Literal() if not node.is_string:
                return constant(int(node.this) if node.this.isdigit() else float(node.this))
            case exp.Literal() | exp.Boolean():
                return constant(node.this)
            case exp.And() | exp.Or():
                join = pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene
                return reduce(join, (truth(self(part)) for part in node.flatten()))
        value = self._operation(node)
        return pc.invert(truth(value)) if node.args.get("negate") else value

    def _operation(self, node: Any) -> Value:
        match node:
            case exp.Is() if isinstance(node.expression, exp.Null):
                return pc.is_null(self(node.this))
            case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self(node.this), self(node.expression)
                equal = truth(self._apply(OPERATORS["eq"], left, right))
                same = pc.coalesce(equal, pc.and_(pc.is_null(left), pc.is_null(right)))
                return pc.invert(same) if isinstance(node, exp.NullSafeNEQ) else same
            case exp.Between() if not node.args.get("symmetric"):
                value, ends = self(node.this), {"gte": node.args["low"], "lte": node.args["high"]}
                sides = (self._apply(OPERATORS[name], value, self(end)) for name, end in ends.items())
                return pc.and_kleene(*map(truth, sides))
            case exp.In() if node.args.get("field"):
                return self._apply(contains, self(node.args["field"]), self(node.this))
            case exp.In() if node.expressions:
                return self._among(self(node.this), node.expressions)
            case exp.Coalesce() | exp.Greatest() | exp.Least():
                known = [value for value in map(self, node.iter_expressions()) if value.type != pa.null()]
                return CHOICES[node.key](*known) if known else NULL
            case exp.Nullif():
                value = self(node.this)
                return null_where(self._apply(OPERATORS["eq"], value, self(node.expression)), value)
            case exp.Escape() if isinstance(like := node.this, exp.Like | exp.ILike):
                value = self._apply(
                    OPERATORS[like.key], *map(self, [like.this, like.expression, node.expression])
                )
                return pc.invert(truth(value)) if like.args.get("negate") else value
            case exp.Extract() if node.name.lower() in DATE_PARTS:
                return self._apply(FUNCTIONS[node.name.lower()], self(node.expression))
            case exp.Case():
                value = self(node.args["default"]) if node.args.get("default") else NULL
                for branch in reversed(node.args["ifs"]):
                    chosen = self(branch.this)
                    if node.this:
                        chosen = self._apply(OPERATORS["eq"], self(node.this), chosen)
                    chosen = pc.coalesce(truth(chosen), constant(False))
                    value = pc.if_else(chosen, self(branch.args["true"]), value)
                return value
            case exp.Cast() if node.to.this.name in TYPES and not node.args.get("format"):
                return cast(self(node.this), TYPES[node.to.this.name], isinstance(node, exp.TryCast))
            case exp.Trim() if node.args.get("position"):
                function = None
            case exp.Func():
                name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
                function = FUNCTIONS.get(SYNONYMS.get(name, name))
            case _:
                function = OPERATORS.get(node.key)
        if function is None:
            raise Error(
                f"{node.sql()[:80]} cannot be used; a condition has operators, and the functions "
                + ", ".join(sorted([*FUNCTIONS, *CHOICES, "cast", "nullif", "try_cast"]))
            )
        return self._apply(function, *map(self, node.iter_expressions()))

    @staticmethod
    def _apply(function: Callable[..., Value], *values: Value) -> Value:
        return NULL if any(value.type == pa.null() for value in values) else function(*values)

    def _among(self, value: Value, nodes: list[Any]) -> Value:
        if value.type == pa.string() and all(node.is_string for node in nodes):
            found = pc.is_in(value, columns.array_of([node.this for node in nodes]))
            return pc.if_else(pc.is_valid(value), found, NULL)
        return reduce(pc.or_kleene, (truth(self._apply(OPERATORS["eq"], value, self(n))) for n in nodes))

    def _field(self, wanted: str) -> Value:
        """As in SQL, letter case counts only where it has to."""
        known = dict(
            pair for field in self._records.schema for pair in _paths_in(field, field.name, field.name)
        )
        known |= {name: name for name in self._records.schema.names}
        alike = [wanted] if wanted in known else [name for name in known if name.lower() == wanted.lower()]
        if not known:
            raise Error(
                f"the field {wanted!r} was not kept, nor any other; encode with {option('keep', wanted)}, or "
                "give the condition only for the sources that have it: NAME: CONDITION, or in Python a dict"
            )
        if len(alike) != 1:
            raise Error(
                f"the field {wanted!r} was not kept, and those that were are: {', '.join(known)}; "
                f"encode with {option('keep', wanted)}, or if it is a text, put it in single quotes"
            )
        self.used[known[alike[0]]] = None
        column = columns.column_of(self._records, alike[0])
        is_narrow = (
            pa.types.is_integer(column.type) and column.type.bit_width < 64
        )  # Its sums would overflow.
        return column.cast(pa.int64()) if is_narrow else column


def _paths_in(field: Any, path: str, column: str) -> Iterator[tuple[str, str]]:
    yield path, column
    for child in field.type if pa.types.is_struct(field.type) else ():
        yield from _paths_in(child, f"{path}.{child.name}", column)


class Condition:
    """A condition that fits the fields of one source."""

    def __init__(self, text: str, source: Shards) -> None:
        self.text, self._source = text, source
        schema = fields.schema_of(source.folder, source.manifest)
        with self._explained():
            parsed = [statement for statement in sqlglot.parse(text) if statement]
            if len(parsed) != 1:
                raise Error("it must be one condition, such as score >= 3")
            self._node = parsed[0]
            # One row of nulls brings out every fault that does not lie in the values.
            trial = _Evaluation(
                pa.RecordBatch.from_arrays([pa.nulls(1, f.type) for f in schema], schema=schema)
            )
            truth(trial(self._node))
        self._schema = pa.schema(map(schema.field, trial.used))

    def verdicts(self, number: int) -> NDArray[np.bool_]:
        """Returns whether each document that ends in a shard meets the condition."""
        folder, manifest, names = self._source.folder, self._source.manifest, self._schema.names
        if not names:
            return self._judge(None, manifest.shards[number].ending)
        batches = fields.read_fields(folder, manifest, number, self._schema, names)
        return np.concatenate([np.empty(0, bool), *(self._judge(each, len(each)) for each in batches)])

    def _judge(self, records: Any, count: int) -> NDArray[np.bool_]:
        with self._explained():
            return is_true(_Evaluation(records)(self._node), count)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Error, sqlglot.errors.SqlglotError, pa.ArrowException, TypeError, RecursionError) as error:
            cause = marked(error)
            if isinstance(error, sqlglot.errors.ParseError) and error.errors:
                cause = f"this is not valid SQL near {error.errors[0]['highlight']!r}"
            elif isinstance(error, TypeError) and not isinstance(error, pa.ArrowException):
                cause = "a function is given the wrong number or kind of arguments"
            raise Error(f"{option('where')} {self.text[:200]!r}, on {self._source.folder}: {cause}") from None
