use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::arena::{Results, practise};
use crate::engine::Level;
use crate::engine::classic::{ClassicPlayer, Learning, Options};
use crate::support::interrupt;
use crate::support::progress::{Progress, count};

/// Train the classic player by games against itself
///
/// It needs no network. Ctrl-C keeps what the finished games have taught.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer learn 50
  chessformer learn 10 --level hard --learning classic.json")]
pub struct Args {
    /// How many games to play
    games: NonZeroU64,
    /// easy, medium, hard or max
    #[arg(long, value_name = "L", default_value = "medium")]
    level: Level,
    /// The learning file [default: $CHESSFORMER_LEARNING, else one among your application data]
    #[arg(long, value_name = "FILE")]
    learning: Option<PathBuf>,
    /// Seeds the games [default: new ones each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let opponent =
            self.learning.as_deref().map(|path| format!("classic:learning={}", quoted(path)));
        let path = self.learning.map_or_else(Learning::default_path, Ok)?;
        let mut player = ClassicPlayer::open(Options {
            learning: Some(path.clone()),
            ..Options::at(self.level)
        })?;
        interrupt::listen()?;
        let (wanted, mut progress) = (self.games.get(), Progress::new("learn", "games"));
        let show = move |finished| {
            progress.update(finished, Some(finished as f64 / wanted as f64), String::new)
        };
        let results = practise(&mut player, wanted, self.seed.unwrap_or_else(rand::random), show)?;
        let (games, positions) =
            player.learning().map_or((0, 0), |learned| (learned.games, learned.positions()));
        let Results { wins, draws, losses, .. } = results;
        let report = json!({
            "games": results.games(), "white_wins": wins, "draws": draws, "black_wins": losses,
            "file": path, "games_learned": games, "positions_learned": positions,
        });
        let lines = vec![
            format!("White won {wins}, Black won {losses}, drawn {draws}."),
            format!(
                "{} now holds {} positions; games learned from: {}.",
                path.display(),
                count(positions as u64),
                count(games)
            ),
        ];
        print(global, &report, lines)?;
        suggest(global, &format!("play --opponent {}", opponent.as_deref().unwrap_or("classic")));
        Ok(())
    }
}
