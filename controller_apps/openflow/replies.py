"""Reads packet-ins and statistics straight from the wire.

os-ken builds an object for every entry, and its parsers loop for ever on a length of zero. Here replies
go into NumPy columns, and every length is checked before it is followed.
"""

import struct

import numpy as np
from os_ken.ofproto import ofproto_v1_3 as ofp

from weirgate.controller_apps.openflow import messages as m
from weirgate.detectors.headers import SNAP_BYTES

MAX_REPLY_BYTES = 128 << 20

_PACKET_IN = struct.Struct("!12xHxB10xH")  # the frame's length, the table, and the match's length
_MULTIPART = struct.Struct("!8xHH4x")
_IN_PORT = struct.pack("!I", ofp.OXM_OF_IN_PORT)
# Offsets in 8-byte words, from the structures ofp_port_stats, ofp_flow_stats and ofp_meter_stats.
_PORT_WORDS = ofp.OFP_PORT_STATS_SIZE // 8
_FLOW_COOKIE, _FLOW_PACKETS, _FLOW_MATCH = 3, 4, 6
_METER_BANDS = ofp.OFP_METER_STATS_SIZE // 8
_MAX_INSTRUCTIONS = 16


class ProtocolError(Exception):
    """The switch sent something that is not OpenFlow 1.3."""


def read_packet_in(message: bytes) -> m.Sample:
    if len(message) < _PACKET_IN.size:
        raise ProtocolError("a packet-in is cut short")
    length, table, match_bytes = _PACKET_IN.unpack_from(message)
    frame_at = 24 + (match_bytes + 7) // 8 * 8 + 2
    if match_bytes < 4 or frame_at > len(message):
        raise ProtocolError("a packet-in's match has an impossible length")
    field_at = 28
    while message[field_at : field_at + 4] != _IN_PORT:
        if field_at + 8 > 24 + match_bytes:
            raise ProtocolError("a packet-in names no port")
        field_at += 4 + message[field_at + 3]
    port = int.from_bytes(message[field_at + 4 : field_at + 8])
    return m.Sample(port, length, message[frame_at : frame_at + SNAP_BYTES], table)


def check_hello(message: bytes) -> None:
    at = ofp.OFP_HELLO_HEADER_SIZE
    while at < len(message):
        length = int.from_bytes(message[at + 2 : at + 4])
        if length < 4 or at + length > len(message):
            raise ProtocolError("a hello element has an impossible length")
        at += (length + 7) // 8 * 8


def multipart_type(message: bytes) -> int:
    return _MULTIPART.unpack_from(message)[0]


class Statistics:
    """Joins one switch's replies that come in parts. A reply whose last part never comes is never read."""

    def __init__(self) -> None:
        self._unfinished: dict[int, tuple[int, bytearray]] = {}  # by type

    def add(self, xid: int, message: bytes) -> m.Event | None:
        kind, flags = _MULTIPART.unpack_from(message)
        if kind not in (ofp.OFPMP_PORT_STATS, ofp.OFPMP_FLOW, ofp.OFPMP_METER, ofp.OFPMP_METER_FEATURES):
            return None
        earlier_xid, body = self._unfinished.pop(kind, (xid, bytearray()))
        if earlier_xid != xid:
            body.clear()
        body += memoryview(message)[_MULTIPART.size :]
        if len(body) > MAX_REPLY_BYTES:
            raise ProtocolError(f"a reply is over the limit of {MAX_REPLY_BYTES >> 20} MB")
        if flags & ofp.OFPMPF_REPLY_MORE:
            self._unfinished[kind] = xid, body
            return None
        if len(body) % 8:
            raise ProtocolError("a statistics reply ends within an entry")
        if kind == ofp.OFPMP_PORT_STATS:
            return _ports(body)
        if kind == ofp.OFPMP_FLOW:
            return _flows(xid, body)
        return _meters(body) if kind == ofp.OFPMP_METER else _meter_features(body)


def _ports(body: bytearray) -> m.PortCounters:
    if len(body) % ofp.OFP_PORT_STATS_SIZE:
        raise ProtocolError("a port statistics reply ends within an entry")
    words = np.frombuffer(body, ">u8").reshape(-1, _PORT_WORDS)[:, :5].astype(np.uint64)
    return m.PortCounters(words[:, 0] >> 32, words[:, 1:])


def _flows(xid: int, body: bytearray) -> m.FlowCounters:
    words, halves = np.frombuffer(body, ">u8"), np.frombuffer(body, ">u2").reshape(-1, 4)
    starts = _entry_starts(halves[:, 0], _FLOW_MATCH + 1)
    ends = starts + halves[starts, 0] // 8
    at = starts + _FLOW_MATCH + (halves[starts + _FLOW_MATCH, 1].astype(np.int64) + 7) // 8
    for _ in range(_MAX_INSTRUCTIONS):
        at, ends = at[at != ends], ends[at != ends]
        if not len(at):
            cookies, packets = (
                words[starts + offset].astype(np.uint64) for offset in (_FLOW_COOKIE, _FLOW_PACKETS)
            )
            return m.FlowCounters(xid, cookies, packets)
        if (at > ends).any():
            break
        at = at + halves[at, 1] // 8
    raise ProtocolError("a flow entry's match or instruction has an impossible length")


def _meters(body: bytearray) -> m.MeterCounters:
    words, halves = np.frombuffer(body, ">u8"), np.frombuffer(body, ">u2").reshape(-1, 4)
    starts = _entry_starts(halves[:, 2], _METER_BANDS)
    has_band = halves[starts, 2] >= ofp.OFP_METER_STATS_SIZE + ofp.OFP_METER_BAND_STATS_SIZE
    dropped = (
        words[(starts + _METER_BANDS * has_band)[:, None] + [0, 1]].astype(np.uint64) * has_band[:, None]
    )
    return m.MeterCounters(words[starts].astype(np.uint64) >> 32, dropped)


def _meter_features(body: bytearray) -> m.MeterFeatures:
    if len(body) < ofp.OFP_METER_FEATURES_SIZE:
        raise ProtocolError("the meter features are cut short")
    count, bands, capabilities, _, _ = struct.unpack_from(ofp.OFP_METER_FEATURES_PACK_STR, body)
    needed = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    able = bands & (1 << ofp.OFPMBT_DROP) and capabilities & needed == needed
    return m.MeterFeatures(min(count, ofp.OFPM_MAX) if able else 0)


def _entry_starts(lengths: np.ndarray, min_words: int) -> np.ndarray:
    """The word at which each entry starts. `lengths` has each word's would-be length field, in bytes."""
    steps = np.where(lengths % 8 == 0, lengths // 8, 0).astype(np.uint16).data
    starts, at, end = [], 0, len(steps)
    while at < end and (step := steps[at]) >= min_words:
        starts.append(at)
        at += step
    if at != end:
        raise ProtocolError("an entry in a statistics reply has an impossible length")
    return np.array(starts, np.int64)
