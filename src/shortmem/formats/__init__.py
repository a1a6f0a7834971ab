"""Reading and writing: models, logs, policies and exports."""
