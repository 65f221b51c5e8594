//! Lance datasets: their manifests, read and written.
