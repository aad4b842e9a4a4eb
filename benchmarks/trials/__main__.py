"""Run the trial that the argument describes, and print its measurements as one line of JSON."""

import json
import os
import sys
from dataclasses import asdict
from importlib import import_module

from benchmarks.trials.common import Clock

request = json.loads(sys.argv[1])
if request["one_thread"]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
module, name = request["trial"].split(".")
trial = getattr(import_module(f"benchmarks.trials.{module}"), name)
measurements = trial(Clock(), request["library"], **request["settings"])
print(json.dumps([asdict(measurement) for measurement in measurements]))
