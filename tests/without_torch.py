"""A pytest plugin that lets Megatron's and datatrove's readers run without torch, which takes gigabytes.

Both parse their files with struct and NumPy, and that code runs as published. They need torch only for
a base class and a few array operations, for which NumPy stands in. The stand-in would mislead any other
library, so load this only for those tests: scripts/check readers.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec

import numpy as np


def provide(name, **contents):
    sys.modules[name] = module = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(contents)
    return module


provide(
    "torch",
    utils=provide("torch.utils", data=provide("torch.utils.data", Dataset=object)),
    Tensor=np.ndarray,
    int=np.int32,
    long=np.int64,
    tensor=np.array,
    as_tensor=np.asarray,
    ones=np.ones,
    cat=np.concatenate,
    cumsum=lambda array, dim: np.cumsum(array, axis=dim),
)
# megatron/core/__init__.py and utils.py import the whole trainer. The reader takes only a logger from them.
provide("megatron.core", __path__=find_spec("megatron.core").submodule_search_locations)
provide("megatron.core.utils", log_single_rank=lambda logger, *arguments: logger.log(*arguments))
