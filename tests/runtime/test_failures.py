"""Exiting, running out of memory and collecting garbage while the kernels are in use."""

import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import tokenizers

import bytemill
from bytemill.runtime import native
from bytemill.support.cores import cpu_quota
from bytemill.support.records import Record

EXITING = """
import sys, threading, time
import bytemill
from bytemill.spec import Pattern
from bytemill.vocabulary import from_merges

tokenizer = bytemill.load(sys.argv[1])
backtracking = bytemill.Tokenizer(from_merges([(97, 98)], Pattern(r"(?<=ab)c|\\w\\w?|.", "tiktoken"), []))
prompt, ids = "a prompt of many words " * 500, tokenizer.encode("many words " * 200_000)
calls = [
    lambda: tokenizer.encode_list(prompt),
    lambda: tokenizer.encode(prompt * 300, threads=2),
    lambda: tokenizer.encode_with_offsets(prompt),
    lambda: tokenizer.decode(ids),
    lambda: backtracking.encode_batch([prompt] * 20, threads=2),
]

def repeat(call, begun):
    while True:
        call()
        begun.set()

for call in calls:
    threading.Thread(target=repeat, args=(call, begun := threading.Event()), daemon=True).start()
    begun.wait()

class Slow:
    def __del__(self, sleep=time.sleep, encode=tokenizer.encode, text=prompt * 30):
        sleep(0.2)
        print(len(encode(text, threads=2)) > 0)

slow = Slow()
"""


def test_a_process_exits_while_daemon_threads_work(vocabularies):
    line = [sys.executable, "-c", EXITING, vocabularies / "gpt2.json"]
    result = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


STARVED = """
import os, re, resource, sys
import numpy as np
import bytemill

tokenizer = bytemill.load(sys.argv[1])
letters = np.random.default_rng(0).integers(97, 123, 600_000, np.uint8)
letters[::9] = 32
text = letters.tobytes()
expected = len(bytemill.load(sys.argv[1]).encode(text, threads=1))
for spare in range(0, 260 << 20, 11_000_000):
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        continue
    used = int(re.findall(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[0]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
    try:
        os._exit(0 if len(tokenizer.encode(text, threads=8)) == expected else 1)
    except MemoryError:
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        os._exit(7 if len(tokenizer.encode(text, threads=8)) == expected else 1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_running_out_of_memory_is_an_error_that_the_tokenizer_survives(vocabularies):
    line = [sys.executable, "-u", "-W", "ignore", "-c", STARVED, vocabularies / "gpt2.json"]
    assert {"7"} <= set(subprocess.check_output(line, text=True, timeout=200).split()) <= {"0", "7"}


def test_a_cycle_through_a_returned_list_is_collected(vocabularies):
    class Holder:
        pass

    tokenizer = bytemill.load(vocabularies / "gpt2.json")
    backend = bytemill.accelerate(tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json")))
    makers = [
        lambda: tokenizer.encode_list("a few words"),
        lambda: tokenizer.encode_list("many words " * 20_000),
        lambda: tokenizer.encode_batch(["a", "b"]).to_lists()[1],
        lambda: backend.encode("a few words").ids,
        lambda: backend.encode("a few words").attention_mask,
        lambda: backend.encode("a few words").type_ids,
    ]
    for make in makers:
        holder = Holder()
        holder.ids = make()
        holder.ids.append(holder)
        alive = weakref.ref(holder)
        del holder
        gc.collect()
        assert alive() is None


def test_a_conversation_refuses_an_endless_run_and_loses_nothing(vocabularies):
    tokenizer = bytemill.load(vocabularies / "gpt2.json")
    conversation, appended = tokenizer.conversation(), 0
    with pytest.raises(bytemill.Error, match="nothing was appended"):
        while appended < 5000:
            conversation.append("x" * 10)
            appended += 1
    assert 900 < appended < 1100
    rest = "x" * 10 * (5000 - appended) + " and then some ordinary words, which end the run"
    conversation.append(rest)
    conversation.append(".")
    assert conversation.ids.tolist() == tokenizer.encode_list("x" * 10 * appended + rest + ".")


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pods/one", {"pods/cpu.max": "300000 100000", "pods/one/cpu.max": "800000 100000"}, 3),
        ("0::/", {}, None),
        (
            "3:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_cpu_quota(tmp_path, groups, files, cores):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": f"4:memory:/\n{groups}\n", **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == cores


def test_a_step_that_the_kernels_lack_is_an_error():
    class Reverse(Record):
        left: bool = True
        right: bool = True

    with pytest.raises(TypeError, match="no Reverse"):
        native._step(Reverse())


def test_the_ints_in_lists_are_ordinary_to_python():
    ids = np.array([*range(1300), 50_256, 2**19 - 1, 2**19, 2**32 - 1], np.uint32)
    tokens = bytemill.Tokens(ids, np.array([0, len(ids)]))
    for _ in range(3):  # Freeing a list must leave the objects whole.
        [listed] = tokens.to_lists()
        assert listed == ids.tolist() == pickle.loads(pickle.dumps(listed))
        assert {type(id) for id in listed} == {int} and set(listed) == set(ids.tolist())
        assert all(id is own for id, own in zip(listed, range(257), strict=False))
        assert [id + 1 for id in listed] == [id + 1 for id in ids.tolist()]
