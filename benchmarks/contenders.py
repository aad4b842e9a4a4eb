"""Which peers are worth their time. Only the fastest at a row decides its ratio, so the rest run little."""

from collections import Counter
from collections.abc import Iterable
from statistics import median

from benchmarks import inputs
from benchmarks.parts import Entrant, Job
from benchmarks.results import Record, Run
from benchmarks.tables import KINDS

# A peer that takes this many times as long as the fastest peer is stopped, and runs in no later round.
SLOW = 1.5
GRACE = 0.1  # seconds more before it is stopped, so that a hiccup does not end a short run


def contenders(
    job: Job, record: Record, others: Iterable[tuple[Job, Record]], patient: bool
) -> list[Entrant]:
    """Who takes part in a job's next round. `others` are the rest of the run's jobs."""
    entrants = [
        entrant
        for entrant in job.table.entrants
        if not entrant.is_peer or (_takes_model(entrant, job) and not _refused(entrant, record))
    ]
    if patient:
        return entrants
    if record.rounds:
        leaders = _leaders(job, record)
        return [entrant for entrant in entrants if not entrant.is_peer or entrant.name in leaders]

    done = [(other, past) for other, past in others if past.rounds and _same_task(job, other)]
    same_corpus = [(other, past) for other, past in done if other.corpus == job.corpus]
    same_vocabulary = [(other, past) for other, past in done if other.vocabulary == job.vocabulary]
    leads = Counter(name for other, past in same_corpus + same_vocabulary for name in _leaders(other, past))
    if same_corpus and same_vocabulary:
        # A peer that fell behind both on this corpus and with this vocabulary is not tried. But one that
        # agrees must stay, however slow, or bytemill's time would not count.
        kept = _named(job).union(leads, *(_fastest_witness(other, past) for other, past in same_vocabulary))
        entrants = [entrant for entrant in entrants if not entrant.is_peer or entrant.name in kept]
    # Those that led elsewhere go first, since their time is the others' limit.
    return sorted(entrants, key=lambda entrant: (entrant.is_peer, -leads[entrant.name]))


def time_limit(job: Job, entrant: Entrant, runs: dict[str, Run]) -> float:
    """The seconds allowed after these runs of a first round, or 0 for no limit.

    There is none until some peer has confirmed bytemill's result.
    """
    if not entrant.is_peer or not job.table.timed or entrant.name in _named(job):
        return 0
    if not _witnesses(job, Record([runs])):
        return 0
    peers = [runs[peer.name] for peer in job.table.entrants if peer.is_peer and peer.name in runs]
    return SLOW * min(_seconds(run) for run in peers if run.rows) + GRACE


def _leaders(job: Job, record: Record) -> set[str]:
    """The peers that may be the fastest at a row. One with another result stays only while it is ahead."""
    leaders: set[str] = set()
    for row in record.rows():
        times = {
            peer.name: median(each.seconds for each in measurements)
            for peer in job.table.entrants
            if peer.is_peer and not record.stopped(peer.name)
            if (measurements := record.measurements(peer.name, row))
        }
        agreeing = {name: time for name, time in times.items() if _agrees(job, record, name, row)}
        leaders.update(name for name, time in agreeing.items() if time <= SLOW * min(times.values()))
        leaders.update(name for name, time in times.items() if time == min(times.values()))
    return leaders


def _fastest_witness(job: Job, record: Record) -> list[str]:
    """The fastest of the peers that got bytemill's result, if any did."""
    return sorted(_witnesses(job, record), key=lambda peer: _seconds(record.runs(peer)[0]))[:1]


def _witnesses(job: Job, record: Record) -> list[str]:
    peers = [peer.name for peer in job.table.entrants if peer.is_peer]
    return [peer for peer in peers if all(_agrees(job, record, peer, row) for row in record.rows())]


def _seconds(run: Run) -> float:
    return sum(measurement.seconds for measurement in run.rows.values())


def _agrees(job: Job, record: Record, peer: str, row: str) -> bool:
    ours = record.digests(job.table.entrants[0].name, row)
    return bool(ours) and record.digests(peer, row) == ours


def _named(job: Job) -> set[str]:
    """A target that names a peer needs its true time."""
    return {name for each in job.table.ratios if each.target(job.label) for name in (each.over, each.under)}


def _same_task(job: Job, other: Job) -> bool:
    """Whether two jobs differ only in their corpus or their vocabulary."""
    return job.table is other.table and (job.variant, job.threads) == (other.variant, other.threads)


def _takes_model(peer: Entrant, job: Job) -> bool:
    if peer.library not in KINDS or not job.vocabulary:
        return True
    return inputs.model_kind(job.vocabulary) == KINDS[peer.library]


def _refused(peer: Entrant, record: Record) -> bool:
    return any(run.failure for run in record.runs(peer.name))
