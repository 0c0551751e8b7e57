//! Syzygy endgame tables, which narrow down the moves that a search may choose from.

use shakmaty::{Chess, Move, Position};

use crate::support::progress::warn;

#[derive(Default)]
pub struct Tablebase(shakmaty_syzygy::Tablebase<Chess>);

impl Tablebase {
    /// `folders` are separated as in `PATH`. Returns the tables and how many files were found.
    pub fn open(folders: &str) -> (Self, usize) {
        let mut tables = Self::default();
        let add = |folder: std::path::PathBuf| {
            let added = tables.0.add_directory(&folder);
            added
                .inspect_err(|error| {
                    warn(format_args!("no tables from {}: {error}", folder.display()))
                })
                .ok()
        };
        let files =
            std::env::split_paths(folders).filter(|folder| folder != "").filter_map(add).sum();
        (tables, files)
    }

    /// The mover's result with best play (1, 0 or -1) and the moves that keep it, if the tables
    /// hold the position. A win has one such move, which also makes progress.
    pub fn probe(&self, position: &Chess) -> Option<(f32, Vec<Move>)> {
        self.probe_with_distances(position).or_else(|| self.probe_results(position))
    }

    /// By the WDL files alone. They do not say which move makes progress, so a win is left to the
    /// search, unless a capture or a pawn's move keeps it.
    fn probe_results(&self, position: &Chess) -> Option<(f32, Vec<Move>)> {
        use shakmaty_syzygy::Wdl::*;
        let mut results = Vec::new();
        for legal in position.legal_moves() {
            let result =
                -self.0.probe_wdl_after_zeroing(&position.clone().play(legal).ok()?).ok()?;
            results.push(((result, result == Win && legal.is_zeroing()), legal));
        }
        let best = results.iter().map(|&(rank, _)| rank).max()?;
        let moves = results.into_iter().filter(|&(rank, _)| rank == best).map(|(_, legal)| legal);
        Some((f32::from(best.0 == Win) - f32::from(best.0 == Loss), moves.collect()))
    }

    fn probe_with_distances(&self, position: &Chess) -> Option<(f32, Vec<Move>)> {
        use shakmaty_syzygy::AmbiguousWdl::*;
        let verdict = self.0.probe_wdl(position).ok()?;
        if verdict != Draw {
            let result = match verdict {
                Win | MaybeWin => 1.0,
                Loss | MaybeLoss => -1.0,
                _ => 0.0,
            };
            return Some((result, vec![self.0.best_move(position).ok()??.0]));
        }
        let mut drawing = Vec::new();
        for legal in position.legal_moves() {
            let reply = self.0.probe_wdl(&position.clone().play(legal).ok()?).ok()?;
            drawing.extend((reply == Draw).then_some(legal));
        }
        Some((0.0, drawing))
    }
}
