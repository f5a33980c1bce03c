//! The virtual GPU through its public API. Each faulty kernel has a twin that must pass in silence.

mod arithmetic;
mod barriers;
mod bounds;
mod collectives;
mod conversions;
mod definedness;
mod device;
mod harness;
mod ordering;
mod races;
mod rare_arithmetic;
mod streams;
