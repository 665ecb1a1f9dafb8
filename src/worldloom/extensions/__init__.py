"""Our own methods, which no paper describes."""
