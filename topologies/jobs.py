"""What `lab run` and `lab shell` do inside the sealed lab."""

import os
import threading
from typing import Any

from mininet.cli import CLI
from mininet.log import setLogLevel

from weirgate.topologies.defender import Weirgate
from weirgate.topologies.lab import Lab
from weirgate.topologies.narration import Narrator
from weirgate.topologies.playing import play, workloads_of
from weirgate.topologies.schema import Scenario
from weirgate.topologies.seal import FOLDER, Tell


def run_scenario(order: dict[str, Any], tell: Tell) -> dict[str, Any]:
    scenario, narrator = Scenario.model_validate(order["scenario"]), Narrator(tell)
    lab, weirgate = _build(scenario, tell), Weirgate(scenario.enforce, narrator.say)
    report = play(lab, scenario, weirgate, order["seed"], narrator)
    incidents = weirgate.ask("incidents")
    attackers = {name for attack in scenario.attacks for name in attack.sources}
    innocent = {host.mac for host in lab.hosts.values() if host.name not in attackers}
    accused = {incident["device"]["mac"] for incident in incidents if incident["action"] != "watch"}
    report["figures"] |= {"incidents": len(incidents), "benign_blocked": len(accused & innocent)}
    return report | {
        "incidents": incidents,
        "rules": weirgate.ask("rules", "--all"),
        "log": "".join(weirgate.log),
    }


def open_shell(order: dict[str, Any], tell: Tell) -> None:
    scenario = Scenario.model_validate(order["scenario"])
    weirgate = Weirgate(scenario.enforce, tell)  # first, so that the hosts' shells learn its state folder
    lab = _build(scenario, tell)
    weirgate.start(lab)
    scenario.duration_s = 3_600
    for workload in workloads_of(lab, scenario):
        if not workload.traffic.start_s:
            threading.Thread(target=workload.prepare(), daemon=True).start()
    tell("Try `nodes`, `pingall` or `sh weirgate devices`. `exit` takes the lab down.")
    setLogLevel("output")
    os.environ["HOME"] = str(FOLDER)  # Mininet keeps a history file there
    CLI(lab.mininet)


def _build(scenario: Scenario, tell: Tell) -> Lab:
    network = scenario.network
    tell(f"Building a sealed network of {len(network.switches)} switch(es) and {len(network.hosts)} hosts...")
    return Lab(network)
