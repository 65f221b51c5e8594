//! SigV4, tokens and policy evaluation.
