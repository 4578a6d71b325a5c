"""When to read each switch's counters: as fast as is useful, within a budget."""

from dataclasses import dataclass
from enum import Enum

# While a new burst is being judged.
URGENT_S = 0.005
# While a port carries traffic that its samples alone do not show.
WATCHFUL_S = 0.02
# Otherwise every packet is sampled, and the counters add little.
RESTING_S = 0.2
FLOWS_S = 1.0
BUDGET_PER_S = 600


class Poll(Enum):
    PORTS = "ports"
    METERS = "meters"
    FLOWS = "flows"


@dataclass(slots=True)
class Schedule:
    """One switch's."""

    urgent_until: float = -1.0
    capped_until: float = -1.0  # a port is at its sampling cap, so the meters have something to tell
    ports_at: float = float("-inf")
    flows_at: float = float("-inf")

    def interval_s(self, counts_traffic: bool, refresh_s: float, now: float) -> float:
        if now < self.urgent_until:
            return URGENT_S
        if now < self.capped_until:
            return WATCHFUL_S
        return min(max(WATCHFUL_S, refresh_s / 4), RESTING_S) if counts_traffic else RESTING_S

    def due(self, interval_s: float, now: float) -> list[Poll]:
        polls = []
        # The slack keeps a step that comes a little early from skipping a whole interval.
        if now - self.ports_at >= 0.75 * interval_s:
            self.ports_at = now
            polls.append(Poll.PORTS)
            if now - self.flows_at >= FLOWS_S:
                self.flows_at = now
                polls += [Poll.METERS, Poll.FLOWS]
            elif now < self.capped_until:
                polls.append(Poll.METERS)
        return polls
