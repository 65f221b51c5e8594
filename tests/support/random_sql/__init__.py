"""Random statements in four engines, with maintenance between them. See docs/contributing.md."""
