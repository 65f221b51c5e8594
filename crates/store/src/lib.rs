//! Records and transactions, on SQLite and PostgreSQL.
