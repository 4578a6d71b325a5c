"""Benign traffic from real programs. Each workload counts, at the hosts, how much of it got through."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from weirgate.topologies.lab import INTERFACE, LabHost, wait_until
from weirgate.topologies.schema import Traffic
from weirgate.topologies.seal import FOLDER

# A request or a message that takes longer than this is lost.
DEADLINE_S = 1.0
CAMERA_MBIT_PER_S = 4

_numbers = count()
_serving: set[tuple[str, int]] = set()


@dataclass
class Workload:
    traffic: Traffic
    client: LabHost
    server: LabHost
    length_s: float
    tried: int = 0
    delivered: int = 0

    @property
    def address(self) -> str:
        return self.server.address(self.traffic.ipv6)

    def prepare(self) -> Callable[[], None]:
        """Start what serves it. Returns the function that plays it."""
        return _KINDS[self.traffic.kind](self)

    def ticks(self) -> Iterator[int]:
        start = time.monotonic()
        for tick in range(max(int(self.length_s * self.traffic.per_s), 1)):
            time.sleep(max(start + tick / self.traffic.per_s - time.monotonic(), 0))
            yield tick


def _serve(host: LabHost, port: int, *command: object) -> None:
    if (host.name, port) not in _serving:
        _serving.add((host.name, port))
        host.start(*command)
        wait_until(lambda: host.listens(port), f"{command[0]} on {host.name}")


def _output(process: subprocess.Popen[str], timeout_s: float) -> str:
    """What a program printed; it is asked to stop if it overruns."""
    for end in (process.terminate, process.kill):
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=timeout_s)[0] or ""
        end()
        timeout_s = DEADLINE_S
    return process.communicate()[0] or ""


def _repeat(workload: Workload, *command: object) -> Callable[[], None]:
    def once() -> None:
        process = workload.client.start(*command)
        _output(process, DEADLINE_S)
        results.append(process.returncode == 0)
        workload.tried, workload.delivered = len(results), sum(results)

    def play() -> None:
        requests = []
        for _ in workload.ticks():
            requests.append(threading.Thread(target=once))
            requests[-1].start()
        for request in requests:
            request.join()

    results: list[bool] = []
    return play


def _http(workload: Workload) -> Callable[[], None]:
    site = FOLDER / "site"
    site.mkdir(exist_ok=True)
    (site / "index.html").write_text("<p>21.5 degrees</p>\n" * 400)
    _serve(workload.server, 80, "busybox", "httpd", "-f", "-h", site)
    host = f"[{workload.address}]" if workload.traffic.ipv6 else workload.address
    return _repeat(workload, "busybox", "wget", "-Y", "off", "-O", "/dev/null", f"http://{host}/")


_DNSMASQ = ("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file=")


def _dns(workload: Workload) -> Callable[[], None]:
    _serve(workload.server, 53, *_DNSMASQ, f"--address=/lab.test/{workload.server.ipv4}")
    return _repeat(workload, "busybox", "nslookup", "-type=a", "broker.lab.test.", workload.address)


def _dhcp(workload: Workload) -> Callable[[], None]:
    leases = ("--dhcp-range=10.0.250.1,10.0.250.254", "--leasefile-ro", "--no-ping")
    _serve(workload.server, 67, *_DNSMASQ, "--port=0", *leases)
    # The client obtains a lease and leaves it unused, so that its host keeps the address in the scenario.
    return _repeat(workload, "busybox", "udhcpc", "-fnq", "-t", 1, "-i", INTERFACE, "-s", "/bin/true")


def _mqtt(workload: Workload) -> Callable[[], None]:
    config, topic = FOLDER / "mosquitto.conf", f"sensors/{next(_numbers)}"
    config.write_text("listener 1883\nallow_anonymous true\nuser root\n")
    _serve(workload.server, 1883, "mosquitto", "-c", config)
    reader = workload.server.start(
        "mosquitto_sub", "-h", "127.0.0.1", "-t", topic, "-F", "%U %p", stdout=subprocess.PIPE
    )

    def receive() -> None:
        for line in reader.stdout or ():
            received, sent = map(float, line.split())
            workload.delivered += received - sent < DEADLINE_S

    def play() -> None:
        writer = workload.client.start(
            "mosquitto_pub", "-h", workload.address, "-t", topic, "-l", stdin=subprocess.PIPE
        )
        for _ in workload.ticks():
            workload.tried += 1
            with suppress(BrokenPipeError):
                print(time.time(), file=writer.stdin, flush=True)
        time.sleep(DEADLINE_S)
        writer.kill()
        reader.kill()

    threading.Thread(target=receive, daemon=True).start()
    return play


def _ping(workload: Workload) -> Callable[[], None]:
    def play() -> None:
        pings = max(int(workload.length_s * workload.traffic.per_s), 1)
        options = ("-q", "-i", 1 / workload.traffic.per_s, "-c", pings, "-W", DEADLINE_S)
        process = workload.client.start("ping", *options, workload.address, stdout=subprocess.PIPE)
        answered = re.search(r"(\d+) received", _output(process, 2 * workload.length_s + 10))
        workload.tried, workload.delivered = pings, int(answered[1]) if answered else 0

    return play


def _iperf(workload: Workload) -> Callable[[], None]:
    """A camera is judged by the packets that arrive, and a transfer by the intervals in which it moves."""
    traffic, port = workload.traffic, 5201 + next(_numbers)
    report = ("-p", port, "--json", "-i", 0.2)
    server = workload.server.start("iperf3", "-s", "-1", *report, stdout=subprocess.PIPE)
    wait_until(lambda: workload.server.listens(port), f"iperf3 on {workload.server.name}")
    rate = traffic.mbit_per_s or (CAMERA_MBIT_PER_S if traffic.kind == "camera" else 0)
    mode = {"camera": ["-u", "-l", "1400"], "upload": [], "download": ["-R"]}[traffic.kind]
    seconds = max(int(workload.length_s), 1)

    def moved(process: subprocess.Popen[str], timeout_s: float) -> list[dict[str, float]]:
        with suppress(ValueError):
            return [
                each["sum"]
                for each in json.JSONDecoder().raw_decode(_output(process, timeout_s))[0]["intervals"]
            ]
        return []

    def play() -> None:
        options = ("-c", workload.address, "-t", seconds, "-b", f"{rate:g}M", *mode, *report)
        at_client = moved(workload.client.start("iperf3", *options, stdout=subprocess.PIPE), seconds + 2)
        at_server = moved(server, DEADLINE_S)
        if traffic.kind == "camera":
            sent, received = (
                int(sum(each["bytes"] for each in side)) // 1400 for side in (at_client, at_server)
            )
            workload.tried, workload.delivered = max(sent, 1), received
        else:
            intervals = (at_client if traffic.kind == "download" else at_server)[: seconds * 5]
            workload.tried, workload.delivered = (
                max(len(intervals), 1),
                sum(each["bytes"] > 0 for each in intervals),
            )

    return play


_KINDS = {"http": _http, "dns": _dns, "dhcp": _dhcp, "mqtt": _mqtt, "ping": _ping} | dict.fromkeys(
    ("camera", "upload", "download"), _iperf
)
