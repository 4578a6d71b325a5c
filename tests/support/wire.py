"""OpenFlow 1.3 messages as a switch sends them, packed by hand from the specification."""

import socket
import struct


def message(kind, body=b"", xid=1, version=4):
    return struct.pack("!BBHI", version, kind, 8 + len(body), xid) + body


def multipart(kind, body, xid=1, more=False):
    return message(19, struct.pack("!HH4x", kind, more) + body, xid)


def flow_entry(cookie, packets, match_fields=1, instruction_length=8):
    fields = struct.pack("!II", 0x80000004, 1) * match_fields
    match = struct.pack("!HH", 1, 4 + len(fields)) + fields + bytes(4)
    rest = match + struct.pack("!HHB3x", 1, instruction_length, 3)
    return struct.pack("!HBxIIHHHH4xQQQ", 48 + len(rest), 0, 1, 0, 1, 0, 0, 0, cookie, packets, 0) + rest


def flows(entries, **options):
    return multipart(1, b"".join(entries), **options)


def packet_in(port, frame):
    match = struct.pack("!HHIQII", 1, 24, 0x80000408, 0, 0x80000004, port)
    return message(10, struct.pack("!IHBBQ", 2**32 - 1, len(frame), 1, 0, 0) + match + bytes(2) + frame)


class WireSwitch:
    """Speaks the handshake to a controller on loopback, then whatever a test gives it."""

    def __init__(self, port, dpid):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=10)
        self._stream = self.socket.makefile("rb")
        self.socket.sendall(message(0))
        features = struct.pack("!QIBB2xII", dpid, 0, 254, 0, 0, 0)
        self.socket.sendall(message(6, features, self.expect(5)))
        self.socket.sendall(multipart(13, b"", self.expect(18)))

    def expect(self, kind):
        """The xid of the next message of that kind, or None if the controller closes first."""
        try:
            while header := self._stream.read(8):
                _, found, length, xid = struct.unpack("!BBHI", header)
                self._stream.read(length - 8)
                if found == kind:
                    return xid
        except ConnectionResetError:
            pass
        return None

    def is_served(self):
        self.socket.sendall(message(2, xid=77))
        return self.expect(3) == 77

    def close(self):
        self._stream.close()
        self.socket.close()
