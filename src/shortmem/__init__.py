"""Short-memory controllers for systems whose state is hidden."""
