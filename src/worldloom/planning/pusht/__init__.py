"""Push-T's goals, trials and ceilings."""
