//! Readers and writers of users' files.

mod input;
mod label_file;
mod labels;
mod lines;
mod pgn;
mod pgn_split;
mod pgn_writer;
mod puzzles;
mod tally;

pub use input::{Inputs, Item};
pub use label_file::LabelFile;
pub use labels::Annotation;
pub use pgn::PgnGame;
pub use pgn_writer::{PgnFile, numbered_moves};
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

    fn of_fen(error: anyhow::Error) -> Self {
        let variant = error.is::<crate::chess::Chess960>();
        Self::new(if variant { "variant" } else { "illegal position" }, error)
    }
}
