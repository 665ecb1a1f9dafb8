"""Question answering from slots, by ALOE."""
