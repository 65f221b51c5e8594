"""Random statements in four engines, with maintenance between them. See tests/README.md."""
