"""Results as Markdown tables. No time of ours is shown unless a peer got the same result."""

import math
from dataclasses import replace
from statistics import median

from benchmarks.parts import FASTEST, Entrant, Ratio, Table
from benchmarks.results import Record, Results

ABSENT = "–"
# A vocabulary that cannot equal a peer's counts if it needs at most so many times the peer's tokens.
MOST_TOKENS = 1.005


def figure(number: float) -> str:
    """Three digits, or the whole number."""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


class Row:
    def __init__(self, table: Table, label: str, record: Record, name: str) -> None:
        self.table, self.record, self.name = table, record, name
        self.label = ", ".join(filter(None, [label, name]))
        self.peers = [entrant.name for entrant in table.entrants if entrant.is_peer]

    def confirmed(self, entrant: str) -> bool:
        """Whether every run of an entrant gave one result, which is also a peer's, if there are peers."""
        digests = self.record.digests(entrant, self.name)
        if not self.peers:
            return len(digests) <= 1
        return len(digests) == 1 and any(
            self.record.digests(peer, self.name) == digests
            or (self.record.ratio(entrant, peer, self.name, "tokens") or math.inf) <= MOST_TOKENS
            for peer in self.peers
        )

    def speed(self, entrant: str) -> float | None:
        """In MB/s, where the entrant's work has a size."""
        speeds = [m.size / m.seconds / 1e6 for m in self.record.measurements(entrant, self.name) if m.size]
        return median(speeds) if speeds else None

    def cell(self, entrant: Entrant) -> str:
        measurements = self.record.measurements(entrant.name, self.name)
        if any(run.failure for run in self.record.runs(entrant.name)):
            return "refuses" if entrant.is_peer else "**fails**"
        if not measurements:
            return ABSENT
        if not entrant.is_peer and not self.confirmed(entrant.name):
            return "**no peer agrees**"
        memory = f"{median(each.memory or 0 for each in measurements) / 1e6:,.0f} MB"
        seconds = median(each.seconds for each in measurements)
        if self.record.stopped(entrant.name):
            return f"over {duration(min(each.seconds for each in measurements))}"
        speed = self.speed(entrant.name)
        text = f"{figure(speed)} MB/s" if speed else duration(seconds)
        if p99 := [each.p99 for each in measurements if each.p99]:
            text += f" / {duration(median(p99))}"
        if self.table.shows_memory:
            text = f"{text}, {memory}" if self.table.timed else memory
        ours = self.record.digests(self.table.entrants[0].name, self.name)
        if entrant.is_peer and ours and self.record.digests(entrant.name, self.name) != ours:
            text += " ≠"
        return text + (" ¹" if len(measurements) == 1 < len(self.record.rounds) else "")

    def ratio(self, ratio: Ratio) -> tuple[float, str] | None:
        """Its value, and the entrant that was on top of the fraction."""
        if not all(
            name in (FASTEST, *self.peers) or self.confirmed(name) for name in (ratio.over, ratio.under)
        ):
            return None
        values = [
            (value, over)
            for over in (self.peers if ratio.over == FASTEST else [ratio.over])
            if (value := self.record.ratio(over, ratio.under, self.name, ratio.quantity))
        ]
        return min(values, default=None)

    def verdict(self, ratio: Ratio) -> str:
        if (found := self.ratio(ratio)) is None:
            return ABSENT
        value, over = found
        text = f"{'over ' if self.record.stopped(over) else ''}{figure(value)}x"
        if (target := ratio.target(self.label)) is None:
            return text
        missed = value > target if ratio.at_most else value < target
        return f"**{text}, misses {target}x**" if missed else f"{text} ({target}x)"

    def figures(self) -> dict[str, str]:
        """The further columns that the first entrant gave, which are the same in every round."""
        measurements = self.record.measurements(self.table.entrants[0].name, self.name)
        return measurements[0].figures if measurements else {}

    def cells(self) -> list[str]:
        entrants, ratios = map(self.cell, self.table.entrants), map(self.verdict, self.table.ratios)
        return [self.label, *entrants, *ratios]


def rows(table: Table, records: dict[str, Record]) -> list[Row]:
    """In the table's own order, and then the jobs that a user chose."""
    labels = dict.fromkeys([*(job.label for job in table.jobs((), ())), *records])
    return [
        Row(table, label, records[label], row)
        for label in labels
        if label in records
        for row in records[label].rows()
    ]


def grid(header: list[str], body: list[list[str]]) -> list[str]:
    """The lines of a Markdown table whose columns line up."""
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    return [
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"
        for cells in (header, ["-" * width for width in widths], *body)
    ]


def taking_part(table: Table, records: dict[str, Record]) -> Table:
    """The table without the columns of peers that ran in no row."""
    ran = {name for record in records.values() for runs in record.rounds for name in runs}
    return replace(table, entrants=[each for each in table.entrants if not each.is_peer or each.name in ran])


def conditions(records: dict[str, Record]) -> str:
    """Say how many rounds there were, and which of bytemill's vector loops ran, by column if they differ."""
    columns: dict[str, dict[str, None]] = {}
    for record in records.values():
        for runs in record.rounds:
            for name, run in runs.items():
                if run.instruction_set:
                    columns.setdefault(run.instruction_set, {})[name] = None
    sets = [f"{each} ({'; '.join(names)})" if len(columns) > 1 else each for each, names in columns.items()]
    counts = sorted(len(record.rounds) for record in records.values())
    rounds = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    return ", ".join([f"{rounds} {'round' if counts[-1] == 1 else 'rounds'}", *sets])


def markdown(table: Table, records: dict[str, Record], *notes: str) -> str:
    table = taking_part(table, records)
    body = rows(table, records)
    titles = dict.fromkeys(title for row in body for title in row.figures())
    header = ["", *(entrant.name for entrant in table.entrants), *(r.title for r in table.ratios), *titles]
    lines = grid(
        header, [[*row.cells(), *(row.figures().get(each, ABSENT) for each in titles)] for row in body]
    )
    failures: dict[str, None] = {
        f"- {name}: `{run.failure.replace('`', '')[:200]}`": None
        for record in records.values()
        for runs in record.rounds
        for name, run in runs.items()
        if run.failure
    }
    footer = "; ".join([conditions(records), *notes]) + "."
    return "\n".join([*lines, "", footer, "", *failures]).strip()


def sound(table: Table, records: dict[str, Record]) -> bool:
    """Whether all of our runs finished, with results that are confirmed."""
    ours = [entrant.name for entrant in table.entrants if not entrant.is_peer]
    return all(
        row.confirmed(name) and not any(run.failure for run in row.record.runs(name))
        for row in rows(table, records)
        for name in ours
    )


def published(table: Table, results: Results, usual_machine: str) -> str:
    """Write a table for the docs: without targets, and with the releases and any unusual machine."""
    plain = replace(table, ratios=[replace(ratio, targets={}) for ratio in table.ratios])
    entrants = taking_part(table, results.tables[table.name]).entrants
    libraries = dict.fromkeys(entrant.library for entrant in entrants)
    versions = ", ".join(f"{name} {results.versions[name]}" for name in libraries if name in results.versions)
    text = markdown(plain, results.tables[table.name], versions)
    return text if results.machine == usual_machine else f"{text}\n\nMeasured on {results.machine}."
