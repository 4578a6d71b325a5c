"""One switch's connection: os-ken's Datapath with bulk reads, a bounded outbox and a real close."""

import contextlib
import queue
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any

import os_ken.base.app_manager  # noqa: F401  (os-ken's controller module imports cleanly only after it)
from os_ken.controller import ofp_event
from os_ken.controller.controller import Datapath
from os_ken.controller.handler import MAIN_DISPATCHER
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from weirgate.controller_apps.openflow import messages as m
from weirgate.controller_apps.openflow.replies import (
    ProtocolError,
    Statistics,
    check_hello,
    multipart_type,
    read_packet_in,
)
from weirgate.controller_apps.openflow.requests import encode

# After this much silence the switch gets an echo request, and after as much again it is dropped.
SILENCE_S = 5.0
MAX_WAITING_BATCHES = 2_000

_HEADER = struct.Struct(ofp.OFP_HEADER_PACK_STR)
# os-ken reads these without following any length that has not been checked here.
_FOR_OS_KEN = {
    ofp.OFPT_HELLO,
    ofp.OFPT_ERROR,
    ofp.OFPT_ECHO_REQUEST,
    ofp.OFPT_FEATURES_REPLY,
    ofp.OFPT_PORT_STATUS,
    ofp.OFPT_BARRIER_REPLY,
    ofp.OFPT_MULTIPART_REPLY,
}


class Connection(Datapath):
    def __init__(
        self, stream: socket.socket, address: Any, deliver: Callable[["Connection", list[m.Event]], None]
    ) -> None:
        self.events: list[m.Event] = []  # read, and not yet delivered
        self.tables = 0
        super().__init__(stream, address)
        self.socket.settimeout(SILENCE_S)
        self._deliver = deliver
        self._outbox: queue.SimpleQueue[bytes | list[tuple[int, m.Request]] | None] = queue.SimpleQueue()
        self._statistics = Statistics()
        self._reason: str | None = None

    @property
    def peer(self) -> str:
        return f"{self.address[0]}:{self.address[1]}"

    def submit(self, requests: list[tuple[int, m.Request]] | bytes) -> None:
        """Never blocks. A switch that does not keep up is dropped, and is patched when it returns."""
        if self._outbox.qsize() < MAX_WAITING_BATCHES:
            self._outbox.put(requests)
        else:
            self.drop("it does not read what is sent to it")

    def send(self, buf: bytes, close_socket: bool = False) -> bool:
        self.submit(bytes(buf))
        if close_socket:  # os-ken asks for this only when it refuses a hello
            self._reason = (
                "it does not speak OpenFlow 1.3; on Open vSwitch, add OpenFlow13 to the bridge's protocols"
            )
            self._outbox.put(None)
        return True

    def drop(self, reason: str) -> None:
        self._reason = self._reason or reason
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def serve(self) -> None:
        writer = threading.Thread(target=self._write, name=f"write {self.peer}", daemon=True)
        writer.start()
        try:
            self.send_msg(parser.OFPHello(self))
            self._read()
        except ProtocolError as error:
            self.drop(str(error))
        except OSError as error:
            self.drop(error.strerror or "it has stopped answering")
        except Exception as error:  # os-ken's parsers fail in many ways on a message that is too short
            self.drop(f"it sent a malformed message ({type(error).__name__})")
        self.drop("it closed the connection")
        self._outbox.put(None)
        writer.join()
        self.socket.close()
        self._deliver(self, [m.Disconnected(self._reason or "")])

    def _write(self) -> None:
        try:
            while (batch := self._outbox.get()) is not None:
                self.socket.sendall(
                    batch if isinstance(batch, bytes) else b"".join(encode(*each) for each in batch)
                )
        except OSError as error:
            self.drop(error.strerror or "it does not read what is sent to it")
        finally:
            self.drop("a request to it could not be written")

    def _read(self) -> None:
        data = b""
        while received := self._receive():
            data, at = data + received, 0
            while len(data) - at >= _HEADER.size:
                version, kind, length, xid = _HEADER.unpack_from(data, at)
                negotiating = kind in (ofp.OFPT_HELLO, ofp.OFPT_ERROR) and self.id is None
                if length < _HEADER.size or (version != ofp.OFP_VERSION and not negotiating):
                    raise ProtocolError("what it sent is not OpenFlow 1.3")
                if at + length > len(data):
                    break
                self._take(version, kind, xid, data[at : at + length])
                at += length
            data = data[at:]
            if self.events:
                events, self.events = self.events, []
                self._deliver(self, events)

    def _receive(self) -> bytes:
        try:
            return self.socket.recv(1 << 18)
        except TimeoutError:
            if self.state != MAIN_DISPATCHER:
                raise
            self.send_msg(parser.OFPEchoRequest(self))
            return self.socket.recv(1 << 18)

    def _take(self, version: int, kind: int, xid: int, message: bytes) -> None:
        ready = self.state == MAIN_DISPATCHER
        if kind == ofp.OFPT_PACKET_IN:
            if ready:
                self.events.append(read_packet_in(message))
        elif kind == ofp.OFPT_MULTIPART_REPLY and multipart_type(message) != ofp.OFPMP_PORT_DESC:
            if (event := self._statistics.add(xid, message)) and ready:
                self.events.append(event)
        elif kind in _FOR_OS_KEN:
            if kind == ofp.OFPT_HELLO:
                check_hello(message)
            parsed = ofp_event.ofp_msg_to_ev(
                parser.msg_parser(self, version, kind, len(message), xid, message)
            )
            for handler in list(self.ofp_brick.get_handlers(parsed, self.state)):
                handler(parsed)
        elif kind > ofp.OFPT_METER_MOD:
            raise ProtocolError(f"it sent a message of unknown type {kind}")
