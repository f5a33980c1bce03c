//! Embeds the shared library of a dependency. Not stable: it serves the `truewarp` command alone.
//!
//! Cargo builds a dependency of type `["cdylib", "rlib"]` in full before its dependants, for their
//! target and with their profile, from a path, Git or a registry alike. It names only the rlib, on
//! the compiler's command line, which a macro can read and a build script cannot. So the engine is
//! compiled once, and packaging needs no nested build.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use proc_macro::TokenStream;

/// `cdylib!(crate_name)` is `(&[u8], u64)`: the dependency's shared library and a hash of it.
///
/// The bytes are empty where no code is generated, as in `cargo check` and `cargo doc`.
#[proc_macro]
pub fn cdylib(name: TokenStream) -> TokenStream {
    let code = expand(&name.to_string()).unwrap_or_else(|problem| format!("compile_error!({problem:?})"));
    code.parse().expect("the expansion is an expression")
}

fn expand(name: &str) -> Result<String, String> {
    let arguments: Vec<_> = std::env::args_os().filter_map(|argument| argument.into_string().ok()).collect();
    if !arguments.iter().any(|argument| argument.starts_with("--emit=") && argument.contains("link")) {
        return Ok("(&[], 0)".into());
    }
    let rlib = arguments.iter().find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='));
    let library = Path::new(rlib.ok_or(format!("`{name}` is not a dependency"))?).with_extension("so");
    let bytes = std::fs::read(&library).map_err(|error| format!("{}: {error}", library.display()))?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    Ok(format!("(include_bytes!({library:?}), {})", hasher.finish()))
}
