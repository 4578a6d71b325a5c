"""OpenFlow 1.3 on the wire, and the plain messages that the logic sees instead."""
