//! The macros of Truewarp's kernel language.
