"""The two ends of the bracket on the optimal value, and the search that narrows it."""
