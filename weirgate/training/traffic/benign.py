"""Harmless traffic. Each scene plays between two hosts, and covers a wide range of rates and sizes.

These ranges are what the shipped models take to be innocent. Where a flood can look exactly like a
harmless stream, the stream is here and the flood is left out of `floods`.
"""

from weirgate.training.traffic import connections, datagrams
from weirgate.training.traffic.stage import Scene

# With how often each is played.
SCENES: dict[Scene, float] = {
    connections.transfer: 4,
    connections.messages: 2,
    connections.requests: 3,
    connections.load: 2,
    connections.retries: 1,
    connections.closing: 1.5,
    datagrams.video: 4,
    datagrams.telemetry: 3,
    datagrams.exchange: 1.5,
    datagrams.queries: 2,
    datagrams.ping: 3,
    datagrams.polling: 0.7,
    datagrams.discovery: 1.2,
    datagrams.fieldbus: 0.5,
}
