"""Sends prepared frames at a steady rate, for a set time, from a host of the sealed lab and nowhere else."""

import random
import socket
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from weirgate.topologies.seal import is_sealed

_PACE_S = 0.0005


def flood(
    frames: list[bytes], interface: str, rate_pps: float, length_s: float, mac_seed: int | None
) -> None:
    if not is_sealed():
        sys.exit("the lab's floods run only inside the sealed lab")
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    link.bind((interface, 0))
    macs, source = random.Random(mac_seed), cycle(frames)
    start, sent = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - start) < length_s:
        due = min(int(elapsed_s * rate_pps) + 1 - sent, 256)
        for frame in islice(source, due):
            link.send(frame if mac_seed is None else frame[:6] + b"\x06" + macs.randbytes(5) + frame[12:])
        sent += due
        if due < 256:
            time.sleep(_PACE_S)


if __name__ == "__main__":
    path, interface, rate, length, *seed = sys.argv[1:]
    prepared = [bytes.fromhex(line) for line in Path(path).read_text().split()]
    flood(prepared, interface, float(rate), float(length), int(seed[0]) if seed else None)
