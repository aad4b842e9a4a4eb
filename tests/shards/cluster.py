"""A two-node Ray cluster, for test_ray.py, which starts this only in a namespace with nothing but loopback.

It reads a JSON request from each line of standard input, and answers with a line of standard output.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray's defaults reach outside the machine, so it may see no interface but loopback")

from ray.cluster_utils import Cluster


def writer_of(folder, nodes):
    """A worker of these nodes that has a file open in the folder."""
    for node in nodes:
        raylet = node.all_processes["raylet"][0].process.pid
        for children in Path(f"/proc/{raylet}/task").glob("*/children"):
            for pid in map(int, children.read_text().split()):
                if has_open(pid, folder):
                    return pid
    return None


def has_open(pid, folder):
    return any(os.readlink(link).startswith(folder) for link in Path(f"/proc/{pid}/fd").iterdir())


def run(cluster, arguments, kill_in, environment):
    line = [sys.executable, "-m", "bytemill", *arguments, "--ray", cluster.address]
    killed = False
    with open("stderr", "w+") as errors:
        command = subprocess.Popen(
            line, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors, env=os.environ | environment
        )
        while kill_in and not killed and command.poll() is None:
            time.sleep(0.005)
            try:
                if any(Path(kill_in).glob("shard-*")) and (pid := writer_of(kill_in, cluster.worker_nodes)):
                    os.kill(pid, signal.SIGKILL)
                    killed = True
            except (FileNotFoundError, ProcessLookupError):
                pass  # it closed a file, or ended, while we looked
        code = command.wait(240)
        errors.seek(0)
        return {"code": code, "output": errors.read(), "killed": killed}


def main():
    answers, sys.stdout = open(os.dup(1), "w"), sys.stderr  # noqa: SIM115
    os.dup2(2, 1)
    cluster = Cluster(enable_token_auth=True)
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
        for request in sys.stdin:
            print(json.dumps(run(cluster, **json.loads(request))), file=answers, flush=True)
    finally:
        cluster.shutdown()


main()
