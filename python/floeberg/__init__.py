"""A local server for S3 Tables, Glue federation and Iceberg REST, for tests and scripts."""

from floeberg._server import Server

__all__ = ["Server"]
