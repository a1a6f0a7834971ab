"""Controllers over blocks: their values, backups against them, and local improvement."""
