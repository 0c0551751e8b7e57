//! The Universal Chess Interface, as a thin adapter over a [`NeuralPlayer`].

mod go;
mod watch;

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rayon::{ThreadPool, ThreadPoolBuilder};
use shakmaty::Position;

use self::go::{Go, parse_position};
use self::watch::{Commands, Reporter, Watch, say};
use crate::chess::{Game, random_positions, uci};
use crate::engine::{
    Evaluator, NeuralPlayer, PATIENCE, Player, Search, SearchOptions, Tablebase, Task, Turn,
    parse_temperature,
};
use crate::ops::Compute;

const OVERHEAD_MS: usize = 20;
const MAX_OVERHEAD_MS: usize = 60_000;
const MAX_THREADS: usize = 1024;
const MAX_HASH_MB: usize = 65_536;
const MAX_LINES: usize = 256;

struct Adapter {
    player: NeuralPlayer,
    model: String,
    compute: Compute,
    pool: ThreadPool,
    tablebase: Tablebase,
    /// `None` after a `position` that could not be read.
    game: Option<Game>,
    game_id: u64,
    megabytes: usize,
    overhead_ms: usize,
    lines: usize,
    shows_wdl: bool,
    time_of_an_evaluation: Duration,
}

/// Answers the commands of `input` on standard output, until `quit`. `model` names the player's network.
pub fn serve(
    input: impl Read + Send + 'static,
    player: NeuralPlayer,
    model: String,
    compute: Compute,
) -> Result<()> {
    let mut commands = Commands::new(input);
    let mut adapter = Adapter {
        time_of_an_evaluation: time_an_evaluation(player.evaluator())?,
        player,
        model,
        compute,
        pool: ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build()?,
        tablebase: Tablebase::default(),
        game: Some(Game::default()),
        game_id: rand::random(),
        megabytes: Evaluator::DEFAULT_MEGABYTES,
        overhead_ms: OVERHEAD_MS,
        lines: 1,
        shows_wdl: false,
    };
    while let Some((line, arrived)) = commands.next() {
        let (word, arguments) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
        let mut obeyed = Ok(());
        match word {
            "uci" => adapter.introduce(),
            "isready" => say("readyok"),
            "setoption" => obeyed = adapter.set_option(arguments),
            "ucinewgame" => {
                adapter.player.forget(std::mem::replace(&mut adapter.game_id, rand::random()))
            }
            "position" => {
                adapter.game = None;
                obeyed = parse_position(arguments).map(|game| adapter.game = Some(game));
            }
            "go" => {
                obeyed = adapter
                    .go(arguments, arrived, &mut commands)
                    .inspect_err(|_| say("bestmove 0000"))
            }
            "quit" => break,
            "" | "stop" | "ponderhit" | "debug" | "register" => {}
            _ => say(format_args!("info string unknown command {word:?}")),
        }
        if let Err(error) = obeyed {
            say(format_args!("info string error: {}", format!("{error:#}").replace('\n', " ")));
        }
    }
    Ok(())
}

/// The quicker of two passes, since the first also warms the caches.
fn time_an_evaluation(evaluator: &Evaluator) -> Result<Duration> {
    let mut quickest = Duration::MAX;
    for position in random_positions(2, 0) {
        let began = Instant::now();
        evaluator.evaluate(&[&position.into()])?;
        quickest = quickest.min(began.elapsed());
    }
    Ok(quickest)
}

impl Adapter {
    fn introduce(&self) {
        say(format_args!("id name chessformer {}", env!("CARGO_PKG_VERSION")));
        say("id author the chessformer project");
        let spin = |default: usize, min: usize, max: usize| {
            format!("spin default {default} min {min} max {max}")
        };
        let (search, searches) = (self.player.options().search.name(), Search::NAMES.join(" var "));
        for (name, kind) in [
            ("Threads", spin(self.pool.current_num_threads(), 1, MAX_THREADS)),
            ("Hash", spin(self.megabytes, 1, MAX_HASH_MB)),
            ("Move Overhead", spin(self.overhead_ms, 0, MAX_OVERHEAD_MS)),
            ("MultiPV", spin(1, 1, MAX_LINES)),
            ("Ponder", "check default false".into()),
            ("UCI_ShowWDL", "check default false".into()),
            ("SyzygyPath", "string default <empty>".into()),
            ("Model", format!("string default {}", self.model)),
            ("Temperature", format!("string default {}", self.player.options().temperature)),
            ("Search", format!("combo default {search} var {searches}")),
        ] {
            say(format_args!("option name {name} type {kind}"));
        }
        say("uciok");
    }

