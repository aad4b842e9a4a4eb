import numpy as np

from benchmarks.trials.rows import examples_digest

END = 9


def digest(ids, mask):
    return examples_digest([(np.array(ids), np.array(mask, bool))], END)


def test_a_long_chat_is_compared_up_to_its_last_whole_answer():
    ours = digest([1, 2, END], [0, 1, 1])
    assert ours == digest([1, 2, END, 3, 4, END, 5], [0, 1, 1, 1, 0, 0, 1])
    assert ours not in (digest([1, 3, END], [0, 1, 1]), digest([1, 2, END], [0, 0, 1]))
