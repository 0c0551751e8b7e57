use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;

use super::options::{Games, Global, MAX_THREADS, share};
use super::output::{print, quoted, suggest, with_remarks};
use crate::arena::{Starts, self_play};
use crate::data::annotate::{Options, Sieve, Teacher, annotate};
use crate::data::{EnginePool, Selection};
use crate::engine::{NetworkTeacher, Player, PlayerSpec, Strength, doubted};
use crate::formats::{Hints, Inputs, NamedColumn};
use crate::stockfish::{Budget, Launcher, locate};
use crate::support::progress::{count, counted, duration, note};
use crate::support::{files, interrupt};

const DEPTH: u32 = 6;
const LINES: u16 = 5;

/// Label positions with Stockfish, or with a network
///
/// Run the same command again and it resumes.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer annotate games.pgn.zst -o labels.jsonl.zst --limit 100000
  chessformer annotate games.pgn.zst -o policies.jsonl.zst --teacher model:builtin
  chessformer annotate --self-play 500 -o labels.jsonl
  chessformer annotate --self-play 9000 --from puzzles.csv --plies 8 --doubts -o doubts.jsonl")]
#[command(group = clap::ArgGroup::new("playing").args(["self_play", "doubts"]).multiple(true))]
pub struct Args {
    /// Games, positions, puzzles or labels: a file, an https:// URL, hf:OWNER/NAME:SPLIT, or - for
    /// standard input
    #[arg(value_name = "INPUT", required_unless_present = "self_play")]
    inputs: Vec<PathBuf>,
    /// The label file: .jsonl, or .jsonl.zst to compress it
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Who labels: stockfish, uci:PATH, or model:M with a search or without, which gives a whole policy
    #[arg(long, value_name = "PLAYER", default_value = "stockfish")]
    teacher: PlayerSpec,
    /// How deep an engine searches [default: 6]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    depth: Option<u32>,
    /// Search this many nodes, instead of to a depth
    #[arg(long, value_name = "N", conflicts_with = "depth")]
    nodes: Option<NonZeroU64>,
    /// How many of the best moves an engine scores [default: 5]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=500))]
    lines: Option<u16>,
    /// Engine processes [default: --threads]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_THREADS))]
    workers: Option<u16>,
    /// Stop when the file holds this many labels
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
    /// The share of the positions to take; fewer from more games teach more
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = share)]
    sample: f64,
    /// The share of the labels from games that follow a random move
    #[arg(long, value_name = "SHARE", default_value_t = 0.25, value_parser = share)]
    random_moves: f64,
    /// Also play this many games, and label their positions
    #[arg(long, value_name = "GAMES")]
    self_play: Option<u64>,
    /// Start those games from positions of this file, drawn at random
    #[arg(long, value_name = "FILE", requires = "self_play")]
    from: Option<PathBuf>,
    /// End those games after this many half-moves
    #[arg(long, value_name = "N", requires = "self_play")]
    plies: Option<usize>,
    /// Label mostly the positions in which the player's network is unsure of its move
    #[arg(long)]
    doubts: bool,
    /// Who plays those games, and whose doubts count
    #[arg(
        long,
        value_name = "PLAYER",
        default_value = "model:builtin,temperature=0.8",
        requires = "playing"
    )]
    player: PlayerSpec,
    /// Label only part I of N, counted from 1; the parts share no position
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = part)]
    part: (u64, u64),
    /// Seeds the sample, the random moves and self-play
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Read a table's column NAME as ROLE, which is fen or moves; may be repeated
    #[arg(long = "column", value_name = "ROLE=NAME")]
    columns: Vec<NamedColumn>,
    #[command(flatten)]
    games: Games,
}

fn part(text: &str) -> Result<(u64, u64)> {
    let numbers = text
        .split_once('/')
        .and_then(|(part, parts)| Some((part.parse().ok()?, parts.parse().ok()?)));
    let (part, parts): (u64, u64) = numbers.context("expected I/N, such as 2/8")?;
    ensure!((1..=parts).contains(&part), "I must be from 1 to N");
    Ok((part - 1, parts))
}

