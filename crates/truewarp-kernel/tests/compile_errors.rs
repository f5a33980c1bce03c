//! What the macros refuse, and in what words. `TRYBUILD=overwrite` rewrites the expected messages.

#[test]
fn mistakes_get_clear_errors() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/rejected/*.rs");
    // With one of these, trybuild builds where it would only check, and so evaluates constants.
    cases.pass("tests/accepted/*.rs");
}
