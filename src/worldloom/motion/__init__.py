"""Masks, optical flow, point tracks and FDCE."""
