"""From counters and frames to evidence. Nothing here does I/O or reads a clock."""
