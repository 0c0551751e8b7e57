use anyhow::Result;

use super::options::{Global, Network};
use crate::engine::{Search, SearchOptions};
use crate::front::uci;

/// Speak UCI on standard input and output, for GUIs, match runners and lichess-bot
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer uci
  chessformer uci --model runs/first --level medium")]
pub struct Args {
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        global.refuse_json("uci")?;
        let compute = global.compute()?;
        let player = self.network.player(SearchOptions::of(Search::Mcts), &compute)?;
        uci::serve(std::io::stdin(), player, self.network.model()?.into(), compute)
    }
}
