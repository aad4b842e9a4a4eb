"""The commands on a real Ray cluster of two nodes."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from bytemill.support.cache import cache_folder
from tests.corpus.helpers import json_lines, zstd
from tests.runtime.gpu.support import PLAYED
from tests.shards.helpers import PLAIN_CHAT, contents, unshared, write_records

NO_CLOUD = "provider:\n  type: local\n"
# Every Python of the cluster runs this as it starts. While the file `kill` is there, the first worker to get
# as far as a unit's third shard takes it away and dies, with that shard half published.
SITECUSTOMIZE = """
import contextlib, os, signal, sys
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("-00002.bin"):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(os.path.dirname(__file__), "kill"))
            os.kill(os.getpid(), signal.SIGKILL)
if any(argument.endswith("default_worker.py") for argument in sys.orig_argv):
    sys.addaudithook(watch)
"""


@pytest.fixture
def on_ray():
    """Runs `bytemill ARGUMENTS... --ray ADDRESS`. With `kill`, a worker dies while it writes shards."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    line = unshared(["--net"], 'ip link set lo up && [ "$(ip -o link | wc -l)" = 1 ]')
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Each of these stops one of the ways in which Ray 2.61 reaches outside the machine.
        Path(home, "ray_bootstrap_config.yaml").write_text(NO_CLOUD)
        (site := Path(home, "site")).mkdir()
        (site / "sitecustomize.py").write_text(SITECUSTOMIZE)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(site), str(PLAYED), os.environ.get("PYTHONPATH")])
            ),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        }
        line += [sys.executable, Path(__file__).with_name("cluster.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(line, env=environment, cwd=home, text=True, **pipes) as cluster:

            def run(*arguments, kill=False, add_card=False, **variables):
                if kill:
                    (site / "kill").touch()
                request = {
                    "arguments": list(map(str, arguments)),
                    "environment": variables,
                    "add_card": add_card,
                }
                print(json.dumps(request), file=cluster.stdin, flush=True)
                return json.loads(cluster.stdout.readline()) | {
                    "killed": kill and not (site / "kill").exists()
                }

            yield run


# One test, since every process that ran a part of it would start its own cluster.
def test_ray_gives_the_bytes_of_a_local_run(on_ray, command, vocabularies, sample_documents, tmp_path):
    (tmp_path / "in").mkdir()
    data = json_lines(sample_documents)
    (tmp_path / "in/a.jsonl").write_bytes(data * 4)
    (tmp_path / "in/b.jsonl.zst").write_bytes(zstd.compress(data + b"{broken\n"))
    corpus = [tmp_path / "in", "--unit-size", "800kB"]
    encode = ["encode", *corpus, "-t", vocabularies / "gpt2.json", "--format=megatron", "--shard-size=20k"]
    encode += ["--keep", "text"]

    command(*encode, "--on-error", "skip", "-o", tmp_path / "local")
    result = on_ray(*encode, "--on-error", "skip", "-o", tmp_path / "ray", kill=True)
    assert result["code"] == 0 and result["killed"], result
    assert "skipped 1 bad record" in result["output"]
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")

    mix = ["mix", tmp_path / "local", "--holdout", "5%", "--format=bin", "--shards=4", "--dedup"]
    (items := tmp_path / "items.jsonl").write_bytes(json_lines(sample_documents[:3]))
    mix += ["--where", "length(text) > 300", "--decontaminate", items, "--holdout-by", "text"]
    pack = ["pack", tmp_path / "local", "--length=512", "--parquet"]
    for arguments in (mix, pack):
        command(*arguments, "-o", local := tmp_path / f"local-{arguments[0]}")
        result = on_ray(*arguments, "-o", tmp_path / arguments[0], kill=arguments is mix)
        assert result["code"] == 0 and result["killed"] == (arguments is mix), result
        assert contents(tmp_path / arguments[0]) == contents(local)

    tally = ["tally", tmp_path / "in", "--on-error", "skip"]
    command(*tally, "-o", tmp_path / "local.arrow")
    result = on_ray(*tally, "--unit-size", "800kB", "-o", tmp_path / "ray.arrow")
    assert result["code"] == 0, result
    assert (tmp_path / "ray.arrow").read_bytes() == (tmp_path / "local.arrow").read_bytes()

    (tmp_path / "home").mkdir()  # without the cluster's token
    (tmp_path / "home/ray_bootstrap_config.yaml").write_text(NO_CLOUD)
    result = on_ray(*encode, "-o", tmp_path / "stranger", HOME=str(tmp_path / "home"))
    assert result["code"] == 1 and "Traceback" not in result["output"], result
    assert "cannot connect" in result["output"] and "ray get-auth-token" in result["output"]

    records = [{"prompt": text[:200], "completion": text[200:400]} for text in sample_documents]
    (tmp_path / "template").write_text("{{ strftime_now('%Y') }}" + PLAIN_CHAT)
    chats = ["encode", write_records(tmp_path / "chats.jsonl", records), "-t", vocabularies / "gpt2.json"]
    chats += ["--chat", "--chat-template", tmp_path / "template", "--unit-size", "50kB"]
    command(*chats, "-o", tmp_path / "local-chats")
    result = on_ray(*chats, "-o", tmp_path / "ray-chats")
    assert result["code"] == 0, result
    assert contents(tmp_path / "ray-chats") == contents(tmp_path / "local-chats")

    result = on_ray(*encode, "-o", tmp_path / "strict")
    assert result["code"] == 1 and "Traceback" not in result["output"], result
    assert f"error: {tmp_path}/in/b.jsonl.zst, line {len(sample_documents) + 1}: " in result["output"]

    # The workers find the stand-in for CuPy, which compiles the kernels into the cache.
    small = [
        "encode",
        write_records(tmp_path / "small.jsonl", [{"text": text} for text in sample_documents[:20]]),
    ]
    small += ["-t", vocabularies / "gpt2.json", "--unit-size", "50kB"]
    result = on_ray(*small, "--device", "cuda", "-o", tmp_path / "ray-gpu")
    assert result["code"] == 1 and "no node of the Ray cluster has one" in result["output"], result
    command(*small, "-o", tmp_path / "local-small")
    result = on_ray(*small, "--device", "cuda", "-o", tmp_path / "ray-gpu", add_card=True)
    assert result["code"] == 0 and list((cache_folder() / "played").glob("*.so")), result
    assert contents(tmp_path / "ray-gpu") == contents(tmp_path / "local-small")
