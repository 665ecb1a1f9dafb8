"""Simulators that write data sets in the formats that users bring."""
