"""The Prometheus metrics. No label takes its value from the network, so the number of series is fixed."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from weirgate.controller_apps.records import Status

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"weirgate_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"weirgate_{name}_seconds", meaning, buckets=_SECONDS, registry=registry)

        self.samples = counter("samples", "Packet headers read.")
        self.malformed = counter("malformed_samples", "Sampled packets that were truncated or invalid.")
        self.flow_entries_read = counter("flow_entries_read", "Flow entries whose counters were read.")
        self.incidents = counter("incidents", "Incidents opened.", "kind")
        self.rules = counter("rules", "Rules made, whether enforced or advised.", "action", "origin")
        self.dropped = counter("dropped_packets", "Packets dropped by rules.")
        self.disconnections = counter("switch_disconnections", "OpenFlow connections that ended.")
        self.step_time = histogram("step", "Time taken by one step of the loop.")
        self.time_to_mitigate = histogram(
            "time_to_mitigate", "From an attack's first sample to a confirmed rule."
        )

    def render(self, status: Status) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Gauges(status))


class _Gauges:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        for name, meaning, value in (
            (
                "enforcing",
                "1 when automatic rules are pushed, 0 when they are only advised.",
                status.mode == "enforcing",
            ),
            ("switches", "Connected switches.", len(status.switches)),
            (
                "degraded_switches",
                "Switches that lack something.",
                sum(bool(s.degraded) for s in status.switches),
            ),
            ("links", "Links between switches.", status.links),
            ("devices", "Known devices.", status.devices),
            ("open_incidents", "Incidents that have not ended.", status.open_incidents),
            ("active_rules", "Rules that a switch has confirmed.", status.active_rules),
        ):
            yield GaugeMetricFamily(f"weirgate_{name}", meaning, value)