    fn set_option(&mut self, arguments: &str) -> Result<()> {
        let named = arguments
            .trim()
            .strip_prefix("name")
            .context("expected setoption name NAME value VALUE")?;
        let (name, value) = named.split_once(" value").unwrap_or((named, ""));
        let (name, value) = (name.trim(), value.trim());
        let number = |min: usize, max: usize| {
            let parsed = value.parse().ok().filter(|number| (min..=max).contains(number));
            parsed.with_context(|| format!("{name} takes a number from {min} to {max}"))
        };
        match name.to_lowercase().as_str() {
            "threads" => {
                // A thread that waits for a core would hold up every batch.
                let threads =
                    number(1, MAX_THREADS)?.min(std::thread::available_parallelism()?.get());
                self.pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
            }
            "hash" => {
                self.megabytes = number(1, MAX_HASH_MB)?;
                self.player.evaluator().set_memory(self.megabytes);
            }
            "move overhead" => self.overhead_ms = number(0, MAX_OVERHEAD_MS)?,
            "multipv" => self.lines = number(1, MAX_LINES)?,
            "ponder" => {}
            "uci_showwdl" => self.shows_wdl = value.eq_ignore_ascii_case("true"),
            "syzygypath" => {
                let files;
                (self.tablebase, files) = Tablebase::open(value.trim_start_matches("<empty>"));
                say(format_args!("info string found {files} Syzygy files"));
            }
            "model" => {
                self.player = NeuralPlayer::open(value, self.player.options(), &self.compute)?;
                self.player.evaluator().set_memory(self.megabytes);
                (self.model, self.time_of_an_evaluation) =
                    (value.into(), time_an_evaluation(self.player.evaluator())?);
            }
            "search" => {
                let options = SearchOptions { search: value.parse()?, ..self.player.options() };
                self.player = self.player.with_options(options)?;
                self.player.evaluator().set_memory(self.megabytes);
                self.time_of_an_evaluation = time_an_evaluation(self.player.evaluator())?;
            }
            "temperature" => {
                let options = SearchOptions {
                    temperature: parse_temperature(value)?,
                    ..self.player.options()
                };
                self.player = self.player.with_options(options)?;
            }
            _ => bail!("there is no option {name:?}"),
        }
        Ok(())
    }

    /// The player's own limits hold beside those of `go`.
    fn options_for(&self, go: &Go, has_time: bool, is_forced: bool) -> SearchOptions {
        let own = self.player.options();
        let least = |limits: &[Option<usize>]| limits.iter().flatten().copied().min();
        let is_open_ended = has_time || go.is_infinite || go.ponders || go.seeks_mate;
        // On a clock, a forced move gets just enough for a line.
        let forced = (is_forced && go.has_clock()).then_some(2);
        SearchOptions {
            nodes: least(&[own.nodes, go.nodes, forced, is_open_ended.then_some(usize::MAX)]),
            depth: least(&[own.depth, go.depth]),
            ..own
        }
    }

    fn go(&mut self, arguments: &str, arrived: Instant, commands: &mut Commands) -> Result<()> {
        let game = self.game.as_ref().context("the last position was not legal")?;
        let (mut go, legal) =
            (Go::parse(arguments, game.position()), game.position().legal_moves());
        let time = go.time(self.overhead_ms as f64);
        // A table on a slow disk could cost the last moments of a clock.
        let may_probe = go.only.is_empty() && time != Some(Duration::ZERO);
        let mut proven = None;
        if let Some((result, moves)) =
            may_probe.then(|| self.tablebase.probe(game.position())).flatten()
        {
            (proven, go.only) = (Some(result), moves);
        }
        let options = self.options_for(&go, time.is_some(), legal.len() == 1 || go.only.len() == 1);
        let time = time.or(go.needs_a_limit().then_some(PATIENCE));
        let scorer = self.player.with_options(options)?;
        let reporter = Reporter {
            player: &scorer,
            lines: self.lines,
            shows_wdl: self.shows_wdl,
            proven,
            position: game.position(),
        };
        let watch =
            Watch::new(reporter, (&go, arrived), time, self.time_of_an_evaluation, commands);
        let turn = Turn { game, id: self.game_id };
        let task = Task { turn, options, only: &go.only, lines: self.lines, watcher: Some(&watch) };
        let opinion = self.pool.install(|| self.player.solve(task))?;
        if legal.is_empty() {
            say(if game.position().is_check() {
                "info depth 0 score mate 0"
            } else {
                "info depth 0 score cp 0"
            });
        }
        watch.finish(&opinion.findings);
        match opinion.findings.lines.first().map_or(&[][..], |line| &line.moves) {
            [] => say("bestmove 0000"),
            [best] => say(format_args!("bestmove {}", uci(*best))),
            [best, reply, ..] => {
                say(format_args!("bestmove {} ponder {}", uci(*best), uci(*reply)))
            }
        }
        Ok(())
    }
}
