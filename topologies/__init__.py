"""The sealed Mininet lab."""
