//! Checked positions, games with their history, scores, labels and the move vocabulary.

mod clock;
mod fen;
mod game;
mod judgement;
mod key;
mod label;
mod material;
mod notation;
mod samples;
mod score;
pub mod vocabulary;

pub use clock::Clock;
pub use fen::{Chess960, ParsedFen, check_setup, fen, parse_fen};
pub use game::{Ending, Game, has_legal_move};
pub use judgement::{MoveClass, Phase};
pub use key::{position_key, symmetric_key};
pub use label::{LAST_MOVES, Label, Puzzle, Situation};
pub use material::material_lead;
pub use notation::{
    Ambiguous, ForeignLetter, destination, from_and_to, gives_mate, parse_move, parse_uci, san, uci,
};
pub use samples::{random_labels, random_positions};
pub use score::Score;
