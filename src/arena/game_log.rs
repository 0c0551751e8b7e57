//! The PGN file of a match: each game is added as it finishes, and can be taken up by a later run.

use std::collections::HashMap;
use std::ops::ControlFlow::Continue;
use std::path::Path;

use anyhow::{Result, ensure};
use shakmaty::{ByColor, Color};

use super::{Finished, Outcome};
use crate::chess::{Clock, Ending};
use crate::formats::{Inputs, Item, PgnFile, PgnGame, Tally};
use crate::support::progress::{counted, note};

/// The tag that tells a game of a match from every other: its players, book, seed and number.
const FIXTURE: &str = "Fixture";
const ILLEGAL_MOVES: ByColor<&str> =
    ByColor { white: "WhiteIllegalMoves", black: "BlackIllegalMoves" };

/// The fingerprint of the networks that played, since a name may stand for new weights.
const WEIGHTS: &str = "Weights";

pub struct GameLog {
    file: PgnFile,
    earlier: HashMap<u64, (Outcome, Option<u64>)>,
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
                "Resuming with the {} in {}.",
                counted(earlier.len() as u64, "game"),
                path.display()
            ));
        }
        Ok(Self { file: PgnFile::open(path)?, earlier })
    }

    pub(super) fn has_earlier_games(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The fixture as an earlier run finished it.
    pub(super) fn take(&mut self, key: u64, weights: Option<u64>) -> Result<Option<Outcome>> {
        let Some((outcome, theirs)) = self.earlier.remove(&key) else { return Ok(None) };
        ensure!(
            theirs == weights,
            "the games in {} were played with other weights; choose another --pgn",
            self.file.path().display()
        );
        Ok(Some(outcome))
    }

    pub(super) fn add(
        &mut self,
        (key, weights): (u64, Option<u64>),
        finished: &Finished,
        sides: [&str; 2],
        clock: Option<Clock>,
    ) -> Result<()> {
        let illegal =
            ILLEGAL_MOVES.zip(finished.fallbacks).into_iter().filter(|&(_, moves)| moves > 0);
        let tags = illegal.map(|(tag, moves)| (tag, moves.to_string()));
        let tags = tags.chain(clock.map(|clock| ("TimeControl", clock.to_string())));
        let ids = [(FIXTURE, key)].into_iter().chain(weights.map(|weights| (WEIGHTS, weights)));
        let tags = tags.chain(ids.map(|(tag, id)| (tag, format!("{id:016x}")))).collect();
        self.file.append(&finished.fixture.game, sides, Some(finished.ending), tags)
    }
}

fn recall(read: PgnGame) -> Option<(u64, (Outcome, Option<u64>))> {
    let id = |tag| u64::from_str_radix(&read.tags.get(tag)?, 16).ok();
    // The last comment says how it ended, so a game that was cut short in the file has none.
    let said = read.comment(read.game.moves().len())?;
    let forfeits = Color::ALL
        .into_iter()
        .flat_map(|winner| [Ending::Forfeit { winner }, Ending::OutOfTime { winner }]);
    let mut endings = read
        .game
        .ending()
        .into_iter()
        .chain(forfeits)
        .chain([Ending::MoveLimit, Ending::InsufficientMaterial]);
    let ending = endings.find(|ending| ending.to_string() == said)?;
    let fallbacks = ILLEGAL_MOVES
        .map(|tag| read.tags.get(tag).and_then(|moves| moves.parse().ok()).unwrap_or(0));
    Some((id(FIXTURE)?, (Outcome { game: read.game.id(), ending, fallbacks }, id(WEIGHTS))))
}
