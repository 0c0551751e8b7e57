use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::options::{Global, Network};
use super::output::print;
use crate::engine::Level;
use crate::engine::classic::Learning;
use crate::front::web::{Options, serve};
use crate::stockfish::locate;

/// Play and analyse in a browser, and compare training runs
///
/// It listens on this machine alone, and needs no network. Ctrl-C ends it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer serve
  chessformer serve --model runs/first --port 8080")]
pub struct Args {
    /// 0 takes any that is free
    #[arg(long, env = "PORT", default_value_t = 5000)]
    port: u16,
    /// A run folder, or a folder of them, to compare; may be repeated
    #[arg(long, value_name = "DIR", default_value = "runs")]
    runs: Vec<PathBuf>,
    /// The classic player's learning file [default: $CHESSFORMER_LEARNING, else one among your
    /// application data]
    #[arg(long, value_name = "FILE")]
    learning: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        // Whoever names a search or a budget gets the rest as in `play`.
        let asks_for_search = self.network.search.is_some() || self.network.choices().has_budget();
        let level = if asks_for_search { Level::Max } else { Level::Medium };
        let player = self.network.player(level.options(), &global.compute()?)?;
        // Stockfish is optional, unless it was asked for by name.
        let stockfish = match locate(global.engine.as_deref()) {
            Err(error) if global.engine.is_some() => return Err(error),
            found => found.ok(),
        };
        let options = Options {
            player: player.with_patience(self.network.patience()),
            learning: self.learning.map_or_else(Learning::default_path, Ok)?,
            runs: self.runs,
            stockfish,
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).with_context(|| {
            format!("cannot listen on port {}; choose another with --port", self.port)
        })?;
        let url = format!("http://{}", listener.local_addr()?);
        print(
            global,
            &json!({"url": url}),
            vec![format!("Open {url} in a browser. Ctrl-C stops the server.")],
        )?;
        serve(&listener, options)
    }
}
