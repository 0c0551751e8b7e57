//! Options that several subcommands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use super::output::quoted;
use crate::data::GameFilter;
use crate::engine::{
    Choices, Level, NeuralPlayer, PATIENCE, Resources, Search, SearchOptions, parse_temperature,
};
use crate::formats::{Hints, NamedColumn, ScoreUse, Side, Speed, Unit};
use crate::front::Pieces;
use crate::model::Checkpoint;
use crate::ops::{Compute, DeviceChoice, Precision};

pub const MAX_THREADS: i64 = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Where networks run: auto, cpu, cuda[:N] or metal
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// The type of matrix products: auto, f32 or bf16; int8 to play on a CPU; tf32 or f16 on a GPU
    #[arg(long, global = true, default_value = "auto")]
    precision: Precision,
    /// The Stockfish program [default: $STOCKFISH, else found on PATH or in /usr/games]
    #[arg(long, global = true, value_name = "PATH")]
    pub engine: Option<PathBuf>,
    /// Draw pieces as letters, for a font that has no chess figures
    #[arg(long, global = true)]
    ascii: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            usize::from,
        )
    }

    pub fn pieces(&self) -> Pieces {
        if self.ascii { Pieces::Letters } else { Pieces::Figures }
    }

    pub fn compute(&self) -> Result<Compute> {
        Compute::new(self.device, self.precision)
    }

    /// For one of the processes that train on this machine.
    pub fn training_compute(&self, local_rank: usize) -> Result<Compute> {
        ensure!(self.precision != Precision::Int8, "int8 is for playing; train in bf16 or f32");
        Ok(Compute::new(self.device.after(local_rank), self.precision)?.quickest())
    }

    pub fn resources<'a>(&'a self, compute: &'a Compute) -> Resources<'a> {
        Resources { compute, stockfish: self.engine.as_deref(), is_timed: false }
    }

    pub fn refuse_json(&self, command: &str) -> Result<()> {
        ensure!(!self.json, "{command} has no result to print, so it takes no --json");
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where an input leaves doubt")]
pub struct InputHints {
    /// Read a table's column NAME as ROLE: fen, move, moves, score, cp, win_prob and others; may be
    /// repeated
    #[arg(long = "column", value_name = "ROLE=NAME")]
    columns: Vec<NamedColumn>,
    /// Whom a positive score favours
    #[arg(long, value_name = "SIDE", ignore_case = true)]
    scores: Option<Side>,
    /// What the scores are in
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    score_unit: Option<Unit>,
}

impl InputHints {
    pub fn to(&self, scores: ScoreUse) -> Hints {
        Hints { columns: self.columns.clone(), side: self.scores, unit: self.score_unit, scores }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.scores.is_none() && self.score_unit.is_none()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing games")]
pub struct Games {
    /// Take only games in which both players are rated this or more
    #[arg(long, value_name = "N")]
    min_elo: Option<u16>,
    /// Take only games in which both players are rated this or less
    #[arg(long, value_name = "N")]
    max_elo: Option<u16>,
    /// Take only games of these speeds, as in blitz,rapid
    #[arg(long = "speed", value_name = "SPEED", value_delimiter = ',', ignore_case = true)]
    speeds: Vec<Speed>,
    /// Leave out games in which a player is marked as a bot or a program
    #[arg(long)]
    no_bots: bool,
}

impl Games {
    pub fn filter(&self) -> Result<GameFilter> {
        let Self { min_elo, max_elo, no_bots, .. } = *self;
        ensure!(max_elo.is_none() || min_elo <= max_elo, "--min-elo is above --max-elo");
        Ok(GameFilter {
            min_elo: min_elo.filter(|&least| least > 0),
            max_elo,
            speeds: self.speeds.clone(),
            no_bots,
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The network")]
pub struct Network {
    /// A checkpoint folder, a run folder, or hf:OWNER/NAME [default: builtin]
    #[arg(long = "model", global = true, value_name = "M")]
    pub models: Vec<String>,
    /// easy, medium, hard or max: a search, a budget and a temperature, which the options below
    /// override [default: max in play, medium in serve]
    #[arg(long, global = true, value_name = "L")]
    pub level: Option<Level>,
    /// none (one pass of the network), value, beam, negamax or mcts [default: none; mcts in play,
    /// in uci, to annotate games, and with a budget or a clock]
    #[arg(long, global = true)]
    pub search: Option<Search>,
    /// The most network evaluations for one move [default: 400 for mcts]
    #[arg(long, global = true, value_name = "N")]
    nodes: Option<NonZeroUsize>,
    /// Half-moves to search [default: 2 for beam, 4 for negamax]
    #[arg(long, global = true, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// Consider only this many of the likeliest moves [default: 8 for beam, 10 for negamax]
    #[arg(long, global = true, value_name = "K")]
    top_k: Option<NonZeroUsize>,
    /// What beam multiplies --top-k by at each half-move [default: 0.6]
    #[arg(long, global = true, value_name = "SHARE", value_parser = share)]
    decay: Option<f64>,
    /// Randomness in choosing a move; 0 takes the best [default: 0, or the level's]
    #[arg(long, global = true, value_name = "T", value_parser = parse_temperature)]
    temperature: Option<f64>,
    /// Do not steer away from draws when ahead: the network alone
    #[arg(long, global = true)]
    raw: bool,
}

impl Network {
    pub fn choices(&self) -> Choices {
        let Self { level, search, decay, temperature, raw, .. } = *self;
        let [nodes, depth, top_k] =
            [self.nodes, self.depth, self.top_k].map(|n| n.map(NonZeroUsize::get));
        Choices { level, search, nodes, depth, top_k, decay, temperature, raw }
    }

    /// Whether the user said anything about a network.
    pub fn is_given(&self) -> bool {
        !self.models.is_empty() || self.choices() != Choices::default()
    }

    pub fn model(&self) -> Result<&str> {
        ensure!(self.models.len() < 2, "only eval puzzles and eval positions take several --model");
        Ok(self.models.first().map_or(Checkpoint::BUILT_IN, |model| model))
    }

    /// The longest that a person is kept waiting.
    pub fn patience(&self) -> Option<Duration> {
        (!self.choices().has_budget()).then_some(PATIENCE)
    }

    /// What another command needs in order to use the same model.
    pub fn model_option(&self) -> String {
        let named = self.models.first().filter(|model| *model != Checkpoint::BUILT_IN);
        named.map(|model| format!(" --model {}", quoted(Path::new(model)))).unwrap_or_default()
    }

    pub fn player(&self, defaults: SearchOptions, compute: &Compute) -> Result<NeuralPlayer> {
        NeuralPlayer::chosen(self.model()?, self.choices(), defaults, compute)
    }
}

pub fn share(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .context("expected a share from 0 to 1, such as 0.25")
}
