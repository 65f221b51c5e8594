//! Scan planning: which data and delete files a filter needs.
