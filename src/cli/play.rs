use std::path::PathBuf;

use anyhow::{Context, Result};
use shakmaty::Color;

use super::options::{Global, Network};
use crate::chess::{Game, parse_fen};
use crate::engine::PlayerSpec;
use crate::formats::PgnFile;
use crate::front::{Session, terminal};

/// Enough that no two games are alike, and too little to cost much strength.
const TEMPERATURE: f64 = 0.2;

/// Play a game in the terminal
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer play
  chessformer play --color black --model runs/first --search value --pgn games.pgn")]
pub struct Args {
    /// Your colour
    #[arg(long, alias = "colour", default_value = "white", ignore_case = true)]
    color: Side,
    /// Start from this position
    #[arg(long)]
    fen: Option<String>,
    /// Add each game to this file
    #[arg(long, value_name = "OUT")]
    pgn: Option<PathBuf>,
    /// Play someone other than the network, such as random or stockfish:skill=3
    #[arg(long, value_name = "PLAYER")]
    opponent: Option<PlayerSpec>,
    /// Seeds the opponent's choices [default: a new one each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    network: Network,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Side {
    White,
    Black,
    Random,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let start = self.fen.as_deref().map(parse_fen).transpose().context("--fen")?;
        let game = start.map_or_else(Game::default, |start| Game::new(start.position));
        let seed = self.seed.unwrap_or_else(rand::random);
        let human = match self.color {
            Side::White => Color::White,
            Side::Black => Color::Black,
            Side::Random => Color::from_white(seed.is_multiple_of(2)),
        };
        let compute = global.compute()?;
        let adviser = self.network.player(&compute)?;
        let opponent = match self.opponent {
            Some(spec) => spec.start(&global.resources(&compute))?,
            None => Box::new(adviser.with_options(self.network.options(TEMPERATURE))),
        };
        let pgn = self.pgn.as_deref().map(PgnFile::open).transpose()?;
        terminal::play(Session::new(game, human, opponent, seed), adviser, pgn)
    }
}
