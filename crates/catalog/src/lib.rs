//! Buckets, namespaces, tables, views and principals: authorises and commits.
