//! A temporary folder to run the program in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use chessformer::chess::{Label, fen, random_positions};
use chessformer::data::{Dataset, Split};
use serde_json::Value;

pub const MATE_IN_ONE: &str = "6k1/5ppp/8/8/8/8/8/R5K1 w - - 0 1";

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chessformer"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command.env("CHESSFORMER_LEARNING", self.path("learning.json"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Standard output and standard error of a command that must succeed.
    #[track_caller]
    pub fn succeed(&self, arguments: &str, input: impl AsRef<[u8]>) -> (String, String) {
        let output = self.run(arguments, input);
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{arguments}: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("--json {arguments}"), "").0).unwrap()
    }

    /// Runs a command that must fail without a panic, and say `complaint`.
    #[track_caller]
    pub fn fail(&self, arguments: &str, complaint: &str) {
        let output = self.run(arguments, "");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments}: {:?} {stderr}",
            output.status
        );
        assert!(stderr.contains(complaint), "{arguments}: {stderr}");
    }

    /// Starts a command, and returns once the file `name` has at least `bytes`.
    pub fn start_until(&self, arguments: &str, name: &str, bytes: u64) -> Child {
        let (child, started) = (self.command(arguments).spawn().unwrap(), Instant::now());
        while !self.path(name).metadata().is_ok_and(|file| file.len() >= bytes) {
            assert!(started.elapsed() < Duration::from_secs(120), "{name} never came");
            std::thread::sleep(Duration::from_millis(2));
        }
        child
    }

    pub fn write_positions(&self, name: &str, count: usize, seed: u64) {
        self.write(
            name,
            random_positions(count, seed)
                .iter()
                .map(|position| fen(position) + "\n")
                .collect::<String>(),
        );
    }

    #[cfg(unix)]
    pub fn write_script(&self, name: &str, body: &str) {
        // Written by a child, since a file that another test's fork holds open cannot be run.
        let mut writer = Command::new("sh");
        writer.args(["-c", "printf '#!/bin/sh\\n%s' \"$1\" > \"$0\" && chmod +x \"$0\""]);
        assert!(writer.arg(self.path(name)).arg(body).status().unwrap().success());
    }

    /// The training and validation labels of a folder of shards.
    pub fn shards(&self, folder: &str) -> [Vec<Label>; 2] {
        let Dataset { train, validation, .. } = Dataset::open(&self.path(folder)).unwrap();
        [train, validation]
            .map(|split: Split| (0..split.len()).map(|at| split.label(at).unwrap()).collect())
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Varied games from the built-in openings, as PGN.
pub fn write_games(sandbox: &Sandbox, name: &str, games: usize) {
    sandbox.json(&format!("eval --opponent random --games {games} --pgn {name}"));
}
