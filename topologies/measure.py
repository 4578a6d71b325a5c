"""Measures attacks where they start and where they land, from captures at the hosts."""

import re
import signal
import subprocess
import time
from typing import NamedTuple

import numpy as np

from weirgate.errors import WeirgateError
from weirgate.topologies.lab import INTERFACE, LabHost
from weirgate.topologies.seal import FOLDER

WINDOW_S = 0.1
TOLERATED_SHARE = 0.1
# libpcap hands packets over in blocks, and holds a part-filled one back for a second.
_HANDOVER_S = 1.1
_FILE_HEADER_BYTES = 24
_RECORD = np.dtype(
    [("s", "u4"), ("us", "u4"), ("lengths", "u4", 2), ("macs", "V12"), ("type", ">u2"), ("ip", ">u2")]
)


class Capture:
    """The times of the marked packets that pass one host's interface, "in" or "out"."""

    def __init__(self, host: LabHost, direction: str) -> None:
        self._path = FOLDER / f"{host.name}-{direction}.pcap"
        marked = "(ip and ip[1] & 1 = 1) or (ip6 and ip6[1] & 0x10 = 0x10)"
        options = ("-i", INTERFACE, "-Q", direction, "-p", "-n", "-s", 16, "-B", 32_768, "-Z", "root")
        self._tcpdump = host.start("tcpdump", *options, "-w", self._path, marked, stderr=subprocess.PIPE)
        if "listening" not in (said := self._tcpdump.stderr.readline() if self._tcpdump.stderr else ""):
            raise WeirgateError(f"tcpdump did not start on {host.name}: {said.strip()}")

    def stop(self, last_packet_at: float) -> None:
        time.sleep(max(last_packet_at + _HANDOVER_S - time.monotonic(), 0))
        self._tcpdump.send_signal(signal.SIGINT)
        lost = re.search(r"(\d+) packets? dropped by kernel", self._tcpdump.communicate()[1])
        if not lost or int(lost[1]):
            raise WeirgateError(
                f"{self._path.name} is incomplete, so no figure would be true; lower the rates"
            )
        records = np.fromfile(self._path, _RECORD, offset=_FILE_HEADER_BYTES)
        self._marks = np.where(records["type"] == 0x0800, records["ip"], records["ip"] >> 4) & 0xFF
        self._times = records["s"] + records["us"] / 1e6

    def times(self, mark: int) -> np.ndarray:
        return self._times[self._marks == mark]


class Outcome(NamedTuple):
    offered: int
    delivered: int
    offered_pps: float
    time_to_mitigate_ms: float | None  # None if it was still getting through when it ended


def outcome(offered_at: np.ndarray, arrived_at: np.ndarray) -> Outcome:
    """Time to mitigate runs from the first arrival to the last arrival of any window that is over the limit.

    Windows slide, so every 100 ms after that moment holds under a tenth of what is offered.
    """
    arrived_at = np.sort(arrived_at)
    offered_pps = float((len(offered_at) - 1) / np.ptp(offered_at))
    in_window = np.searchsorted(arrived_at, arrived_at + WINDOW_S) - np.arange(len(arrived_at))
    limit = TOLERATED_SHARE * offered_pps * WINDOW_S
    if not len(arrived_at):
        return Outcome(len(offered_at), 0, offered_pps, 0.0)
    # The first window always counts, so that even a very early stop is timed to its last packet.
    last = max(np.flatnonzero(in_window >= limit), default=0)
    stopped_at = arrived_at[last + in_window[last] - 1]
    stopped = stopped_at < offered_at.max() - WINDOW_S
    elapsed_ms = round(float(stopped_at - arrived_at[0]) * 1e3, 1)
    return Outcome(len(offered_at), len(arrived_at), offered_pps, elapsed_ms if stopped else None)
