"""The program reasoner, which runs a question's program on what probes read from slots."""
