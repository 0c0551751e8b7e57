//! A search in progress: its clock, the commands that arrive during it, and its `info` lines.

use std::collections::VecDeque;
use std::io::{BufReader, Read, Write, stdout};
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shakmaty::{Chess, Position};

use super::go::Go;
use crate::chess::{Score, uci};
use crate::engine::{Findings, Line, NeuralPlayer, Watcher};
use crate::formats::Lines;

/// A search says nothing until it has run this long, and then speaks at every step.
const QUIET: Duration = Duration::from_millis(100);

pub fn say(text: impl std::fmt::Display) {
    // A GUI that has gone closes our input too, and that ends the program.
    let _ = writeln!(stdout(), "{text}");
}

/// A line from the GUI, and when it came.
pub type Command = (String, Instant);

pub struct Commands {
    arriving: Receiver<Command>,
    /// What came during a search and waits for its end.
    deferred: VecDeque<Command>,
}

impl Commands {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        let (sender, arriving) = channel();
        std::thread::spawn(move || {
            let mut lines = Lines::new(BufReader::new(input));
            let refuse = |error: &std::io::Error| say(format_args!("info string error: {error}"));
            let mut arrivals = std::iter::from_fn(|| lines.next_line().inspect_err(refuse).ok()?);
            arrivals.try_for_each(|line| sender.send((line, Instant::now())))
        });
        Self { arriving, deferred: VecDeque::new() }
    }

    /// A command that had to wait for a search has its time counted from now.
    pub fn next(&mut self) -> Option<Command> {
        self.deferred
            .pop_front()
            .map(|(text, _)| (text, Instant::now()))
            .or_else(|| self.arriving.recv().ok())
    }
}

/// How findings are put into words.
pub struct Reporter<'a> {
    pub player: &'a NeuralPlayer,
    pub lines: usize,
    pub shows_wdl: bool,
    /// The result that the endgame tables give, which replaces the search's opinion.
    pub proven: Option<f32>,
    pub position: &'a Chess,
}

pub struct Watch<'a> {
    reporter: Reporter<'a>,
    began: Instant,
    time: Option<Duration>,
    time_of_an_evaluation: Duration,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    commands: &'a mut Commands,
    /// When the clock began to run: not while pondering.
    clock_began: Option<Instant>,
    is_infinite: bool,
    is_stopped: bool,
    has_begun: bool,
}

impl State<'_> {
    /// Whether the protocol forbids an answer until the GUI has spoken again.
    fn must_wait(&self) -> bool {
        !self.is_stopped && (self.is_infinite || self.clock_began.is_none())
    }

    fn obey(&mut self, command: Command) {
        let is_behind_a_search =
            || self.commands.deferred.iter().any(|(text, _)| text.starts_with("go"));
        match command.0.as_str() {
            "isready" => say("readyok"),
            "stop" | "ponderhit" if self.is_stopped || is_behind_a_search() => {
                self.is_stopped |= self.must_wait();
                self.commands.deferred.push_back(command);
            }
            "stop" => self.is_stopped = true,
            "ponderhit" => self.clock_began = self.clock_began.or(Some(command.1)),
            text => {
                self.is_stopped |= text == "quit";
                self.commands.deferred.push_back(command);
            }
        }
    }

    fn listen(&mut self) {
        while !self.is_stopped {
            match self.commands.arriving.try_recv() {
                Ok(command) => self.obey(command),
                // With the input closed, nobody is left to stop an endless search.
                Err(TryRecvError::Disconnected) if self.must_wait() => self.is_stopped = true,
                Err(_) => break,
            }
        }
    }
}

impl<'a> Watch<'a> {
    pub fn new(
        reporter: Reporter<'a>,
        (go, began): (&Go, Instant),
        time: Option<Duration>,
        time_of_an_evaluation: Duration,
        commands: &'a mut Commands,
    ) -> Self {
        let earlier = std::mem::take(&mut commands.deferred);
        let clock_began = Some(began).filter(|_| !go.ponders);
        let mut state = State {
            commands,
            clock_began,
            is_infinite: go.is_infinite,
            is_stopped: false,
            has_begun: false,
        };
        earlier.into_iter().for_each(|command| state.obey(command));
        Self { reporter, began, time, time_of_an_evaluation, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().expect("nothing panics while listening")
    }

    /// Reports the final findings, and returns once an answer may be given.
    pub fn finish(&self, findings: &Findings) {
        self.reporter.report(findings, self.began.elapsed());
        let mut state = self.state();
        while state.must_wait() {
            let Ok(command) = state.commands.arriving.recv() else { break };
            state.obey(command);
        }
    }
}

impl Watcher for Watch<'_> {
    fn allows(&self, evaluations: usize) -> bool {
        let mut state = self.state();
        // A search that is stopped at once still has the one pass that any answer needs.
        let is_first = !std::mem::replace(&mut state.has_begun, true);
        state.listen();
        let needed = self.time_of_an_evaluation.saturating_mul(evaluations as u32);
        let deadline = state.clock_began.zip(self.time);
        (is_first || !state.is_stopped)
            && deadline.is_none_or(|(began, time)| began.elapsed() + needed < time)
    }

    fn observe(&self, findings: &Findings) {
        if self.began.elapsed() > QUIET {
            self.reporter.report(findings, self.began.elapsed());
        }
    }
}

impl Reporter<'_> {
    fn report(&self, Findings { lines, depth, nodes }: &Findings, elapsed: Duration) {
        let (time, speed) = (elapsed.as_millis(), (*nodes as f64 / elapsed.as_secs_f64()) as u64);
        let hits = u8::from(self.proven.is_some());
        for (rank, line) in (1..).zip(lines.iter().take(self.lines)) {
            let moves: Vec<String> =
                line.moves.iter().map(|&legal| uci(legal).to_string()).collect();
            say(format_args!(
                "info depth {depth} seldepth {} multipv {rank} score {} nodes {nodes} nps {speed} tbhits {hits} time {time} pv {}",
                moves.len(),
                self.score(line),
                moves.join(" ")
            ));
        }
    }

    fn score(&self, line: &Line) -> String {
        let score = match (self.player.evaluator().score_of(line), self.proven) {
            (Score::Mate(moves), _) => format!("mate {moves}"),
            (_, Some(result)) => {
                format!("cp {}", Score::of_value(result.into(), Score::SLOPE).centipawns())
            }
            (Score::Cp(cp), None) => format!("cp {cp}"),
        };
        if !self.shows_wdl {
            return score;
        }
        let [wins, draws, losses] = match self.proven {
            Some(0.0) => [0, 1000, 0],
            proven => chances(proven.unwrap_or(line.value), self.position),
        };
        format!("{score} wdl {wins} {draws} {losses}")
    }
}

/// Wins, draws and losses in a thousand, with `value` as their expectation. A network gives only
/// that, so the draws follow a rule of thumb: three in ten of level games with all the material
/// on the board, and all of them with none.
fn chances(value: f32, position: &Chess) -> [u32; 3] {
    let board = position.board();
    let worth = [
        (board.pawns(), 1),
        (board.knights() | board.bishops(), 3),
        (board.rooks(), 5),
        (board.queens(), 9),
    ];
    let material: usize = worth.into_iter().map(|(men, each)| men.count() * each).sum();
    let value = value.clamp(-1.0, 1.0);
    let draws = (1.0 - 0.7 * (material as f32 / 78.0).min(1.0)) * (1.0 - value.abs());
    let [wins, losses] = [value, -value].map(|lead| (500.0 * (1.0 + lead - draws)) as u32);
    [wins, 1000 - wins - losses, losses]
}
