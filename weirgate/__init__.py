"""An OpenFlow controller that defends IoT and industrial networks."""

__version__ = "0.1.0"
