use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use shakmaty::Color;

use super::options::{Global, Network};
use super::output::{quoted, suggest};
use crate::chess::{Game, parse_fen};
use crate::engine::classic::{self, Learning};
use crate::engine::{Choices, Level, PATIENCE, PlayerSpec, SearchOptions};
use crate::formats::PgnFile;
use crate::front::{Session, terminal};
use crate::support::text::printable;

/// Play a game in the terminal
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer play --level easy
  chessformer play --color black --model runs/first --pgn games.pgn
  chessformer play --opponent classic --level medium")]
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
    /// What you are called, on the screen and in --pgn
    #[arg(long, default_value = "You")]
    name: String,
    /// Play someone other than the network, such as classic or stockfish:skill=3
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
        global.refuse_json("play")?;
        let others = Choices { level: None, ..self.network.choices() };
        ensure!(
            self.opponent.is_none() || others == Choices::default(),
            "the options of a search are for the network; an --opponent has its own in its name"
        );
        let start = self.fen.as_deref().map(parse_fen).transpose().context("--fen")?;
        let game = start.map_or_else(Game::default, |start| Game::new(start.position));
        let seed = self.seed.unwrap_or_else(rand::random);
        let human = match self.color {
            Side::White => Color::White,
            Side::Black => Color::Black,
            Side::Random => Color::from_white(seed.is_multiple_of(2)),
        };
        let compute = global.compute()?;
        let patience = self.network.patience();
        let network = self.network.player(Level::Max.options(), &compute)?.with_patience(patience);
        let adviser =
            network.with_options(SearchOptions { temperature: 0.0, ..Level::Max.options() })?;
        let opponent = match (self.opponent, self.network.level) {
            (None, _) => Box::new(network),
            (Some(PlayerSpec::Classic(named)), level) => {
                let learning =
                    Some(named.learning.clone().map_or_else(Learning::default_path, Ok)?);
                let options =
                    classic::Options { learning, ..level.map_or(named, classic::Options::at) };
                PlayerSpec::Classic(options).start(&global.resources(&compute))?
            }
            (Some(spec), None) => spec.start(&global.resources(&compute))?,
            (Some(_), Some(_)) => bail!("--level is for the network and for --opponent classic"),
        };
        let adviser = adviser.with_patience(Some(PATIENCE));
        let pgn = self.pgn.as_deref().map(PgnFile::open).transpose()?;
        let mut session = Session::new(game, human, opponent, seed);
        session.name = printable(&self.name).replace('\n', " ");
        terminal::play(session, adviser, pgn, global.pieces())?;
        let next = self.pgn.map_or("serve".into(), |path| format!("analyse {}", quoted(&path)));
        suggest(global, &(next + &self.network.model_option()));
        Ok(())
    }
}
