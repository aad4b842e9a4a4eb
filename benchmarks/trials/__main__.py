"""Run the trial that the argument describes, and print its result as one line of JSON."""

import json
import os
import sys
from dataclasses import asdict
from importlib import import_module

from benchmarks.trials.common import Clock

request = json.loads(sys.argv[1])
if threads := request["threads"]:  # Every library starts a thread for each core that it may run on.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
module, name = request["trial"].split(".")
trial = getattr(import_module(f"benchmarks.trials.{module}"), name)
measurements = trial(Clock(request["round"]), request["library"], **request["settings"])
rows = {measurement.row: asdict(measurement) for measurement in measurements}
kernels = sys.modules.get("bytemill._kernels")
print(json.dumps({"rows": rows, "instruction_set": kernels and kernels.instruction_set()}), flush=True)
