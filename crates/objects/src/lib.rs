//! Rewrites relocatable objects and encodes linked images.
