//! What stages resolve to, and what is refused.
