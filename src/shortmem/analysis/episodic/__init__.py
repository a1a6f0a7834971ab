"""What Efroni et al. define, computed exactly on a model."""
