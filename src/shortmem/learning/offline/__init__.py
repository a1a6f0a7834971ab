"""Learning from a log, where no new experience can be had."""
