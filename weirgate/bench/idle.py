"""What the controller costs when nothing is wrong: time to start, processor and memory."""

import os
import time
from pathlib import Path
from typing import Any

from weirgate.topologies.seal import Tell, run_sealed

DEVICES = 50
SWITCHES = 5
MEASURED_S = 20.0


def measure(tell: Tell) -> dict[str, Any]:
    tell(f"{DEVICES} devices on {SWITCHES} switches, each pinging once a second, for {MEASURED_S:.0f} s...")
    return {"figures": run_sealed(f"{__name__}:stay_idle", None, tell)}


def stay_idle(_: None, tell: Tell) -> dict[str, float]:
    """Inside the lab."""
    from weirgate.topologies.defender import Weirgate
    from weirgate.topologies.lab import Lab
    from weirgate.topologies.schema import Network

    switches = [f"s{number}" for number in range(SWITCHES)]
    layout = {
        "switches": switches,
        "links": [(switches[0], other) for other in switches[1:]],
        "hosts": {f"h{number}": switches[number % SWITCHES] for number in range(DEVICES)},
        "stock_switches": True,
    }
    lab, weirgate = Lab(Network.model_validate(layout)), Weirgate(enforce=True)
    started = time.monotonic()
    weirgate.launch()
    ready_s = time.monotonic() - started
    lab.connect(weirgate.ADDRESS)
    weirgate.wait_for(lab)
    server, *clients = lab.hosts.values()
    for client in clients:
        client.start("ping", "-q", "-w", int(MEASURED_S) + 10, server.ipv4)
        time.sleep(1 / DEVICES)
    time.sleep(2)

    process = Path(f"/proc/{weirgate.process.pid}")
    before = _processor_s(process)
    time.sleep(MEASURED_S)
    share = (_processor_s(process) - before) / MEASURED_S
    peak_kb = next(
        line.split()[1] for line in (process / "status").read_text().splitlines() if "VmHWM" in line
    )
    return {
        "devices": weirgate.ask("status")["devices"],
        "ready_s": round(ready_s, 2),
        "core_share": round(share, 3),
        "memory_mb": round(int(peak_kb) * 1_024 / 1e6),
    }


def _processor_s(process: Path) -> float:
    user_ticks, system_ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
