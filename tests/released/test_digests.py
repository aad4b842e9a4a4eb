"""Stored digests never change. The values here were computed by the release cf3c712."""

import typing

import msgspec
import pytest
from msgspec import Struct, structs

from bytemill import digests, spec
from bytemill.digests import LAYOUTS, key, splitting_digest, tokenizer_digest


def every_step():
    """Has each step of the first release, and no field that a digest covers is at its default."""
    model = spec.Bpe(b"ab", b"bounds", b"merges", False, True, (1,), (2, -1), 300, True, b"##", b"</w>")
    pattern = spec.Pattern("é\\s+", "tokenizers")
    return spec.Spec(
        model,
        normalizers=(
            spec.UnicodeForm("NFKC"),
            spec.Lowercase(),
            spec.Prepend("▁"),
            spec.Replace(pattern, '"'),
            spec.Strip(True, False),
        ),
        splitters=(
            spec.Split(pattern, "removed", True),
            spec.PrefixSpace(),
            spec.Metaspace("▁", "first", True),
        ),
        added_tokens=(spec.AddedToken(70000, "<s>", False, True, True, True, True, True),),
    )


def all_defaults():
    return spec.Spec(
        spec.Bpe(b"", bytes(4), b"", True),
        splitters=(spec.Split(spec.Pattern(" ", "literal")),),
        added_tokens=(spec.AddedToken(0, "<s>"),),
    )


@pytest.mark.parametrize(
    ("make", "in_manifests", "in_tallies"),
    [
        (
            every_step,
            "0b9a15dd0ad3190dfc19ed23b85b15ce943c5fb92c5fc425cb3c605b24ab5931",
            "74118805b6ac02db77bc04f72dd0e1ba",
        ),
        (
            all_defaults,
            "80554da7f4f7142b430db0ae8231dd15501453e9e459482503c1d473920ba869",
            "2e1651bc69aaa0fc2af7286710cddec9",
        ),
    ],
)
def test_digests_are_those_of_the_release(make, in_manifests, in_tallies):
    assert tokenizer_digest(make()) == in_manifests
    assert splitting_digest(make()) == in_tallies


def undecided(kind):
    """The structs and fields that can be reached from a type, and that have no place in a layout."""
    if not (isinstance(kind, type) and issubclass(kind, Struct)):
        return [name for inner in typing.get_args(kind) for name in undecided(inner)]
    if (layout := LAYOUTS.get(kind.__name__)) is None:
        return [kind.__name__]
    found = []
    for field in structs.fields(kind):
        if field.name in (*layout.always.split(), *layout.later):
            found += undecided(field.type)
        elif field.name not in layout.ignored.split():
            found.append(f"{kind.__name__}.{field.name}")
    return found


def test_every_part_of_a_tokenizer_has_a_layout():
    assert not undecided(spec.Spec), "say in LAYOUTS, in bytemill/digests.py, how these are encoded"


def test_a_new_field_or_step_is_noticed():
    step = msgspec.defstruct("Reverse", [], bases=(spec.Part,))
    grown = msgspec.defstruct(
        "Spec",
        [("normalizers", tuple[spec.Strip | step, ...], ()), ("dropout", float, 0)],
        bases=(spec.Spec,),
    )
    assert undecided(grown) == ["Reverse", "Spec.dropout"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_new_field_counts_only_where_it_is_used(monkeypatch, listed):
    before = key(spec.Strip(True, False)), tokenizer_digest(all_defaults())
    if listed:
        for name in ("Spec", "Strip"):
            layout = LAYOUTS[name]
            monkeypatch.setitem(LAYOUTS, name, layout._replace(later={**layout.later, "new": 0}))
    strip = msgspec.defstruct("Strip", [("new", int, 0)], bases=(spec.Strip,))
    assert key(strip(True, False)) == before[0] != key(strip(True, False, new=1))
    grown, old = msgspec.defstruct("Spec", [("new", int, 0)], bases=(spec.Spec,)), all_defaults()
    assert tokenizer_digest(grown(**structs.asdict(old))) == before[1]
    assert tokenizer_digest(grown(**structs.asdict(old), new=1)) != before[1]


def test_the_order_of_a_struct_does_not_matter():
    strip = msgspec.defstruct("Strip", [("right", bool), ("left", bool)], bases=(spec.Part,))
    assert digests.stable_json(strip(left=True, right=False)) == b'{"type":"Strip","left":true,"right":false}'
