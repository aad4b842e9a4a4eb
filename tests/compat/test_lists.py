import subprocess
import sys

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


def test_a_thread_that_outlives_the_main_one():
    """By then, Python's pools of threads take no more work."""
    script = """
import threading, bytemill
from bytemill.compat import lists

def work():
    threading.main_thread().join()
    print(lists.encode_lists(tokenizer, ["ab"] * 50, 2) == [[256]] * 50)

lists._GROUP, tokenizer = 10, bytemill.train(["ab"] * 9, 257)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"
