"""The plug-ins for vLLM and SGLang, which pyproject.toml registers as entry points.

Both servers call every installed plug-in, in every process, unasked. So without BYTEMILL_ACCELERATE=1 these
do nothing, and this module imports nothing heavy.
"""

import atexit
import logging
import os
from typing import Any

from bytemill.compat.transformers import on_each_load, try_to_accelerate
from bytemill.errors import Error

_ON, _OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def vllm() -> None:
    if _is_wanted():
        _accelerate(logging.getLogger("vllm.bytemill"))  # vLLM shows only the loggers under its own.


def sglang() -> None:
    if _is_wanted():
        import multiprocessing

        _accelerate(logging.getLogger("sglang.bytemill"))
        if multiprocessing.parent_process() is None:
            from sglang.srt.plugins.hook_registry import HookRegistry, HookType

            target = "sglang.srt.managers.multi_tokenizer_mixin.write_to_shared_memory"
            HookRegistry.register(target, _wrap_worker_settings, HookType.BEFORE)


def _wrap_worker_settings(settings: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
    return (_WorkerSettings(settings), *arguments), options


class _WorkerSettings:
    """Unpickles as the settings that it holds, and starts the plug-in in the process that does so.

    The workers of SGLang's --tokenizer-worker-num load no plug-ins. But before each loads its tokenizer, it
    unpickles the settings that the main process wrote to shared memory.
    """

    def __init__(self, settings: Any) -> None:
        self._settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_in_worker, (self._settings,)


def _start_in_worker(settings: Any) -> Any:
    _accelerate(logging.getLogger("sglang.bytemill"))
    return settings


def _is_wanted() -> bool:
    value = os.environ.get("BYTEMILL_ACCELERATE", "")
    if value.lower() not in (*_ON, *_OFF):
        raise Error(f"BYTEMILL_ACCELERATE takes 1 or 0, not {value!r}")
    return value.lower() in _ON


def _accelerate(log: logging.Logger) -> None:
    from bytemill.compat.backend.tracker import prefix_cache_bytes

    cache_bytes = prefix_cache_bytes()
    cache = f"a prefix cache of {cache_bytes / 2**20:g} MiB" if cache_bytes else "no prefix cache"
    # A server may load one model's tokenizer several times. They get one line, and one set of counts.
    logged: set[tuple[str, str | None]] = set()
    counts_by_name: dict[str, dict[str, int]] = {}

    def handle(tokenizer: Any) -> None:
        name = getattr(tokenizer, "name_or_path", None) or type(tokenizer).__name__
        refusal = try_to_accelerate(tokenizer)
        if refusal is None:
            tracker = tokenizer._tokenizer._bytemill
            tracker.counts = counts_by_name.setdefault(name, tracker.counts)
        if (name, refusal) not in logged:
            logged.add((name, refusal))
            if refusal is None:
                log.info("bytemill is on for %s, with %s", name, cache)
            else:
                log.warning("bytemill leaves %s as it is: %s", name, refusal)

    def log_counts() -> None:
        for name, counts in counts_by_name.items():
            log.info("bytemill's calls for %s: %s", name, " ".join(f"{k}={n}" for k, n in counts.items()))

    on_each_load(handle)
    atexit.register(log_counts)
