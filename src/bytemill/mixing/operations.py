"""SQL's operators, functions and casts, on Arrow's arrays and scalars.

Each is a function of its arguments alone. One that has no answer, such as a division by zero, gives null.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.support import columns

Value = Any  # an array, or a scalar

NULL = pa.nulls(1)[0]
DATE_PARTS = ("year", "month", "day")
_MOST_PARTS = 100
_TIME = pa.timestamp("us")  # Without a zone it is UTC.
_DAY = r"^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
# The texts that `try_cast` takes for each type.
_SPELLINGS = {
    pa.int64(): r"^-?\d{1,18}$",
    pa.float64(): r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$",
    pa.bool_(): r"(?i)^(true|false|0|1)$",
    pa.date32(): _DAY,
    _TIME: rf"{_DAY}([T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?{_ZONE}?)?$",
}
TYPES = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INT", "BIGINT"], pa.int64()),
    **dict.fromkeys(["FLOAT", "DOUBLE"], pa.float64()),
    **dict.fromkeys(["TEXT", "VARCHAR"], pa.string()),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMP": _TIME,
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}


def constant(value: object) -> Value:
    return columns.array_of([value])[0]


def _text(value: Value) -> str:
    if not (isinstance(value, pa.StringScalar) and value.is_valid):
        raise Error("a pattern is a text in single quotes, such as '%.edu'")
    return str(value.as_py())


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    """Gives a value the type of what it meets, so that '2020-01-01' is a date, and 0.1 a float32."""

    def fitted(value: Value, kind: Any) -> Value:
        if value.type == pa.bool_() and columns.is_number(kind):
            return value.cast(pa.int64())
        if value.type == pa.string() and pa.types.is_date(kind):
            return cast(value, pa.date32())
        if pa.types.is_timestamp(kind) and (value.type == pa.string() or pa.types.is_date(value.type)):
            value = cast(value, _TIME)
        if pa.types.is_timestamp(kind) and value.type == _TIME and kind.tz:
            return value.cast(TYPES["TIMESTAMPTZ"])
        if not isinstance(value, pa.Scalar):
            return value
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


def contains(whole: Value, part: Value) -> Value:
    if not pa.types.is_list(whole.type):
        return pc.match_substring(whole, _text(part))
    if not isinstance(part, pa.Scalar):
        raise Error("only a constant can be looked for in a list")
    found = np.append(0, is_true(pc.equal(*_alike(whole.values, part)), len(whole.values)).cumsum())
    return columns.from_numpy(np.diff(found[columns.bounds_of(whole)]) > 0, columns.valid_in(whole))


def _as_double(value: Value) -> Value:
    return value.cast(pa.float64(), safe=False) if columns.is_number(value.type) else value


def _whole(value: Value) -> int:
    if not (isinstance(value, pa.Int64Scalar) and value.is_valid and value.as_py() >= 0):
        raise Error("a place or a length in a text is a whole number, such as 5")
    return int(value.as_py())


def _quotient(left: Value, right: Value) -> Value:
    return pc.divide(_as_double(left), _as_double(_unless_zero(right)))


def _remainder(left: Value, right: Value) -> Value:
    times = pc.divide(left, _unless_zero(right))
    if not pa.types.is_integer(times.type):
        times = pc.trunc(times)
    return pc.subtract(left, pc.multiply(times, right))


def _unless_zero(value: Value) -> Value:
    return null_where(pc.equal(value, constant(0)), value)


def null_where(condition: Value, value: Value) -> Value:
    return pc.if_else(pc.coalesce(truth(condition), constant(False)), NULL, value)


def _positive(number: Value) -> Value:
    return null_where(pc.less_equal(number, constant(0)), _as_double(number))


def _log(base: Value, number: Value) -> Value:
    """sqlglot reads log10(x) as log(10, x). By way of base 10, that of 1000 is exactly 3."""
    return _quotient(pc.log10(_positive(number)), pc.log10(_positive(base)))


def _substring(text: Value, start: Value, length: Value = None) -> Value:
    first = _whole(start) - 1
    stop = None if length is None else max(0, first + _whole(length))
    return pc.utf8_slice_codeunits(text, max(0, first), stop)


def _right(text: Value, length: Value) -> Value:
    return pc.utf8_reverse(_substring(pc.utf8_reverse(text), constant(1), length))


def _split_part(text: Value, separator: Value, place: Value) -> Value:
    """With as many more separators, every text has that part. It is empty if the text had none."""
    if not 0 < _whole(place) <= _MOST_PARTS:
        raise Error(f"split_part counts from 1, up to {_MOST_PARTS}")
    padded = _joined(text, constant(_text(separator) * _whole(place)))
    return pc.list_element(pc.split_pattern(padded, _text(separator)), constant(_whole(place) - 1))


def _replaced(text: Value, old: Value, new: Value) -> Value:
    return pc.replace_substring(text, _text(old), _text(new)) if _text(old) else text


def _joined(left: Value, right: Value) -> Value:
    return pc.binary_join_element_wise(left.cast(pa.string()), right.cast(pa.string()), constant(""))


def _part_of_date(name: str) -> Callable[[Value], Value]:
    return lambda date: getattr(pc, name)(cast(date, pa.date32()) if date.type == pa.string() else date)


def _like(text: Value, pattern: Value, escape: Value = None, *, ignore_case: bool = False) -> Value:
    """Matches SQL's pattern. After `escape`, which is a backslash unless given, % and _ are themselves."""
    if len(mark := "\\" if escape is None else _text(escape)) != 1:
        raise Error("escape takes one character")
    parts = re.findall("(?s){0}([%_]|{0})|(.)".format(re.escape(mark)), _text(pattern))
    if not any(escaped or plain == "\\" for escaped, plain in parts):  # Arrow is quicker at these.
        return pc.match_like(text, _text(pattern), ignore_case=ignore_case)
    regex = "".join(
        {"%": ".*", "_": "."}.get(plain) or re.escape(escaped or plain) for escaped, plain in parts
    )
    return pc.match_substring_regex(text, f"(?s)^{regex}$", ignore_case=ignore_case)


