"""Conditions on kept fields. sqlglot parses the SQL, and Arrow's functions run it.

A condition can call only what the tables here name. Each of those is a function of its arguments alone, so a
condition reads no file, runs nothing, and gives the same answer on every rank.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from bytemill.errors import Error, marked, option
from bytemill.shards import fields
from bytemill.shards.reader import Shards
from bytemill.support import columns

Value = Any  # an array, or a scalar

_NULL = pa.nulls(1)[0]
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPES = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INT", "BIGINT"], pa.int64()),
    **dict.fromkeys(["FLOAT", "DOUBLE"], pa.float64()),
    **dict.fromkeys(["TEXT", "VARCHAR"], pa.string()),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}


def _constant(value: object) -> Value:
    return columns.array_of([value])[0]


def _text(value: Value) -> str:
    if not (isinstance(value, pa.StringScalar) and value.is_valid):
        raise Error("a pattern is a text in single quotes, such as '%.edu'")
    return str(value.as_py())


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    """Gives a constant the type of what it meets, so that '2020-01-01' is a date, and 0.1 a float32."""

    def fitted(value: Value, kind: Any) -> Value:
        if not isinstance(value, pa.Scalar):
            return value
        if value.type == pa.string() and pa.types.is_temporal(kind):
            with suppress(pa.ArrowInvalid):  # Without a zone it is UTC.
                return value.cast(pa.timestamp("us")).cast(kind)
            return value.cast(kind)
        if (value.type, kind) in ((pa.float64(), pa.float32()), (pa.int64(), pa.uint64())):
            with suppress(pa.ArrowInvalid):
                return value.cast(kind)
        return value

    left, right = fitted(left, right.type), fitted(right, left.type)
    if pa.string() in (kinds := (left.type, right.type)) and any(map(columns.is_number, kinds)):
        raise Error(
            "a text cannot be compared with a number; if some records have one and some the other, "
            "write try_cast(FIELD as double)"
        )
    return left, right


def _comparison(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda left, right: function(*_alike(left, right))


def _length(value: Value) -> Value:
    return pc.list_value_length(value) if pa.types.is_list(value.type) else pc.utf8_length(value)


def _contains(whole: Value, part: Value) -> Value:
    if not pa.types.is_list(whole.type):
        return pc.match_substring(whole, _text(part))
    if not isinstance(part, pa.Scalar):
        raise Error("only a constant can be looked for in a list")
    found = np.append(0, _true(pc.equal(*_alike(whole.values, part)), len(whole.values)).cumsum())
    return columns.from_numpy(np.diff(found[columns.bounds_of(whole)]) > 0, columns.valid_in(whole))


def _as_double(value: Value) -> Value:
    return value.cast(pa.float64(), safe=False) if columns.is_number(value.type) else value


def _remainder(left: Value, right: Value) -> Value:
    return pc.subtract(left, pc.multiply(pc.trunc(pc.divide(left, right)).cast(left.type, safe=False), right))


# Each gives null for a null. Operators go by sqlglot's names for them.
_OPERATORS: dict[str, Callable[..., Value]] = {
    "eq": _comparison(pc.equal),
    "neq": _comparison(pc.not_equal),
    "lt": _comparison(pc.less),
    "lte": _comparison(pc.less_equal),
    "gt": _comparison(pc.greater),
    "gte": _comparison(pc.greater_equal),
    "not": pc.invert,
    "neg": pc.negate_checked,
    "add": pc.add_checked,
    "sub": pc.subtract_checked,
    "mul": pc.multiply_checked,
    "div": lambda left, right: pc.divide(_as_double(left), _as_double(right)),
    "mod": _remainder,
    "like": lambda text, pattern: pc.match_like(text, _text(pattern)),
    "ilike": lambda text, pattern: pc.match_like(text, _text(pattern), ignore_case=True),
}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "abs": lambda number: pc.abs_checked(number),
    "ceil": lambda number: pc.ceil(number),
    "floor": lambda number: pc.floor(number),
    "round": lambda number, digits=None: pc.round(
        number, digits.as_py() if digits else 0, "half_towards_infinity"
    ),
    "lower": lambda text: pc.utf8_lower(text),
    "upper": lambda text: pc.utf8_upper(text),
    "trim": lambda text: pc.utf8_trim_whitespace(text),
    "length": _length,
    "contains": _contains,
    "starts_with": lambda text, start: pc.starts_with(text, _text(start)),
    "ends_with": lambda text, end: pc.ends_with(text, _text(end)),
    "regexp_like": lambda text, pattern: pc.match_substring_regex(text, _text(pattern)),
    "year": lambda date: pc.year(date),
}
_SYNONYMS = {
    "array_contains": "contains",
    "list_contains": "contains",
    "array_size": "length",
    "regexp_matches": "regexp_like",
}


def _true(value: Value, count: int) -> NDArray[np.bool_]:
    """Tells for each row whether a value is true, which null is not."""
    if isinstance(value, pa.Scalar):
        return np.full(count, bool(_truth(value).as_py()))
    return np.where(columns.valid_in(value), columns.to_numpy(_truth(value), bool), False)


def _truth(value: Value) -> Value:
    if value.type not in (pa.bool_(), pa.null()):
        raise Error(f"it has a value of the type {value.type} where true or false is needed")
    return value.cast(pa.bool_())


def _cast(value: Value, kind: Any, tolerant: bool) -> Value:
    if value.type == pa.string() and columns.is_number(kind):
        value = pc.utf8_trim_whitespace(value)
        if tolerant:
            pattern = _NUMBER if kind == pa.float64() else r"^-?\d{1,18}$"
            value = pc.if_else(pc.match_substring_regex(value, pattern), value, _NULL)
    elif pa.types.is_floating(value.type) and kind == pa.int64():
        value = _FUNCTIONS["round"](value)
    elif value.type == pa.string() and kind == pa.date32():
        value = pc.utf8_slice_codeunits(value, 0, len("2020-01-01"))
    return value.cast(kind, safe=kind == pa.int64())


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
                return _NULL
            case exp.Literal() if not node.is_string:
                return _constant(int(node.this) if node.this.isdigit() else float(node.this))
            case exp.Literal() | exp.Boolean():
                return _constant(node.this)
            case exp.And() | exp.Or():
                join = pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene
                return reduce(join, (_truth(self(part)) for part in node.flatten()))
        value = self._operation(node)
        return pc.invert(_truth(value)) if node.args.get("negate") else value

    def _operation(self, node: Any) -> Value:
        match node:
            case exp.Is() if isinstance(node.expression, exp.Null):
                return pc.is_null(self(node.this))
            case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self(node.this), self(node.expression)
                equal = _truth(self._apply(_OPERATORS["eq"], left, right))
                same = pc.coalesce(equal, pc.and_(pc.is_null(left), pc.is_null(right)))
                return pc.invert(same) if isinstance(node, exp.NullSafeNEQ) else same
            case exp.Between() if not node.args.get("symmetric"):
                value, ends = self(node.this), {"gte": node.args["low"], "lte": node.args["high"]}
                sides = (self._apply(_OPERATORS[name], value, self(end)) for name, end in ends.items())
                return pc.and_kleene(*map(_truth, sides))
            case exp.In() if node.args.get("field"):
                return self._apply(_contains, self(node.args["field"]), self(node.this))
            case exp.In() if node.expressions:
                return self._among(self(node.this), node.expressions)
            case exp.Coalesce():
                known = [value for value in map(self, node.iter_expressions()) if value.type != pa.null()]
                return pc.coalesce(*known) if known else _NULL
            case exp.Case() if not node.this:
                value = self(node.args["default"]) if node.args.get("default") else _NULL
                for branch in reversed(node.args["ifs"]):
                    chosen = pc.coalesce(_truth(self(branch.this)), _constant(False))
                    value = pc.if_else(chosen, self(branch.args["true"]), value)
                return value
            case exp.Cast() if node.to.this.name in _TYPES and not node.args.get("format"):
                return _cast(self(node.this), _TYPES[node.to.this.name], isinstance(node, exp.TryCast))
            case exp.Trim() if node.args.get("position"):
                function = None
            case exp.Func():
                name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
                function = _FUNCTIONS.get(_SYNONYMS.get(name, name))
            case _:
                function = _OPERATORS.get(node.key)
        if function is None:
            raise Error(
                f"{node.sql()[:80]} cannot be used; a condition has operators, and the functions "
                + ", ".join(sorted([*_FUNCTIONS, "cast", "coalesce", "try_cast"]))
            )
        return self._apply(function, *map(self, node.iter_expressions()))

    @staticmethod
    def _apply(function: Callable[..., Value], *values: Value) -> Value:
        return _NULL if any(value.type == pa.null() for value in values) else function(*values)

    def _among(self, value: Value, nodes: list[Any]) -> Value:
        if value.type == pa.string() and all(node.is_string for node in nodes):
            found = pc.is_in(value, columns.array_of([node.this for node in nodes]))
            return pc.if_else(pc.is_valid(value), found, _NULL)
        return reduce(pc.or_kleene, (_truth(self._apply(_OPERATORS["eq"], value, self(n))) for n in nodes))

    def _field(self, wanted: str) -> Value:
        """As in SQL, letter case counts only where it has to."""
        known = dict(
            pair for field in self._records.schema for pair in _paths_in(field, field.name, field.name)
        )
        known |= {name: name for name in self._records.schema.names}
        alike = [wanted] if wanted in known else [name for name in known if name.lower() == wanted.lower()]
        if len(alike) != 1:
            raise Error(
                f"the field {wanted!r} was not kept, and those that were are: {', '.join(known) or 'none'}; "
                f"encode with {option('keep', wanted)}, or if it is a text, put it in single quotes"
            )
        self.used[known[alike[0]]] = None
        return columns.column_of(self._records, alike[0])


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
            _truth(trial(self._node))
        self._schema = pa.schema(map(schema.field, trial.used))

    def verdicts(self, number: int) -> Iterator[NDArray[np.bool_]]:
        """Yields whether each document that ends in a shard meets the condition, some at a time."""
        folder, manifest = self._source.folder, self._source.manifest
        if not self._schema.names:
            with self._explained():
                constant = _true(_Evaluation(None)(self._node), 1 << 16)
            while True:
                yield constant
        for records in fields.read_fields(folder, manifest, number, self._schema, self._schema.names):
            with self._explained():
                verdicts = _true(_Evaluation(records)(self._node), len(records))
            yield verdicts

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
