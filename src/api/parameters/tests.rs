//! What parameters become, and what is refused.
