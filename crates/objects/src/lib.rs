//! Keys over blobs: put, get, list, multipart, trash, reclaim.
