"""An engine whose encoder runs on a GPU."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.errors import Error, option
from bytemill.runtime import native
from bytemill.runtime.engine import CACHE_BYTES, Engine, Texts
from bytemill.runtime.gpu.tables import DeviceTables
from bytemill.runtime.gpu.workspaces import Gpu, Workspace
from bytemill.runtime.options import Options
from bytemill.support.records import Record

if TYPE_CHECKING:
    from bytemill.corpus import Batch

_Record = TypeVar("_Record", bound=Record)
# It fills many tiles, and has new and repeated segments of every size, in characters of every width.
_SAMPLE_LINES = (
    "It's the quick brown fox, they'll say: 3.14159, 1234567 and $5,000.\r\n",
    "    def internationalizeAll(self, *arguments) -> None:\n\t\treturn {'a': [1, 2]}  # ?!\n\n",
    "Größe, déjà vu, việc; съешь же ещё этих булок; γειά σου; مرحبا بالعالم; नमस्ते दुनिया; สวัสดีชาวโลก\n",
    "天地玄黄，宇宙洪荒。日本語のテキストと한국어 문장 😀👩‍👩‍👧 e\u0301\u00a0\0",
)
_SAMPLE: Texts = [
    "",
    "".join(f"{line}{number**3:x} " for number in range(200) for line in _SAMPLE_LINES),
    *(line[start:] for line in _SAMPLE_LINES for start in range(len(line))),
    *(unit * count + "." for unit in ("a", " ", "-", "12", "文字") for count in (7, 8, 33, 64, 65, 5000)),
]


class GpuEngine(Engine):
    """It serves `encode_texts` and `encode_flat`, without a limit, from any number of threads."""

    def __init__(self, compiled: tables.Tables, gpu: Gpu) -> None:
        on_card = DeviceTables(compiled, gpu.card)
        super().__init__(compiled)
        no_tokens = tables.AddedTokens((), bytes(3 * 256), False)
        only_splits = _replace(
            compiled.pipeline, raw_tokens=no_tokens, normalizers=(), normal_tokens=no_tokens, before_cuts=()
        )
        model = self._parts[1]
        leftovers = _kernels.Encoder(
            native.pipeline(only_splits), model, compiled.id_limit, CACHE_BYTES, None
        )

        gpu.make_room_for(1)
        expected = self.encode_flat(_SAMPLE, threads=1)
        self.encoder = cast(_kernels.Encoder, _GpuEncoder(gpu, on_card, self.pipeline, leftovers))
        if not all(map(np.array_equal, self.encode_flat(_SAMPLE, threads=1), expected)):
            raise Error(
                f"cuda:{gpu.card.number} gave other ids than the processor for a sample text. That is a "
                f"fault in the card, its driver or bytemill: report it, and leave out {option('device')}"
            )
        self._without_guard = None
        if compiled.guard.hidden:
            self._without_guard = GpuEngine(_replace(compiled, guard=tables.Guard()), gpu)

    def chosen_by(self, options: Options) -> Engine:
        return (options.unguarded and self._without_guard) or self


class _GpuEncoder:
    """Stands in for the kernels' `Encoder`, of which it has `encode`."""

    def __init__(
        self, gpu: Gpu, on_card: DeviceTables, pipeline: _kernels.Pipeline, leftovers: _kernels.Encoder
    ) -> None:
        self._gpu, self._tables, self._pipeline, self._leftovers = gpu, on_card, pipeline, leftovers
        self._results_per_byte = 1.0  # as in the latest round

    def encode(
        self, documents: "Batch | Texts", options: Options, threads: int, output: _kernels.Output
    ) -> None:
        assert not options.limited
        tasks = _kernels.Tasks(self._pipeline, documents, self._gpu.sizes.task, threads)
        threads = min(threads, len(tasks), self._gpu.workspace_count)
        if threads > 1:
            self._side_by_side(tasks, options, threads, output)
            return
        for task in range(len(tasks)):
            with self._gpu.workspace() as workspace:
                round = self._run(workspace, tasks, task, options)
                round.claim(output)
                round.copy(output)

    def _run(
        self, workspace: Workspace, tasks: _kernels.Tasks, task: int, options: Options
    ) -> _kernels.Round:
        """Takes a task to the card and back. Its ids stay in the workspace until they are copied."""
        round = _kernels.Round(self._pipeline, self._leftovers, self._tables.id_width)
        size = round.stage(tasks, task, options, workspace.text, self._gpu.sizes.most_passages)
        expected = int(1.2 * self._results_per_byte * size)
        results = workspace.run(self._tables.argument, size, expected, round.size_of)
        if size:
            self._results_per_byte = len(results) / size
        round.take(results)
        return round

    def _side_by_side(
        self, tasks: _kernels.Tasks, options: Options, threads: int, output: _kernels.Output
    ) -> None:
        """Runs several rounds at once. They claim their places in the output in turn."""
        if len(output) == 0:
            output.reserve(len(tasks) * self._gpu.sizes.task // 2)
        waiting, order = deque(range(len(tasks))), threading.Condition()
        turn, stopped = 0, False

        def stop() -> None:
            nonlocal stopped
            with order:
                stopped = True
                order.notify_all()

        def do_next(workspace: Workspace) -> bool:
            """The workspace is taken before the task, so a round waits only for rounds that have one."""
            nonlocal turn
            with order:
                if stopped or not waiting:
                    return False
                task = waiting.popleft()
            round = self._run(workspace, tasks, task, options)
            with order:
                order.wait_for(lambda: turn == task or stopped)
                if stopped:
                    return False
                round.claim(output)
                turn += 1
                order.notify_all()
            round.copy(output)
            return True

        def work() -> None:
            try:
                while True:
                    with self._gpu.workspace() as workspace:
                        if not do_next(workspace):
                            return
            except BaseException:
                stop()
                raise

        with ThreadPoolExecutor(threads, "bytemill-gpu") as pool:
            try:
                for future in [pool.submit(work) for _ in range(threads)]:
                    future.result()
            finally:
                stop()


def _replace(record: _Record, **changes: Any) -> _Record:
    return type(record)(**(vars(record) | changes))
