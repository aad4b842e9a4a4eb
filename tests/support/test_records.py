import pytest

from bytemill.support.records import Record


class Span(Record):
    start: int
    end: int
    name: str = ""


def test_fields_by_place_by_name_and_by_default():
    assert vars(Span(1, end=2, name="a")) == {"start": 1, "end": 2, "name": "a"}
    assert Span(1, 2).name == ""


@pytest.mark.parametrize(
    ("values", "named"), [((1,), {}), ((1, 2, "a", 4), {}), ((1, 2), {"nmae": "a"}), ((1, 2), {"end": 3})]
)
def test_too_few_too_many_unknown_and_repeated_fields_are_refused(values, named):
    with pytest.raises(TypeError, match="Span has the fields"):
        Span(*values, **named)
