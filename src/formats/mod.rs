//! Readers and writers of users' files.

pub mod chart;
mod csv;
mod evaluations;
mod expansion;
mod grades;
mod input;
mod label_file;
mod labels;
mod lines;
mod parquet;
mod pgn;
mod pgn_split;
mod pgn_writer;
mod piece;
mod table;
mod tally;
mod text;

pub use expansion::check_expansion;
pub use grades::Grades;
pub use input::{Inputs, Item};
pub use label_file::LabelFile;
pub use labels::{Annotation, ByMove};
pub use lines::Lines;
pub use pgn::{PgnGame, Tags};
pub use pgn_writer::{PgnFile, Remark, numbered_moves, pgn_text, roster};
pub use tally::Tally;

/// Why a game or line cannot be used.
#[derive(Debug)]
struct Rejection {
    /// The heading that it is counted under.
    reason: &'static str,
    detail: String,
}

impl Rejection {
    fn new(reason: &'static str, detail: impl std::fmt::Display) -> Self {
        Self { reason, detail: format!("{detail:#}") }
    }

    /// Counts and names what stands at `place`, with its number if it is a game.
    fn count(self, place: impl std::fmt::Display, game: Option<u64>, tally: &mut Tally) {
        let game = game.map(|number| format!(" game {number}")).unwrap_or_default();
        tally.reject(self.reason, format_args!("{place}: skipped{game}, {}", self.detail));
    }

    fn of_move(error: anyhow::Error) -> Self {
        Self::new("illegal move", error)
    }

    fn of_fen(error: anyhow::Error) -> Self {
        let variant = error.is::<crate::chess::Chess960>();
        Self::new(if variant { "variant" } else { "illegal position" }, error)
    }
}
