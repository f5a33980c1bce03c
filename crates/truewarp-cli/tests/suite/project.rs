//! A user's directory, with the fixtures in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const FILL: &str = "_Z4fillPi";
pub const RACE: &str = "_Z7reversePi";
pub const OVERRUN: &str = "_Z5countPi";
pub const BRANCH_ON_LOAD: &str = "_Z6choosePi";
pub const INCREMENT: &str = "_Z8bump_allPi";
pub const BAD_MASK: &str = "_Z4halfPi";
pub const SPIN: &str = "_Z4spinPi";

pub struct Project(TempDir);

impl Project {
    /// The path has a space in it, as many users' paths do.
    pub fn new() -> Self {
        let project = Self(tempfile::Builder::new().prefix("my project").tempdir().unwrap());
        for fixture in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
            let fixture = fixture.unwrap();
            fs::copy(fixture.path(), project.path(fixture.file_name())).unwrap();
        }
        project
    }

    /// With `./app` built from `app.c`.
    pub fn with_app() -> Self {
        let project = Self::new();
        project.decoy("libcuda.so.1", "app.c");
        project.cc("-g app.c libcuda.so.1 -Wl,-z,lazy -o app");
        project
    }

    /// With `./calls` built from `calls.c`.
    pub fn with_calls() -> Self {
        let project = Self::new();
        project.build_calls();
        project
    }

    pub fn build_calls(&self) {
        self.decoy("libcuda.so.1", "calls.c");
        self.cc("-g calls.c libcuda.so.1 -ldl -o calls");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn cc(&self, arguments: &str) {
        let output = Command::new("cc").args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Stands in for one of NVIDIA's libraries. It has the functions that `client` declares, and all
    /// of them abort. The runtime's symbols are versioned, as the real ones are.
    pub fn decoy(&self, soname: &str, client: &str) {
        let client = fs::read_to_string(self.path(client)).unwrap();
        let names = client.lines().filter_map(|line| line.strip_prefix("int cu")?.split('(').next());
        let source: String =
            names.map(|name| format!("void cu{name}(void) {{ __builtin_trap(); }}\n")).collect();
        fs::write(self.path("decoy.c"), source).unwrap();
        let version = if soname.starts_with("libcudart") { soname } else { "" };
        fs::write(self.path("versions"), format!("{version} {{ global: *; }};")).unwrap();
        self.cc(&format!("-shared -fPIC decoy.c -Wl,-soname,{soname},--version-script=versions -o {soname}"));
    }

    /// Another process writes it, since a descriptor that a parallel test inherits would make it busy.
    pub fn script(&self, name: &str, body: &str) {
        let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" > "$1""#;
        assert!(
            Command::new("sh")
                .args(["-c", write, "sh"])
                .arg(self.path(name))
                .arg(body)
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn truewarp(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_truewarp"));
        command.args(arguments).current_dir(&self.0).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    pub fn check_command(&self, arguments: &[&str]) -> Command {
        self.truewarp(&[&["check", "--json", "report.json"], arguments].concat())
    }

    #[track_caller]
    pub fn check(&self, arguments: &[&str]) -> Run {
        self.finish(self.check_command(arguments).output().unwrap())
    }

    /// Checks one launch of a kernel with this body. `%out` holds 64 unwritten words, and `%t` is the thread's number.
    #[track_caller]
    pub fn check_kernel(
        &self,
        options: &[&str],
        name: &str,
        body: &str,
        files: &str,
        shape: [u32; 2],
    ) -> Run {
        let ptx = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry {name}(.param .u64 out) {{
            .reg .pred %p<2>; .reg .b32 %r<4>, %t, %b; .reg .b64 %out; .shared .b32 tile[64];
            ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;\n{body}\nret; }}\n{files}"
        );
        self.write("kernels.ptx", ptx);
        let mut command = self.check_command(&[options, &["./app", name]].concat());
        command.env("BLOCKS", shape[0].to_string()).env("THREADS", shape[1].to_string());
        self.finish(command.output().unwrap())
    }

    /// Runs `truewarp compute-sanitizer` with the words of a line.
    #[track_caller]
    pub fn sanitize(&self, line: &str) -> Run {
        self.finish(self.truewarp(&["compute-sanitizer"]).args(line.split_whitespace()).output().unwrap())
    }

    #[track_caller]
    pub fn finish(&self, output: Output) -> Run {
        let here = format!("{}/", self.0.path().canonicalize().unwrap().display());
        let json = fs::read_to_string(self.path("report.json")).unwrap_or_default().replace(&here, "");
        Run {
            status: output.status.code().expect("truewarp itself survives"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
            json: serde_json::from_str(&json).unwrap_or_default(),
        }
    }
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

impl Run {
    /// Asserts the exit status and the findings, each written as `severity[kind]`.
    #[track_caller]
    pub fn gives(self, status: i32, findings: &[&str]) -> Self {
        let all = self.json["findings"].as_array().unwrap_or_else(|| panic!("no report:\n{}", self.stderr));
        let name =
            |it: &Value| format!("{}[{}]", it["severity"].as_str().unwrap(), it["kind"].as_str().unwrap());
        assert_eq!(all.iter().map(name).collect::<Vec<_>>(), findings, "{}", self.stderr);
        assert_eq!((self.status, &self.json["exit_status"]), (status, &status.into()), "{}", self.stderr);
        self
    }

    /// Asserts how each line starts that CTest would count as a defect, and that the summary agrees.
    #[track_caller]
    pub fn lists(self, headlines: &[&str]) -> Self {
        let defect =
            regex_lite::Regex::new("== ([A-Z][a-z]|.* (Race reported|Potential .* hazard))").unwrap();
        let found: Vec<_> = self.stdout.lines().filter(|line| defect.is_match(line)).collect();
        let agree =
            found.iter().zip(headlines).all(|(line, it)| line.starts_with(&format!("========= {it}")));
        assert!(
            agree && found.len() == headlines.len(),
            "not {headlines:?}:\n{}{}",
            self.stdout,
            self.stderr
        );
        self.prints(&format!("========= ERROR SUMMARY: {} error", headlines.len()))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }
}
