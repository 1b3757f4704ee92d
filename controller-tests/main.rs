//! The reconcilers against a real API server.
