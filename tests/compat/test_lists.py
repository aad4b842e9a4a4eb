import pytest

import bytemill
from bytemill.compat.lists import encode_lists


@pytest.fixture(scope="module")
def roberta(vocabularies):
    return bytemill.load(vocabularies / "roberta.json")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_batch_of_many_groups_keeps_its_order(roberta, sample_text, threads):
    texts = [sample_text[start : start + start % 9001] for start in range(0, 70_000, 100)]
    assert sum(map(len, texts)) > 2 << 20
    options = {"add_special_tokens": True, "limit": 1500}
    expected = [roberta.encode_list(text, **options) for text in texts]
    assert encode_lists(roberta, texts, threads, **options) == expected


def test_a_fault_in_a_late_group_is_raised(roberta):
    with pytest.raises(bytemill.InvalidTextError):
        encode_lists(roberta, ["word " * 1000] * 600 + ["\ud800"], 2)
