"""An engine whose encoder runs on a GPU."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import TYPE_CHECKING, cast

import numpy as np

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.errors import Error, UnknownLetterError, option
from bytemill.runtime import native
from bytemill.runtime.engine import CACHE_BYTES, Engine, Texts
from bytemill.runtime.gpu.tables import DeviceTables
from bytemill.runtime.gpu.workspaces import Gpu, Workspace
from bytemill.runtime.options import PLAIN, Options
from bytemill.support.records import replace

if TYPE_CHECKING:
    from bytemill.corpus import Batch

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

    def __init__(self, compiled: tables.Tables, gpu: Gpu, drops: bool = True) -> None:
        on_card = DeviceTables(compiled, gpu.card)
        super().__init__(compiled, drops=drops)
        no_tokens = tables.AddedTokens((), bytes(3 * 256), False)
        only_splits = replace(
            compiled.pipeline, raw_tokens=no_tokens, normalizers=(), normal_tokens=no_tokens, before_cuts=()
        )
        model = self._parts[1]
        leftovers = _kernels.Encoder(
            native.pipeline(only_splits), model, compiled.id_limit, CACHE_BYTES, None
        )

        gpu.make_room_for(1)
        sample = list(filter(self._takes, _SAMPLE)) if compiled.may_drop else _SAMPLE
        expected = self.encode_flat(sample, threads=1)
        self.encoder = cast(
            _kernels.Encoder, _GpuEncoder(gpu, on_card, self.pipeline, leftovers, self.encoder)
        )
        if not all(map(np.array_equal, self.encode_flat(sample, threads=1), expected)):
            raise Error(
                f"cuda:{gpu.card.number} gave other ids than the processor for a sample text. That is a "
                f"fault in the card, its driver or bytemill: report it, and leave out {option('device')}"
            )
        self._without_guard = None
        if compiled.guard.hidden:
            self._without_guard = GpuEngine(replace(compiled, guard=tables.Guard()), gpu, drops)

    def _takes(self, text: str | bytes) -> bool:
        return self.encoder.encode_prompt(text, PLAIN, False, 1) is not None

    def chosen_by(self, options: Options) -> Engine:
        return (options.unguarded and self._without_guard) or self


class _GpuEncoder:
    """Stands in for the kernels' `Encoder`, of which it has `encode`."""

    def __init__(
        self,
        gpu: Gpu,
        on_card: DeviceTables,
        pipeline: _kernels.Pipeline,
        leftovers: _kernels.Encoder,
        processor: _kernels.Encoder,
    ) -> None:
        self._gpu, self._tables, self._pipeline, self._leftovers = gpu, on_card, pipeline, leftovers
        self._processor = processor
        self._results_per_byte = 1.0  # as in the latest round

    def encode(
        self, documents: "Batch | Texts", options: Options, threads: int, output: _kernels.Output
    ) -> None:
        assert not options.limited
        tasks = _kernels.Tasks(self._pipeline, documents, self._gpu.sizes.task, threads)
        threads = max(1, min(threads, len(tasks), self._gpu.workspace_count))
        if len(output) == 0 and threads > 1:
            output.reserve(len(tasks) * self._gpu.sizes.task // 2)
        # Rounds claim their places in the output in turn. A failure is handed on in place of the turn.
        numbers, turns = count(), [Future[None]() for _ in range(len(tasks) + 1)]
        turns[0].set_result(None)

        def do_next(_: int) -> None:
            """The workspace is taken before the task, so a round waits only for rounds that have one."""
            with self._gpu.workspace() as workspace:
                task = next(numbers)
                try:
                    round = self._run(workspace, tasks, task, options)
                    turns[task].result()
                    round.claim(output)
                except BaseException as error:
                    turns[task + 1].set_exception(error)
                    raise
                turns[task + 1].set_result(None)
                round.copy(output)

        try:
            with ThreadPoolExecutor(threads, "bytemill-gpu") as pool:
                alone = threads == 1 and threading.current_thread() is not threading.main_thread()
                list((map if alone else pool.map)(do_next, range(len(tasks))))
        except UnknownLetterError:  # Only the processor's error says where the letter stands.
            self._processor.encode(documents, options, threads, _kernels.Output(0))
            raise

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
