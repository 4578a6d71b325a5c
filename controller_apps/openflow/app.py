"""The os-ken app. It accepts switches, leaves the handshake to os-ken, and only translates and queues."""

import socket
import threading
from collections.abc import Callable
from typing import Any

from os_ken.base import app_manager
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_handler
from os_ken.controller.ofp_handler import OFPHandler
from os_ken.ofproto import ofproto_protocol
from os_ken.ofproto import ofproto_v1_3 as ofp

from weirgate.controller_apps.openflow import messages as m
from weirgate.controller_apps.openflow.connection import Connection

MAX_CONNECTIONS = 1_000


class SwitchApp(OFPHandler):
    """Its handlers run on each connection's own thread, so a switch's events keep their order."""

    def __init__(self, listener: socket.socket, deliver: Callable[[Connection, list[m.Event]], None]) -> None:
        super().__init__()
        self.logger.disabled = True  # whatever matters reaches the log as the reason for a disconnection
        self._listener = listener
        self._deliver = deliver
        self._connections: set[Connection] = set()
        self._stopping = threading.Event()

    def start(self) -> None:
        ofproto_protocol.set_app_supported_versions([ofp.OFP_VERSION])
        app_manager.register_app(self)
        threading.Thread(target=self._accept, name="accept", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        for connection in list(self._connections):
            connection.drop("the controller is stopping")
        app_manager.unregister_app(self)

    @set_ev_handler(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def switch_features_handler(self, event: Any) -> None:
        connection = event.msg.datapath
        if event.msg.auxiliary_id:
            connection.drop("auxiliary connections are not used")
        connection.tables = event.msg.n_tables
        super().switch_features_handler(event)

    @set_ev_handler(ofp_event.EventOFPPortDescStatsReply, CONFIG_DISPATCHER)
    def multipart_reply_handler(self, event: Any) -> None:
        connection = event.msg.datapath
        super().multipart_reply_handler(event)
        if connection.state == MAIN_DISPATCHER:
            ports = tuple(_port_state(port) for port in connection.ports.values())
            connection.events.append(m.Connected(connection.peer, connection.tables, ports))

    @set_ev_handler(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)
    def port_status_handler(self, event: Any) -> None:
        event.msg.datapath.events.append(_port_state(event.msg.desc, event.msg.reason == ofp.OFPPR_DELETE))

    @set_ev_handler(ofp_event.EventOFPBarrierReply, MAIN_DISPATCHER)
    def barrier_handler(self, event: Any) -> None:
        event.msg.datapath.events.append(m.Confirmed(event.msg.xid))

    @set_ev_handler(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def error_msg_handler(self, event: Any) -> None:
        error = event.msg
        reason = (
            "an experimenter error"
            if error.code is None
            else ofp.ofp_error_code_to_str(error.type, error.code)
        )
        error.datapath.events.append(m.Refused(error.xid, reason))

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                stream, address = self._listener.accept()
                if len(self._connections) >= MAX_CONNECTIONS:
                    stream.close()
                    continue
                connection = Connection(stream, address, self._deliver)
            except OSError:
                self._stopping.wait(0.1)  # stopping, or out of file descriptors for now
                continue
            self._connections.add(connection)
            threading.Thread(
                target=self._serve, args=[connection], name=f"read {connection.peer}", daemon=True
            ).start()

    def _serve(self, connection: Connection) -> None:
        connection.serve()
        self._connections.discard(connection)


def _port_state(port: Any, removed: bool = False) -> m.PortState:
    down = removed or port.config & ofp.OFPPC_PORT_DOWN or port.state & ofp.OFPPS_LINK_DOWN
    return m.PortState(port.port_no, port.name.decode(errors="replace"), not down)
