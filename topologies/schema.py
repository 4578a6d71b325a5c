"""Networks and scenarios, as users write them."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from weirgate.documents import Section, suggest

SUBNET = IPv4Network("10.0.0.0/16")
MAX_SWITCHES, MAX_HOSTS, MAX_ATTACKS, MAX_TRAFFIC = 100, 250, 63, 250
# Their captures are kept in memory.
MAX_ATTACK_PACKETS = 30_000_000
FORGERIES = ("addresses", "macs")


def _name(limit: int) -> AfterValidator:
    def check(name: str) -> str:
        fits = name.isascii() and name[:1].isalpha() and name.replace("-", "").replace("_", "").isalnum()
        if not fits or len(name) > limit or name in ("lo", "ovs-netdev", *FORGERIES):
            raise ValueError(
                f"{name!r} cannot be a name; use a letter, then letters, digits or -, {limit} at most"
            )
        return name

    return AfterValidator(check)


# A switch's name starts those of its interfaces, which Linux holds to 15 characters.
SwitchName = Annotated[str, _name(8)]
HostName = Annotated[str, _name(32)]
Names = Annotated[
    list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one), Field(min_length=1)
]
Seconds = Annotated[float, Field(ge=0, le=3_600)]
Lowercase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class Host(Section):
    switch: str
    ip: IPv4Address | None = None
    vlan: int | None = Field(None, ge=1, le=4_094)

    @model_validator(mode="before")
    @classmethod
    def _switch_alone(cls, given: Any) -> Any:
        return {"switch": given} if isinstance(given, str) else given


class Activity(Section):
    sources: Names = Field(alias="from")
    to: str
    start_s: Seconds = 0
    duration_s: Annotated[float, Field(ge=0.1, le=3_600)] | None = None
    ipv6: bool = False


class Traffic(Activity):
    kind: Annotated[Literal["mqtt", "http", "dns", "dhcp", "ping", "camera", "upload", "download"], Lowercase]
    per_s: float = Field(2, gt=0, le=1_000)
    mbit_per_s: float | None = Field(None, gt=0, le=10_000)

    @model_validator(mode="after")
    def _possible(self) -> "Traffic":
        if self.kind in ("http", "dns", "dhcp") and self.per_s > 50:
            raise ValueError(f"per_s: each {self.kind} request starts a program; use 50 or less")
        if self.kind == "dhcp" and self.ipv6:
            raise ValueError("ipv6: the lab's DHCP is for IPv4; leave it out")
        return self


class Attack(Activity):
    kind: Annotated[Literal["syn_flood", "ack_flood", "udp_flood", "icmp_flood"], Lowercase]
    rate_pps: int = Field(10_000, ge=10, le=200_000)
    port: int = Field(80, ge=1, le=65_535)
    payload_bytes: int = Field(0, ge=0, le=1_400)
    forge: str | None = None  # one of FORGERIES, or the host whose address is used
    tool: Annotated[Literal["builtin", "hping3"], Lowercase] = "builtin"

    @model_validator(mode="after")
    def _possible(self) -> "Attack":
        if self.tool == "hping3" and (self.ipv6 or self.forge == "macs"):
            raise ValueError("tool: hping3 can neither send IPv6 nor forge MACs; use builtin")
        return self


class Network(Section):
    description: str = ""
    switches: list[SwitchName] = Field(min_length=1, max_length=MAX_SWITCHES)
    links: list[tuple[str, str]] = Field([], max_length=10 * MAX_SWITCHES)
    hosts: dict[HostName, Host] = Field(min_length=1, max_length=MAX_HOSTS)
    stock_switches: bool = False
    traffic: list[Traffic] = Field([], max_length=MAX_TRAFFIC)

    @model_validator(mode="after")
    def _consistent(self) -> "Network":
        names = [*self.switches, *self.hosts]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"switches, hosts: {twice[0]!r} is used twice; give each its own name")
        for index, link in enumerate(self.links):
            _check_names(f"links[{index}]", link, self.switches, "switch")
            if link[0] == link[1]:
                raise ValueError(f"links[{index}]: both ends are {link[0]!r}; name two switches")
        taken = {(host.vlan, host.ip) for host in self.hosts.values()}
        seen = set()
        for name, host in self.hosts.items():
            _check_names(f"hosts.{name}.switch", [host.switch], self.switches, "switch")
            host.ip = host.ip or next(ip for ip in SUBNET.hosts() if all(ip != used for _, used in taken))
            taken.add((host.vlan, host.ip))
            if not SUBNET[0] < host.ip < SUBNET[-1] or (host.vlan, host.ip) in seen:
                raise ValueError(
                    f"hosts.{name}.ip: use an address in {SUBNET} that no other host of its VLAN has"
                )
            seen.add((host.vlan, host.ip))
        self.check_activities("traffic", self.traffic)
        return self

    def check_activities(self, field: str, activities: Iterable[Activity]) -> None:
        for index, activity in enumerate(activities):
            where = f"{field}[{index}]"
            _check_names(f"{where}.from", activity.sources, list(self.hosts), "host")
            _check_names(f"{where}.to", [activity.to], list(self.hosts), "host")
            if isinstance(activity, Attack) and activity.forge:
                _check_names(f"{where}.forge", [activity.forge], [*FORGERIES, *self.hosts], "host or forgery")
            for source in activity.sources:
                if source == activity.to or self.hosts[source].vlan != self.hosts[activity.to].vlan:
                    raise ValueError(f"{where}.to: name a host other than {source!r}, in the same VLAN")


class Scenario(Section):
    description: str = ""
    network: Network
    duration_s: Annotated[float, Field(ge=1, le=3_600)] = 10
    enforce: bool = True
    traffic: list[Traffic] = Field([], max_length=MAX_TRAFFIC)
    attacks: list[Attack] = Field([], max_length=MAX_ATTACKS)

    @model_validator(mode="after")
    def _consistent(self) -> "Scenario":
        self.network.check_activities("traffic", self.traffic)
        self.network.check_activities("attacks", self.attacks)
        for field, activities in (("traffic", self.traffic), ("attacks", self.attacks)):
            for index, activity in enumerate(activities):
                if activity.start_s + (activity.duration_s or 0.1) > self.duration_s:
                    raise ValueError(
                        f"{field}[{index}]: it runs past the scenario's {self.duration_s:g} s; "
                        "lower its start_s or duration_s, or raise the scenario's duration_s"
                    )
        packets = sum(each.rate_pps * len(each.sources) * self.length_s(each) for each in self.attacks)
        if packets > MAX_ATTACK_PACKETS:
            raise ValueError(
                f"attacks: together they send {packets:,.0f} packets, over the limit of "
                f"{MAX_ATTACK_PACKETS:,}; lower a rate_pps or a duration_s"
            )
        return self

    def length_s(self, activity: Activity) -> float:
        return min(activity.duration_s or self.duration_s, self.duration_s - activity.start_s)


def _check_names(field: str, names: Iterable[str], known: list[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{field}: there is no {what} {name!r}; {suggest(name, known)}")
