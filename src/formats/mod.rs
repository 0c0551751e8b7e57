//! Readers and writers of users' files.

mod bag;
mod chain;
pub mod chart;
mod epd;
mod evaluations;
mod evidence;
mod expansion;
mod hints;
mod input;
mod label_file;
mod labels;
mod lc0;
mod lines;
mod move_scores;
mod numbers;
mod pgn;
mod pipeline;
mod stockfish;
mod table;
mod tally;
mod text;
mod unpack;

pub use epd::Grades;
pub use expansion::check_expansion;
pub use hints::{Hints, NamedColumn, ScoreUse, Side, Unit};
pub use input::{Inputs, Item};
pub use label_file::LabelFile;
pub use labels::{Annotation, ByMove};
pub use lines::Lines;
pub use pgn::{Note, PgnFile, PgnGame, Speed, Tags, Verdict, numbered_moves, pgn_text, roster};
pub use tally::{InputReport, Reading, Tally};

/// Why a game or line cannot be used.
#[derive(Clone, Debug)]
struct Rejection {
    /// The heading that it is counted under.
    reason: &'static str,
    detail: String,
}

impl Rejection {
    fn new(reason: &'static str, detail: impl std::fmt::Display) -> Self {
        Self { reason, detail: format!("{detail:#}") }
    }

    fn of_label(detail: impl std::fmt::Display) -> Self {
        Self::new("unreadable label", detail)
    }

    fn of_move(error: impl std::fmt::Display) -> Self {
        Self::new("illegal move", error)
    }

    fn of_fen(error: anyhow::Error) -> Self {
        let variant = error.is::<crate::chess::Chess960>();
        Self::new(if variant { "variant" } else { "illegal position" }, error)
    }
}
