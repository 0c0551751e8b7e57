//! The PGN file of a match: each game is added as it finishes, and can be taken up by a later run.

use std::collections::HashMap;
use std::ops::ControlFlow::Continue;
use std::path::Path;

use anyhow::Result;
use shakmaty::{ByColor, Color};

use super::{Finished, Fixture};
use crate::chess::{Ending, Game};
use crate::formats::{Inputs, Item, PgnFile, PgnGame, Tally};
use crate::support::progress::{count, note};

/// The tag that tells a game of a match from every other: its players, book, seed and number.
const FIXTURE: &str = "Fixture";
const ILLEGAL_MOVES: ByColor<&str> =
    ByColor { white: "WhiteIllegalMoves", black: "BlackIllegalMoves" };

/// A finished game, and the illegal moves of each side.
type Outcome = (Game, Ending, ByColor<u32>);

pub struct GameLog {
    file: PgnFile,
    earlier: HashMap<u64, Outcome>,
}

impl GameLog {
    pub fn open(path: &Path, resumes: bool) -> Result<Self> {
        let mut earlier = HashMap::new();
        // It is read before it is locked, since on Windows a lock also bars reading.
        if resumes && path.metadata().is_ok_and(|found| found.len() > 0) {
            let _ = Inputs::new(&[path])?.read(&mut Tally::default(), |item, _| {
                if let Item::Game(read) = item {
                    earlier.extend(recall(read));
                }
                Ok(Continue(()))
            })?;
            note(format_args!(
                "Resuming with the {} games in {}.",
                count(earlier.len() as u64),
                path.display()
            ));
        }
        Ok(Self { file: PgnFile::open(path)?, earlier })
    }

    pub(super) fn has_earlier_games(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The fixture as an earlier run finished it.
    pub(super) fn take(&mut self, key: u64, fixture: &Fixture) -> Option<Finished> {
        let (game, ending, fallbacks) = self.earlier.remove(&key)?;
        Some(Finished { fixture: Fixture { game, ..*fixture }, ending, fallbacks })
    }

    pub(super) fn add(&mut self, key: u64, finished: &Finished, sides: [&str; 2]) -> Result<()> {
        let illegal =
            ILLEGAL_MOVES.zip(finished.fallbacks).into_iter().filter(|&(_, moves)| moves > 0);
        let tags = illegal.map(|(tag, moves)| (tag, moves.to_string()));
        let tags = tags.chain([(FIXTURE, format!("{key:016x}"))]).collect();
        self.file.append(&finished.fixture.game, sides, Some(finished.ending), tags)
    }
}

fn recall(read: PgnGame) -> Option<(u64, Outcome)> {
    let key = u64::from_str_radix(&read.tags.get(FIXTURE)?, 16).ok()?;
    // The last comment says how it ended, so a game that was cut short in the file has none.
    let said = read.comment(read.game.moves().len())?;
    let forfeits = Color::ALL.map(|winner| Ending::Forfeit { winner });
    let mut endings = read.game.ending().into_iter().chain(forfeits).chain([Ending::MoveLimit]);
    let ending = endings.find(|ending| ending.to_string() == said)?;
    let fallbacks = ILLEGAL_MOVES
        .map(|tag| read.tags.get(tag).and_then(|moves| moves.parse().ok()).unwrap_or(0));
    Some((key, (read.game, ending, fallbacks)))
}
