//! One engine process and its pipes, held to deadlines and replaced when it fails.

use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use shakmaty::{Chess, Move};

use super::protocol::{Analysis, Budget, parse_analysis, parse_option};
use crate::chess::{Game, fen, parse_uci, uci};
use crate::formats::Lines;
use crate::support::progress::warn;
use crate::support::text::printable;

const START_PATIENCE: Duration = Duration::from_secs(30);
/// An engine that says more than this about one position is taken to have failed.
const MAX_REPLY_LINES: usize = 1 << 20;
const ATTEMPTS: usize = 3;

/// How to start an engine.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub program: PathBuf,
    /// UCI options by name, each checked against what the engine declares.
    pub options: Vec<(&'static str, String)>,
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

    /// The engine's move, or `None` if it answers with an illegal one. It keeps what it learned
    /// earlier in the game, as in any match: a weakened Stockfish is much weaker still without that.
    pub fn best_move(
        &mut self,
        game: &Game,
        budget: Budget,
        is_new_game: bool,
    ) -> Result<Option<Move>> {
        let mut request = String::from(if is_new_game { "ucinewgame\n" } else { "" });
        request += &format!("position fen {} moves", fen(&game.positions()[0]));
        request.extend(game.moves().iter().map(|&played| format!(" {}", uci(played))));
        request += &format!("\ngo {budget}\n");
        self.ask(&request, budget.patience(1), |output| {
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
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Ctrl-C is ours to handle. The engine still ends with us, when its input closes.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let input = child.stdin.take().expect("standard input is piped");
        let replies = collect_replies(child.stdout.take().expect("standard output is piped"));
        let mut process = Self { child, input, replies };

        let greeting = process.exchange("uci\n", START_PATIENCE);
        let greeting = greeting.with_context(|| format!("{program} does not speak UCI"))?;
        let name = greeting.iter().find_map(|line| line.strip_prefix("id name "));
        let name = printable(name.unwrap_or(&program.to_string()));
        let declared: Vec<_> = greeting.iter().filter_map(|line| parse_option(line)).collect();
        let mut request = String::new();
        for (option, value) in &launcher.options {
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
fn collect_replies(output: ChildStdout) -> Receiver<Vec<String>> {
    let (sender, replies) = channel();
    std::thread::spawn(move || {
        let (mut lines, mut reply) = (Lines::new(BufReader::new(output)), Vec::new());
        while let Ok(Some(line)) = lines.next_line()
            && reply.len() < MAX_REPLY_LINES
        {
            let is_last = ["uciok", "readyok", "bestmove"].iter().any(|end| line.starts_with(end));
            reply.push(line);
            if is_last && sender.send(std::mem::take(&mut reply)).is_err() {
                break;
            }
        }
    });
    replies
}
