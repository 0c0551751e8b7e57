use std::path::Path;

use anyhow::{Context, Result};

use super::options::{Global, Network};
use super::output::suggest;
use crate::chess::{Game, parse_fen};
use crate::engine::{Search, SearchOptions};
use crate::front::analysis::Analyst;

/// Show the network's move, value and policy for positions, or annotate games
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer analyse '6k1/5ppp/8/8/8/8/8/R5K1 w - - 0 1'
  chessformer analyse --json < positions.fen
  chessformer analyse games.pgn > annotated.pgn")]
pub struct Args {
    /// A FEN, or a file of games or positions [default: one FEN a line on standard input]
    #[arg(value_name = "FEN | FILE")]
    input: Vec<String>,
    /// The most positions that share a pass of the network
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Seeds the temperature
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let player = self.network.player(SearchOptions::default(), &global.compute()?)?;
        // One pass is too unsure of its values to call a move a mistake.
        let reviewer = player
            .with_options(self.network.choices().resolve(SearchOptions::of(Search::Mcts))?)?;
        let mut analyst = Analyst {
            player,
            reviewer,
            batch: self.batch.into(),
            as_json: global.json,
            pieces: global.pieces(),
            seed: self.seed,
        };
        // A FEN without quotes arrives as several arguments.
        match self.input.join(" ").as_str() {
            "" | "-" => analyst.report_standard_input(),
            name if Path::new(name).exists() || !name.contains(' ') => {
                analyst.report_file(Path::new(name))
            }
            text => match parse_fen(text) {
                Ok(parsed) => analyst.report(&[Game::new(parsed.position)]),
                Err(error) => {
                    if global.json {
                        analyst.reject(text, &error)?;
                    }
                    Err(error)
                        .with_context(|| format!("{text:?} is neither a file nor a legal FEN"))
                }
            },
        }?;
        suggest(global, &format!("serve{}", self.network.model_option()));
        Ok(())
    }
}