# Each gives null for a null. Operators go by sqlglot's names for them.
OPERATORS: dict[str, Callable[..., Value]] = {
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
    "div": _quotient,
    "mod": _remainder,
    "dpipe": _joined,
    "like": _like,
    "ilike": partial(_like, ignore_case=True),
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "abs": lambda number: pc.abs_checked(number),
    "ceil": lambda number: pc.ceil(number),
    "floor": lambda number: pc.floor(number),
    "round": lambda number, digits=None: pc.round(
        number, digits.as_py() if digits else 0, "half_towards_infinity"
    ),
    "ln": lambda number: pc.ln(_positive(number)),
    "log": _log,
    "sqrt": lambda number: pc.sqrt(null_where(pc.less(number, constant(0)), _as_double(number))),
    "power": lambda number, exponent: pc.power(_as_double(number), _as_double(exponent)),
    "lower": lambda text: pc.utf8_lower(text),
    "upper": lambda text: pc.utf8_upper(text),
    "trim": lambda text: pc.utf8_trim_whitespace(text),
    "length": _length,
    "contains": contains,
    "starts_with": lambda text, start: pc.starts_with(text, _text(start)),
    "ends_with": lambda text, end: pc.ends_with(text, _text(end)),
    "regexp_like": lambda text, pattern: pc.match_substring_regex(text, _text(pattern)),
    "substring": _substring,
    "left": lambda text, length: _substring(text, constant(1), length),
    "right": _right,
    "replace": _replaced,
    "split_part": _split_part,
    **{name: _part_of_date(name) for name in DATE_PARTS},
}
# These pass over nulls.
CHOICES: dict[str, Callable[..., Value]] = {
    "coalesce": pc.coalesce,
    "greatest": pc.max_element_wise,
    "least": pc.min_element_wise,
}
SYNONYMS = {
    "array_contains": "contains",
    "list_contains": "contains",
    "array_size": "length",
    "regexp_matches": "regexp_like",
}


def is_true(value: Value, count: int) -> NDArray[np.bool_]:
    """Tells for each row whether a value is true, which null is not."""
    if isinstance(value, pa.Scalar):
        return np.full(count, bool(truth(value).as_py()))
    return np.where(columns.valid_in(value), columns.to_numpy(truth(value), bool), False)


def truth(value: Value) -> Value:
    if value.type not in (pa.bool_(), pa.null()):
        raise Error(f"it has a value of the type {value.type} where true or false is needed")
    return value.cast(pa.bool_())


def cast(value: Value, kind: Any, tolerant: bool = False) -> Value:
    """Converts a value. If `tolerant`, a text that does not spell one of that type gives null."""
    if value.type == pa.string() and kind != pa.string():
        value = pc.utf8_trim_whitespace(value)
        if tolerant:
            spelling = _SPELLINGS[_TIME if pa.types.is_timestamp(kind) else kind]
            value = null_where(pc.invert(pc.match_substring_regex(value, spelling)), value)
        if kind == pa.date32():
            value = pc.utf8_slice_codeunits(value, 0, len("2020-01-01"))
        elif pa.types.is_timestamp(kind):  # Arrow reads either times with a zone or times without.
            has_zone = pc.match_substring_regex(value, f"[T ].*{_ZONE}$")
            zoned = null_where(pc.invert(has_zone), value).cast(TYPES["TIMESTAMPTZ"])
            value = pc.coalesce(zoned.cast(_TIME), null_where(has_zone, value).cast(_TIME))
    elif pa.types.is_floating(value.type) and kind == pa.int64():
        value = FUNCTIONS["round"](value)
    return value.cast(kind, safe=kind == pa.int64())
