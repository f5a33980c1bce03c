//! The parser through its public API.

use truewarp_ptx::{Body, Error, Linkage, MAX_NESTING, Module, Operand, Position, StateSpace, parse};

const HEADER: &str = ".version 8.0 .target sm_90 .address_size 64 ";

const SAMPLE: &str = r#"// A little of everything.
.version 8.3
.target sm_90a, debug
.address_size 64
.extern .func (.param .b32 status) report(.param .b64 text, .param .b64 values);
.global .align 4 .u32 table[][2] = {{1, 2}, {0x10, -4}, {010, 0b11}};
.global .attribute(.managed) .u64 pointers[2] = {generic(table)+8, 0xff00(table)};
.const .f64 scale = -1.5e+2;
.extern .shared .align 16 .b8 dynamic[];
.weak .func (.reg .b32 doubled) twice(.reg .b32 value) { add.s32 doubled, value, value; ret; }
.alias again, twice;
.visible .entry main(.param .u64 .ptr .global .align 16 data, .param .align 8 .b8 rest[24])
.maxntid 128, 1, 1 .minnctapersm 2
{
    .reg .pred %p<2>; .reg .b32 %r<4>; .reg .b64 %rd<2>;
    .loc 1 30 3
    .loc 2 8 1, function_name $L__name1, inlined_at 1 30 3
    .loc 2 4 2, function_name $L__name0+1, inlined_at 2 8 1
    mov.u32 %r1, %tid.x; /* a comment
    over two lines */
    .pragma "nounroll";
$L__top:
    ld.global.L1::no_allocate.v2.f32 {%r2, _}, [%rd1+-8];
    shfl.sync.up.b32 %r3|%p1, %r2, 0f3F800000, 0, -1;
    @!%p1 bra $L__top;
    { .param .b64 text; .param .b32 status;
      shape: .callprototype (.param .b32 _) _ (.param .b64 _);
      call.uni (status), report, (text, data); }
    cases: .branchtargets $L__top, $L__end;
$L__end:
}
.file 1 "main.cu", 1700000000, 512
.file 2 "C:\\lib\\warp.cuh"
.section .debug_str { $L__name0: .b8 95, 102, 0 $L__name1: .b8 103, 0 }
.section .debug_info { .b32 .debug_abbrev .b64 $L__end-$L__top, table+4 .b16 -1 }
"#;

fn body<'a>(module: &Module<'a>) -> Body<'a> {
    module.entry("main").unwrap().parse_body().unwrap()
}

/// Parses every body and section too.
fn parse_all(text: &str) -> Result<(), Error> {
    let module = parse(text)?;
    let strings = module.parse_section("debug_str")?;
    module.parse_section("debug_info")?;
    for function in module.functions.iter().filter(|function| function.body.is_some()) {
        let locations = function.parse_body()?.locations;
        locations.iter().filter_map(|at| at.function_name).for_each(|name| _ = strings.string(name));
    }
    Ok(())
}

#[test]
fn a_bad_body_spoils_only_itself() {
    let text =
        HEADER.to_owned() + ".entry bad() { ) /* } */ // }\n .pragma \"}\"; {} } .entry main() { ret; }";
    let module = parse(&text).unwrap();
    assert!(module.entry("bad").unwrap().parse_body().is_err());
    assert_eq!(body(&module).instructions[0].position, Position { line: 2, column: 36 });
}

#[test]
fn declarations() {
    let module = parse(SAMPLE).unwrap();
    assert_eq!(
        (module.version, &module.target[..], module.address_size),
        ((8, 3), &["sm_90a", "debug"][..], 64)
    );
    let [table, pointers, scale, dynamic] = &module.variables[..] else { panic!("expected four variables") };
    let row = |a, b| Operand::Vector(vec![Operand::Integer(a), Operand::Integer(b)]);
    assert_eq!(table.initializer, Some(Operand::Vector(vec![row(1, 2), row(16, -4), row(8, 3)])));
    assert_eq!((table.bytes, pointers.managed), (Some(24), true));
    assert_eq!(scale.initializer, Some(Operand::Double((-150f64).to_bits())));
    assert_eq!((dynamic.space, dynamic.linkage, dynamic.bytes), (StateSpace::Shared, Linkage::Extern, None));
    let main = module.entry("main").unwrap();
    assert_eq!(
        main.parameters.iter().map(|it| (it.align, it.bytes)).collect::<Vec<_>>(),
        [(8, Some(8)), (8, Some(24))]
    );
    assert_eq!(main.directives, [("maxntid", vec![128, 1, 1]), ("minnctapersm", vec![2])]);
    assert!(module.functions[0].body.is_none() && module.entry("twice").is_none());
    assert_eq!(module.aliases, [("again", "twice")]);
}

