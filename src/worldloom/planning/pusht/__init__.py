"""Push-T as a task."""
