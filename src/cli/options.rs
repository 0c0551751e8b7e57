//! Options that several subcommands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::value_parser;

use crate::engine::{NeuralPlayer, Resources, Search, SearchOptions};
use crate::model::Checkpoint;
use crate::ops::{Compute, DeviceChoice, Precision};

pub const MAX_THREADS: i64 = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Where networks run: auto, cpu or cuda[:N]
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// The type of matrix products: auto, f32 or bf16
    #[arg(long, global = true, default_value = "auto")]
    precision: Precision,
    /// The Stockfish program [default: $STOCKFISH, else found on PATH or in /usr/games]
    #[arg(long, global = true, value_name = "PATH")]
    pub engine: Option<PathBuf>,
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

    pub fn compute(&self) -> Result<Compute> {
        Compute::new(self.device, self.precision)
    }

    pub fn resources<'a>(&'a self, compute: &'a Compute) -> Resources<'a> {
        Resources { compute, stockfish: self.engine.as_deref() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The network")]
pub struct Network {
    /// A checkpoint folder, a run folder, or hf:OWNER/NAME
    #[arg(long, global = true, value_name = "M", default_value = Checkpoint::BUILT_IN)]
    model: String,
    /// none (one pass of the network) or value (every legal move, one ply deep)
    #[arg(long, global = true, default_value = "none")]
    search: Search,
    /// The most network evaluations for one move
    #[arg(long, global = true, value_name = "N")]
    nodes: Option<NonZeroUsize>,
    /// Randomness in choosing a move; 0 takes the best [default: 0, or 0.2 in play]
    #[arg(long, global = true, value_name = "T", value_parser = temperature)]
    temperature: Option<f64>,
    /// Do not steer away from draws when ahead: the network alone
    #[arg(long, global = true)]
    raw: bool,
}

impl Network {
    /// The options, with `temperature` unless the user gave one.
    pub fn options(&self, temperature: f64) -> SearchOptions {
        SearchOptions {
            search: self.search,
            nodes: self.nodes.map(NonZeroUsize::get),
            temperature: self.temperature.unwrap_or(temperature),
            raw: self.raw,
        }
    }

    pub fn player(&self, compute: &Compute) -> Result<NeuralPlayer> {
        NeuralPlayer::open(&self.model, self.options(0.0), compute)
    }
}

fn temperature(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .context("expected a number from 0 up")
}

pub fn share(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .context("expected a share from 0 to 1, such as 0.25")
}
