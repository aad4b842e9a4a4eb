"""A two-node Ray cluster, for test_ray.py, which starts this only in a namespace with nothing but loopback.

It reads a JSON request from each line of standard input, and answers with a line of standard output.
"""

import json
import os
import socket
import subprocess
import sys

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray's defaults reach outside the machine, so it may see no interface but loopback")

from ray.cluster_utils import Cluster


def run(cluster, arguments, environment, add_card):
    if add_card:
        cluster.add_node(num_cpus=1, num_gpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
    line = [sys.executable, "-m", "bytemill", *arguments, "--ray", cluster.address]
    with open("stderr", "w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": errors, "stderr": errors}
        code = subprocess.run(line, env=os.environ | environment, timeout=240, **streams).returncode
        errors.seek(0)
        return {"code": code, "output": errors.read()}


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
