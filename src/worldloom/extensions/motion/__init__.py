"""The encoder `motion`: slots under masks learned from what moves before a fixed camera."""
