//! One engine process and its pipes, held to deadlines and replaced when it fails.

use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use shakmaty::{Chess, Move, Position};

use super::protocol::{Analysis, Budget, clock_words, parse_analysis, parse_option};
use crate::chess::{Clock, Game, fen, parse_uci, uci};
use crate::formats::Lines;
use crate::support::progress::warn;
use crate::support::text::printable;

const START_PATIENCE: Duration = Duration::from_secs(30);
/// An engine that says more than this about one position is taken to have failed.
const MAX_REPLY_BYTES: usize = 32 << 20;
/// About what a line takes in memory beyond its text.
const LINE_BYTES: usize = 64;
/// How long past its time an engine is waited for.
const CLOCK_PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 3;

/// How to start an engine.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub program: PathBuf,
    pub setup: Setup,
}

impl Launcher {
    pub fn of(program: PathBuf) -> Self {
        Self { program, setup: Setup::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    /// For its command line.
    pub arguments: Vec<String>,
    /// UCI options by name, each checked against what the engine declares.
    pub options: Vec<(String, String)>,
}

impl Setup {
    /// Its parts, for the name of an engine.
    pub fn described(&self) -> impl Iterator<Item = String> {
        let options = self.options.iter().map(|(name, value)| format!("{name}={value}"));
        self.arguments.iter().cloned().chain(options)
    }
}

/// An engine that outlives its processes.
pub struct Engine {
    launcher: Launcher,
    name: String,
    process: Option<Process>,
}

impl Engine {
    pub fn start(launcher: Launcher) -> Result<Self> {
        let (process, name) = Process::start(&launcher)?;
        Ok(Self { launcher, name, process: Some(process) })
    }

    /// What the engine calls itself.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Ranks the best `lines` moves, which must also be the launcher's `MultiPV`. The engine first
    /// forgets all earlier searches, so the answer depends on the position alone.
    pub fn analyse(&mut self, position: &Chess, budget: Budget, lines: usize) -> Result<Analysis> {
        let request = format!("ucinewgame\nposition fen {}\ngo {budget}\n", fen(position));
        self.ask(&request, budget.patience(lines), |output| parse_analysis(output, position, lines))
    }

    /// Returns once the engine has forgotten its last game, and loaded whatever it needs.
    pub fn new_game(&mut self) -> Result<()> {
        self.ask("ucinewgame\nisready\n", START_PATIENCE, |_| Ok(()))
    }

    /// The engine's move, or `None` if it answers with an illegal one. It keeps what it learned
    /// earlier in the game, as in any match: a weakened Stockfish is much weaker still without that.
    pub fn best_move(
        &mut self,
        game: &Game,
        budget: Option<Budget>,
        clock: Option<&Clock>,
    ) -> Result<Option<Move>> {
        let mut request = format!("position fen {} moves", fen(&game.positions()[0]));
        request.extend(game.moves().iter().map(|&played| format!(" {}", uci(played))));
        request += "\ngo";
        request.extend(budget.map(|budget| format!(" {budget}")));
        request.extend(clock.map(|clock| format!(" {}", clock_words(clock))));
        let patience = match clock {
            Some(clock) => clock.limit(game.position().turn()) + CLOCK_PATIENCE,
            None => budget.map_or(START_PATIENCE, |budget| budget.patience(1)),
        };
        self.ask(&(request + "\n"), patience, |output| {
            let answer = output.last().and_then(|line| line.split_whitespace().nth(1));
            Ok(answer.and_then(|text| parse_uci(game.position(), text).ok()))
        })
    }

    fn ask<T>(
        &mut self,
        request: &str,
        patience: Duration,
        read: impl Fn(&[String]) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = || {
            let mut process = match self.process.take() {
                Some(process) => process,
                None => Process::start(&self.launcher)?.0,
            };
            let answer = read(&process.exchange(request, patience)?)?;
            self.process = Some(process);
            Ok(answer)
        };
        for _ in 1..ATTEMPTS {
            match attempt() {
                Err(error) => warn(format_args!("{error:#}; starting it again")),
                answer => return answer,
            }
        }
        attempt()
    }
}

struct Process {
    child: Child,
    input: ChildStdin,
    replies: Receiver<Vec<String>>,
}

impl Process {
    /// Returns the process, ready to search, and the engine's name.
    fn start(launcher: &Launcher) -> Result<(Self, String)> {
        let program = launcher.program.display();
        let mut command = Command::new(&launcher.program);
        command.args(&launcher.setup.arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Ctrl-C is ours to handle. The engine still ends with us, when its input closes.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let input = child.stdin.take().expect("standard input is piped");
        let (output, (sender, replies)) =
            (child.stdout.take().expect("standard output is piped"), sync_channel(1));
        let mut process = Self { child, input, replies };
        std::thread::Builder::new().spawn(|| collect_replies(output, sender))?;

        let greeting = process.exchange("uci\n", START_PATIENCE);
        let greeting = greeting.with_context(|| format!("{program} does not speak UCI"))?;
        let name = greeting.iter().find_map(|line| line.strip_prefix("id name "));
        let name = printable(name.unwrap_or(&program.to_string()));
        let declared: Vec<_> = greeting.iter().filter_map(|line| parse_option(line)).collect();
        let mut request = String::new();
        for (option, value) in &launcher.setup.options {
            // An engine ignores an unknown option or a value out of range without a word.
            let found = declared.iter().find(|(name, _)| name.eq_ignore_ascii_case(option));
            match found {
                // These two only tune speed, or repeat what an engine without them does.
                None if *option == "Hash" || (*option == "MultiPV" && value == "1") => continue,
                None => anyhow::bail!("{name} has no option {option}"),
                Some((_, Some(range))) => ensure!(
                    value.parse().is_ok_and(|number| range.contains(&number)),
                    "{name} takes {option} from {} to {}, not {value}",
                    range.start(),
                    range.end()
                ),
                Some((_, None)) => {}
            }
            let option = found.map_or(option, |(declared, _)| declared);
            request += &format!("setoption name {option} value {value}\n");
        }
        process.exchange(&(request + "isready\n"), START_PATIENCE)?;
        Ok((process, name))
    }

    fn exchange(&mut self, request: &str, patience: Duration) -> Result<Vec<String>> {
        let died = || anyhow!("the engine stopped running");
        self.input.write_all(request.as_bytes()).map_err(|_| died())?;
        self.replies.recv_timeout(patience).map_err(|error| match error {
            RecvTimeoutError::Timeout => {
                anyhow!("the engine gave no answer in {} seconds", patience.as_secs())
            }
            RecvTimeoutError::Disconnected => died(),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either call fails only when the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gathers output into whole replies on a thread of its own, so that the caller can time out.
fn collect_replies(output: ChildStdout, sender: SyncSender<Vec<String>>) {
    let (mut lines, mut reply, mut bytes) = (Lines::new(BufReader::new(output)), Vec::new(), 0);
    while let Ok(Some(line)) = lines.next_line()
        && bytes < MAX_REPLY_BYTES
    {
        let is_last = ["uciok", "readyok", "bestmove"].iter().any(|end| line.starts_with(end));
        bytes = if is_last { 0 } else { bytes + line.len() + LINE_BYTES };
        reply.push(line);
        if is_last && sender.send(std::mem::take(&mut reply)).is_err() {
            break;
        }
    }
}
