"""The links between switches, the shortest paths over them, and the tree that broadcasts follow."""

from functools import cached_property

import networkx as nx

from weirgate.detectors.ports import Place

Link = tuple[Place, Place]  # the lower end first

# A link that has gone silent is used only where there is no other way.
_SILENT_COST = 10_000


class Paths:
    """Computed from the links alone, in a fixed order, so that a restart finds the same ones."""

    def __init__(self, links: set[Link], silent: set[Link]) -> None:
        self._graph = nx.Graph()
        for link in sorted(links, key=lambda link: (link in silent, link)):
            a, b = link[0].switch, link[1].switch
            if a != b and not self._graph.has_edge(a, b):
                self._graph.add_edge(a, b, weight=_SILENT_COST if link in silent else 1, link=link)
        self._towards: dict[int, dict[int, int]] = {}

    @cached_property
    def tree(self) -> set[Place]:
        return {place for _, _, data in nx.minimum_spanning_edges(self._graph) for place in data["link"]}

    def port(self, switch: int, to: Place) -> int | None:
        """The port of `switch` that leads to `to`, or None if there is no way."""
        if switch == to.switch:
            return to.port
        if to.switch not in self._towards and to.switch in self._graph:
            before, _ = nx.dijkstra_predecessor_and_distance(self._graph, to.switch)
            self._towards[to.switch] = {
                here: next(end.port for end in self._graph[here][min(hops)]["link"] if end.switch == here)
                for here, hops in before.items()
                if hops
            }
        return self._towards.get(to.switch, {}).get(switch)
