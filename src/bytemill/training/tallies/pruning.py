"""Which pieces are left out of training. Only the options and the tally decide that, never free memory."""

import logging
from dataclasses import dataclass

from bytemill.errors import Error, option
from bytemill.training.budget import MB, Budget
from bytemill.training.tallies.census import Census

_log = logging.getLogger("bytemill")


@dataclass(frozen=True)
class Pruning:
    """A trainer takes `fixed` bytes in any case, and `per_cell` for each cell, up to a limit of its own."""

    min_count: int
    budget: Budget
    fixed: int
    per_cell: int
    most_cells: int

    def cells_in(self, room: int) -> int:
        return min((room - self.fixed) // self.per_cell, self.most_cells)

    def least_count(self, census: Census, unit: int) -> int:
        """Returns the least count of a piece that is kept, where one occurrence counts as `unit`.

        It comes from `min_count`, or from a budget that the user gave. What is left out is logged.
        """
        asked = self.min_count if self.min_count > 1 else 0
        planned = self.budget.planned_stage
        # This is 1 if only those pieces have to go whose weights add up to less than one.
        to_fit = 0 if planned is None else self._fitting(census, unit, planned)
        least = max(asked, to_fit) * unit
        if census.cells(least) > self.cells_in(self.budget.stage):
            raise Error(self._with_a_way_out(self.why_it_does_not_fit(census.cells(least)), census, unit))
        if not census.pieces(least):
            raise Error(f"no piece occurs {least // unit:,} times or more, so there is nothing to train on")
        if to_fit > asked:
            cause = f"to fit in {self.budget.total / MB:,.0f} MB, {option('min_count')} is {to_fit:,}"
            _log.warning("%s", Error(f"{cause}: that left out {_loss(census, least)}"))
        elif asked:
            _log.info("%s", Error(f"{option('min_count', asked)} left out {_loss(census, least)}"))
        return least

    def _fitting(self, census: Census, unit: int, room: int) -> int:
        """Returns the smallest `min_count` whose pieces fit in `room` bytes, or 0 if all do."""
        return -(-census.least_that_fits(self.cells_in(room)) // unit)

    def why_it_does_not_fit(self, cells: int) -> str:
        budget = self.budget
        if cells > self.most_cells:
            return f"the distinct pieces are past the trainer's limit of {self.most_cells:,} bytes"
        needed = budget.total_for(self.fixed + self.per_cell * cells)
        cause = f"training takes {needed:,} MB of memory, "
        if budget.planned is None:
            return cause + f"and {budget.total / MB:,.0f} MB can be spared here"
        return cause + f"with all else that this process holds, which is more than {option('memory')} allows"

    def _with_a_way_out(self, cause: str, census: Census, unit: int) -> str:
        fitting = max(2, self._fitting(census, unit, self.budget.stage))
        if not census.pieces(fitting * unit):
            return cause
        loss = _loss(census, fitting * unit)
        return f"{cause}. It fits with {option('min_count', fitting)}, which leaves out {loss}"


def _loss(census: Census, least: int) -> str:
    gone, share = census.pieces() - census.pieces(least), 1 - census.text(least) / max(1, census.text())
    return f"{gone:,} of {census.pieces():,} distinct pieces, {share:.2%} of the text"
