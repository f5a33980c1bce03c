//! A parser for NVIDIA's PTX.
