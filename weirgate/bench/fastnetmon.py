"""FastNetMon as a lab's defender: on a mirror port, at its fastest working settings, pushing a drop entry."""

import time

from weirgate.errors import WeirgateError
from weirgate.topologies.lab import INTERFACE, Lab, run, wait_until
from weirgate.topologies.seal import FOLDER

MIRROR_HOST = "mirror"
# It bans hosts of its own networks, so the attackers are in this one and the victim is not.
WATCHED_SUBNET = "10.0.0.0/24"

_SETTINGS = {
    "threshold_pps": 1_000,
    "average_calculation_time": 1,
    "speed_calculation_delay": 1,  # with a fraction it never bans
    "mirror_afpacket": "on",
    "interfaces": INTERFACE,
    "enable_ban": "on",
    "ban_for_pps": "on",
    "ban_time": 1_900,
    "process_incoming_traffic": "on",
    "process_outgoing_traffic": "on",
    "networks_list_path": FOLDER / "networks",
    "white_list_path": "/dev/null",
    "notify_script_path": FOLDER / "ban",
    "cli_stats_file_path": FOLDER / "fastnetmon.dat",
    "cli_stats_ipv6_file_path": FOLDER / "fastnetmon-ipv6.dat",
    "monitor_local_ip_addresses": "off",
    "disable_usage_report": "on",
    "enable_api": "off",
    "prometheus": "off",
}
_WARM_UP_S = 2.0


class FastNetMon:
    def start(self, lab: Lab) -> None:
        (switch,), host = lab.network.switches, lab.hosts[MIRROR_HOST]
        port = lab.mininet[switch].connectionsTo(host.node)[0][0].name
        mirror = ("--id=@m", "create", "Mirror", "name=all", "select-all=true", "output-port=@p")
        run(
            "ovs-vsctl",
            "--",
            "--id=@p",
            "get",
            "Port",
            port,
            "--",
            *mirror,
            "--",
            "set",
            "Bridge",
            switch,
            "mirrors=@m",
        )
        run("ovs-ofctl", "add-flow", switch, "priority=0,actions=normal")

        (FOLDER / "networks").write_text(f"{WATCHED_SUBNET}\n")
        script, config, log = FOLDER / "ban", FOLDER / "fastnetmon.conf", FOLDER / "fastnetmon.log"
        drop = f'ovs-ofctl add-flow {switch} "priority=100,ip,nw_src=$1,actions=drop"'
        script.write_text(f'#!/bin/sh\n[ "$4" != ban ] || {drop}\ncat >/dev/null\n')
        script.chmod(0o700)
        config.write_text("".join(f"{name} = {value}\n" for name, value in _SETTINGS.items()))
        host.run("mount", "-t", "tmpfs", "lab", "/var/log")  # it keeps a file for each attack there
        process = host.start(
            "fastnetmon", "--configuration_file", config, "--log_file", log, "--disable_pid_logic"
        )
        wait_until(lambda: log.exists() and "AF_PACKET" in log.read_text(), "FastNetMon")
        time.sleep(_WARM_UP_S)
        if process.poll() is not None:
            raise WeirgateError(f"FastNetMon has stopped:\n{log.read_text()[-2_000:]}")
