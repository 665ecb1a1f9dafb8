"""Keeps environments that draw with pygame from looking for a screen or a sound card."""

import os


def run_headless() -> None:
    """Call it before one is imported. SDL prints an error for each device that it cannot find."""
    # Not `dummy` first: it has no OpenGL, and some environments take it to mean "draw nothing".
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen,dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