#[test]
fn instructions() {
    let module = parse(SAMPLE).unwrap();
    let body = body(&module);
    let [_, load, shuffle, branch, call] = &body.instructions[..] else {
        panic!("expected five instructions")
    };
    assert_eq!((load.mnemonic().as_str(), load.position.line), ("ld.global.L1::no_allocate.v2.f32", 23));
    assert_eq!(load.operands[1], Operand::Address(vec![Operand::Offset(Box::new(Operand::Register(2)), -8)]));
    assert_eq!(
        shuffle.operands[2..],
        [Operand::Single(0x3f80_0000), Operand::Integer(0), Operand::Integer(-1)]
    );
    assert_eq!(branch.guard, Some(Operand::Not(Box::new(Operand::Register(4)))));
    assert_eq!(branch.operands, [Operand::Label(1)]);
    assert_eq!(call.operands[2], Operand::List(vec![Operand::Variable(0), Operand::Parameter(0)]));
    assert_eq!(body.target_lists[1], ("cases", vec![Operand::Label(1), Operand::Label(5)]));
    assert_eq!(body.pragmas, [(1, "nounroll")]);
}

#[test]
fn inlined_locations_form_a_chain() {
    let module = parse(SAMPLE).unwrap();
    let (body, strings) = (body(&module), module.parse_section("debug_str").unwrap());
    let chain: Vec<_> = body
        .inline_chain(body.instructions[0].location.unwrap())
        .map(|at| {
            (module.files[&at.file].as_str(), at.line, at.function_name.and_then(|it| strings.string(it)))
        })
        .collect();
    let header = r"C:\lib\warp.cuh";
    assert_eq!(chain, [(header, 4, Some("f")), (header, 8, Some("g")), ("main.cu", 30, None)]);
}

#[test]
fn braces_scope_registers_and_labels() {
    let text = HEADER.to_owned()
        + ".entry main() { .reg .b32 %r<2>; use %r1, end; { .reg .pred %r1; use %r1, end; end: } use %r1, %r2; end: }";
    let module = parse(&text).unwrap();
    let body = body(&module);
    let operands: Vec<_> = body.instructions.iter().map(|it| &it.operands[..]).collect();
    assert_eq!(operands[0], [Operand::Register(0), Operand::Label(3)]);
    assert_eq!(operands[1], [Operand::Register(1), Operand::Label(2)]);
    assert_eq!(operands[2], [Operand::Register(0), Operand::Symbol("%r2")]);
}

#[test]
fn errors_give_a_line_and_column() {
    let cases = [
        ("\n.entry f() {\n  add.s32 %r1 %r2; }", "line 3, column 15: expected `;`, found `%r2`"),
        ("\n.entry f() { a: a: }", "line 2, column 17: `a` is declared twice"),
        ("\n.entry f() {", "line 2, column 12: this `{` is never closed"),
        ("\n.global .align 3 .b8 x;", "line 2, column 16: expected a power of two, found `3`"),
        ("\n.global .b64 x[0x4000000000000000];", "line 2, column 35: the size of `x` overflows"),
        (
            "\n.global .b64 x = 99999999999999999999;",
            "line 2, column 18: expected a number, found `99999999999999999999`",
        ),
        ("\n /* open", "line 2, column 2: unterminated comment"),
        ("\né", "line 2, column 1: unexpected byte 0xc3"),
    ];
    for (text, wanted) in cases {
        assert_eq!(parse_all(&(HEADER.to_owned() + text)).unwrap_err().to_string(), wanted);
    }
}

#[test]
fn nesting_is_limited_and_declared_sizes_cost_nothing() {
    let scopes = |depth: usize| format!("{HEADER} .entry main() {}{}", "{".repeat(depth), "}".repeat(depth));
    assert!(parse_all(&scopes(MAX_NESTING)).is_ok());
    assert!(parse_all(&scopes(MAX_NESTING + 1)).unwrap_err().message.contains("nest deeper"));
    for opener in ["{", "[", "(", "!", "generic(", "1("] {
        let text = format!("{HEADER} .global .b8 x = {}", opener.repeat(100_000));
        assert!(parse(&text).unwrap_err().message.contains("nest deeper"));
    }
    let text = HEADER.to_owned() + ".entry main() { .reg .b32 %r<4000000000>; use %r3999999999; }";
    assert_eq!(body(&parse(&text).unwrap()).registers.len(), 1);
}

#[test]
fn mutated_text_parses_or_fails_within_its_lines() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for _ in 0..10_000 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] = bytes[from],
                2 => bytes.truncate(at + 1),
                _ => drop(bytes.splice(at..at, SAMPLE.bytes().skip(from).take(20))),
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        match parse_all(&text) {
            Ok(()) => parsed += 1,
            Err(error) => assert!(error.position.line as usize <= text.split('\n').count(), "{error}"),
        }
    }
    assert!((100..9000).contains(&parsed), "{parsed} mutants parsed");
}

#[test]
fn the_escapes_in_a_path_are_decoded() {
    for (written, path) in [
        (r#""Gr\303\266\303\237e/\346\227\2451.cu""#, "Größe/日1.cu"),
        (r#""a\\303\"\tb""#, "a\\303\"\tb"),
        (r#""/\303\251" "\303\250.cu""#, "/é/è.cu"),
        (r#""/src" "/usr/a.h""#, "/usr/a.h"),
        (r#""é\351\7""#, "é\u{fffd}\\7"),
    ] {
        assert_eq!(parse(&format!("{HEADER} .file 1 {written}")).unwrap().files[&1], path);
    }
}
