"""The fixtures that run the real bot against the simulator."""
