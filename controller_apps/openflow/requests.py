"""Writes the logic's requests as OpenFlow 1.3, with os-ken's message classes."""

from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from weirgate.controller_apps.openflow import messages as m
from weirgate.detectors.headers import SNAP_BYTES

_PROTOCOL = ProtocolDesc(ofp.OFP_VERSION)
_ANYWHERE = {"table_id": ofp.OFPTT_ALL, "out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}


def encode(xid: int, request: m.Request) -> bytes:
    message = _message(request)
    message.set_xid(xid)
    message.serialize()
    return bytes(message.buf)


def _message(request: m.Request) -> Any:
    match request:
        case m.ReadPorts():
            return parser.OFPPortStatsRequest(_PROTOCOL)
        case m.ReadMeters():
            return parser.OFPMeterStatsRequest(_PROTOCOL)
        case m.ReadFlows(polled_only):
            polled = m.COOKIE_POLLED * polled_only
            return parser.OFPFlowStatsRequest(
                _PROTOCOL, cookie=m.COOKIE_TAG | polled, cookie_mask=m.COOKIE_TAG_MASK | polled, **_ANYWHERE
            )
        case m.Entry():
            return _flow_mod(request)
        case m.DeleteEntry(cookie):
            return parser.OFPFlowMod(_PROTOCOL, cookie, 2**64 - 1, command=ofp.OFPFC_DELETE, **_ANYWHERE)
        case m.Barrier():
            return parser.OFPBarrierRequest(_PROTOCOL)
        case m.SendFrame(port, frame):
            actions = [parser.OFPActionOutput(port)]
            return parser.OFPPacketOut(_PROTOCOL, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, actions, frame)
        case m.SetMeter(meter, rate_pps, burst, exists):
            flags = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
            command = ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD
            return parser.OFPMeterMod(
                _PROTOCOL, command, flags, meter, [parser.OFPMeterBandDrop(rate_pps, burst)]
            )
        case m.DeleteMeter(meter):
            return parser.OFPMeterMod(_PROTOCOL, ofp.OFPMC_DELETE, meter_id=meter)
        case m.ReadMeterFeatures():
            return parser.OFPMeterFeaturesStatsRequest(_PROTOCOL)


def _flow_mod(entry: m.Entry) -> Any:
    instructions = []
    if entry.meter is not None:
        instructions.append(parser.OFPInstructionMeter(entry.meter))
    if entry.outputs:
        actions = [parser.OFPActionOutput(port, SNAP_BYTES) for port in entry.outputs]
        instructions.append(parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions))
    if entry.goto is not None:
        instructions.append(parser.OFPInstructionGotoTable(entry.goto))
    return parser.OFPFlowMod(
        _PROTOCOL,
        entry.cookie,
        table_id=entry.table,
        hard_timeout=entry.lease_s,
        priority=entry.priority,
        match=parser.OFPMatch(**dict(entry.match)),
        instructions=instructions,
    )