fn doubts_of(player: &dyn Player, seed: u64) -> Result<Sieve> {
    let network = player.network().map(Arc::clone);
    let network = network
        .with_context(|| format!("--doubts needs a network, and {} has none", player.name()))?;
    Ok(Box::new(move |situations| doubted(&network, situations, seed)))
}

impl Args {
    fn start_teacher(&self, global: &Global) -> Result<Box<dyn Teacher>> {
        let nodes = self.nodes.map(|nodes| Budget::Nodes(nodes.get()));
        let asked = nodes.or(self.depth.map(Budget::Depth));
        match &self.teacher {
            PlayerSpec::Engine { program, strength: Strength::Full, budget, setup } => {
                ensure!(asked.and(*budget).is_none(), "--teacher names a depth or nodes already");
                let program = locate(program.as_deref().or(global.engine.as_deref()))?;
                Ok(Box::new(EnginePool::start(
                    Launcher { program, setup: setup.clone() },
                    asked.or(*budget).unwrap_or(Budget::Depth(DEPTH)),
                    self.lines.unwrap_or(LINES).into(),
                    self.workers.map_or(global.threads(), usize::from),
                )?))
            }
            PlayerSpec::Model { source, choices } => {
                ensure!(
                    asked.is_none() && self.lines.or(self.workers).is_none(),
                    "--depth, --nodes, --lines and --workers are for an engine; a network's search \
                     is part of its name, as in --teacher model:builtin,search=mcts,nodes=32"
                );
                Ok(Box::new(NetworkTeacher::open(
                    source,
                    choices.resolve(Default::default())?,
                    &global.compute()?,
                )?))
            }
            _ => bail!("a teacher is stockfish or uci:PATH at full strength, or model:M"),
        }
    }

    pub fn run(self, global: &Global) -> Result<()> {
        files::keep_apart(&self.output, self.inputs.iter().chain(&self.from))?;
        let chooses = self.games.filter()? != Default::default() || !self.columns.is_empty();
        ensure!(
            !chooses || !self.inputs.is_empty(),
            "--column and the options that choose games are for input files, and there is none"
        );
        let inputs = Inputs::new(&self.inputs)?
            .with_hints(Hints { columns: self.columns.clone(), ..Hints::default() });
        let teacher = &mut *self.start_teacher(global)?;
        let Self { sample, random_moves, part, seed, .. } = self;
        let start = || self.player.start(&global.resources(&global.compute()?.quickest()));
        let mut player = (self.self_play.is_some() || self.doubts).then(start).transpose()?;
        let doubter = player.as_deref().filter(|_| self.doubts);
        let options = Options {
            output: self.output,
            limit: self.limit.map(NonZeroU64::get),
            selection: Selection { games: self.games.filter()?, sample, random_moves, part, seed },
            sieve: doubter.map(|player| doubts_of(player, seed)).transpose()?,
        };
        interrupt::listen()?;
        let report = match self.self_play.zip(player.as_deref_mut()) {
            Some((games, player)) => {
                let starts = self.from.map(|path| Starts::read(&path, games, seed)).transpose()?;
                let games = self_play(player, games, starts.unwrap_or_default(), self.plies, seed);
                annotate(&inputs, games, teacher, &options)?
            }
            None => annotate(&inputs, std::iter::empty(), teacher, &options)?,
        };

        let tally = &report.tally;
        let (labels, file) = (counted(tally.positions, "label"), options.output.display());
        let (new, time) = (count(tally.positions - report.resumed_from), duration(tally.seconds));
        print(
            global,
            &report,
            with_remarks(format!("{file} holds {labels}; this run made {new} in {time}."), tally),
        )?;
        if interrupt::requested() {
            note("Stopped. Run the same command again to go on.");
        } else {
            suggest(global, &format!("tokenize {} -o shards", quoted(&options.output)));
        }
        Ok(())
    }
}
