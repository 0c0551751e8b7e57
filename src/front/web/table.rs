//! The game on the board: how one is set up, and its state as JSON.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shakmaty::{ByColor, Color, Position};

use crate::chess::{Ending, Game, fen, parse_fen, parse_move, san, uci};
use crate::engine::classic::{self, ClassicPlayer};
use crate::engine::{Level, NeuralPlayer, Player};
use crate::formats::{Note, PgnGame, pgn_text, roster};
use crate::front::Session;

/// Nearly twice the longest tournament game on record.
const MAX_IMPORTED_PLIES: usize = 1000;

/// Whom a game can be played against. A request can name no file or program.
pub struct Opponents {
    pub network: NeuralPlayer,
    pub learning: PathBuf,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Network,
    Classic,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Opponent {
    opponent: Kind,
    difficulty: Option<Level>,
}

/// The sides that the person plays.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sides {
    White,
    Black,
    Random,
    Both,
    None,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NewGame {
    human_color: Option<Sides>,
    #[serde(flatten)]
    first: Opponent,
    /// Black's player, where two play each other.
    black: Option<Opponent>,
    fen: Option<String>,
    pgn: Option<String>,
    pub reply: Option<bool>,
}

impl Opponents {
    /// The level of a game that names none, unless the network was given settings of its own.
    pub fn level(&self) -> Option<Level> {
        self.network.options().level()
    }

    /// The player, and what the page calls it.
    fn seat(
        &self,
        Opponent { opponent, difficulty }: Opponent,
    ) -> Result<(Box<dyn Player>, String)> {
        let level = difficulty.or(self.level());
        if opponent == Kind::Classic {
            let level = level.unwrap_or(Level::Medium);
            let options = classic::Options {
                learning: Some(self.learning.clone()),
                ..classic::Options::at(level)
            };
            return Ok((
                Box::new(ClassicPlayer::open(options)?),
                format!("Classic, {}", level.name()),
            ));
        }
        let options = level.map_or(self.network.options(), Level::options);
        let name =
            format!("Network, {}", level.map_or(options.to_string(), |level| level.name().into()));
        Ok((Box::new(self.network.with_options(options)?), name))
    }
}

pub struct Table {
    pub session: Session,
    opponent: Opponent,
    names: ByColor<String>,
    /// The game that was imported, if one was. Its tags and comments hold as far as it is followed.
    imported: Option<PgnGame>,
}

impl Table {
    pub fn new(
        NewGame { human_color, first, black, fen, pgn, .. }: NewGame,
        opponents: &Opponents,
    ) -> Result<Self> {
        let imported = pgn.as_deref().map(PgnGame::first_in).transpose()?;
        let game = match (&imported, fen.filter(|text| !text.trim().is_empty())) {
            (Some(read), _) => read.game.clone(),
            (None, Some(text)) => Game::new(parse_fen(&text)?.position),
            (None, None) => Game::default(),
        };
        ensure!(
            game.moves().len() <= MAX_IMPORTED_PLIES,
            "a game may have at most {MAX_IMPORTED_PLIES} half-moves"
        );
        let is_human = match human_color.unwrap_or(if imported.is_some() {
            Sides::Both
        } else {
            Sides::White
        }) {
            Sides::White => [true, false],
            Sides::Black => [false, true],
            Sides::Random => [[true, false], [false, true]][usize::from(rand::random::<bool>())],
            Sides::Both => [true, true],
            Sides::None => [false, false],
        };
        let (mut seats, mut names) = (ByColor::default(), ByColor::default());
        for (side, is_person) in Color::ALL.into_iter().zip(is_human) {
            let tag = side.fold_wb("White", "Black");
            let wanted = black.filter(|_| side.is_black()).unwrap_or(first);
            (seats[side], names[side]) = match is_person {
                false => opponents.seat(wanted).map(|(player, name)| (Some(player), name))?,
                true if is_human.contains(&false) => (None, "You".into()),
                true => (
                    None,
                    imported.as_ref().and_then(|read| read.tags.get(tag)).unwrap_or(tag.into()),
                ),
            };
        }
        let opponent = Opponent { difficulty: first.difficulty.or(opponents.level()), ..first };
        Ok(Self {
            session: Session::between(game, seats, rand::random()),
            opponent,
            names,
            imported,
        })
    }

    pub fn game(&self) -> &Game {
        self.session.game()
    }

    pub fn play(&mut self, text: &str) -> Result<()> {
        ensure!(self.session.ending().is_none(), "The game is over.");
        ensure!(self.session.is_human(self.game().position().turn()), "It is not your move.");
        ensure!(text.len() <= 100, "That is too long for a move.");
        self.session.play(parse_move(self.game().position(), text.trim())?);
        Ok(())
    }

    pub fn undo(&mut self) -> Result<()> {
        self.session.undo().then_some(()).context("There is nothing to take back.")
    }

    pub fn resign(&mut self) -> Result<()> {
        ensure!(self.session.ending().is_none(), "The game is over.");
        self.session.resign().then_some(()).context("You are not playing this game.")
    }

    /// The imported game, if the first `ply` moves on the board are its own.
    fn imported_at(&self, ply: usize) -> Option<&PgnGame> {
        self.imported
            .as_ref()
            .filter(|read| read.game.moves().get(..ply) == Some(&self.game().moves()[..ply]))
    }

    fn comment(&self, ply: usize) -> Option<String> {
        self.imported_at(ply)?.comment(ply)
    }

    pub fn state(&self) -> Value {
        let (game, ending) = (self.game(), self.session.ending());
        let (position, plies) = (game.position(), game.moves().len());
        let stages = game.positions().iter().enumerate().map(|(ply, reached)| {
            let played =
                ply.checked_sub(1).map(|before| (&game.positions()[before], game.moves()[before]));
            json!({
                "fen": fen(reached),
                "check": reached.is_check(),
                "uci": played.map(|(_, legal)| uci(legal).to_string()),
                "san": played.map(|(before, legal)| san(before, legal)),
                "comment": self.comment(ply),
            })
        });
        let legal = position.legal_moves().into_iter().filter(|_| ending.is_none());
        let humans = Color::ALL.map(|side| self.session.is_human(side));
        let whole = self.imported_at(plies).filter(|read| read.game.moves().len() == plies);
        let [white, black] = Color::ALL.map(|side| match self.session.is_human(side) {
            true => self.names[side].clone(),
            false => self.session.name_of(side),
        });
        let mut tags: Vec<(&str, String)> =
            whole.iter().flat_map(|read| read.tags.iter()).collect();
        if whole.is_none_or(|read| read.tags.get("White").is_none()) {
            let is_missing =
                |(name, _): &(&str, _)| whole.is_none_or(|read| read.tags.get(name).is_none());
            let missing: Vec<(&str, String)> =
                roster(1, [&white, &black], ending).filter(is_missing).collect();
            tags.splice(..0, missing);
        }
        let remark = |ply| {
            let notes = self.imported_at(ply).into_iter().flat_map(|read| read.notes(ply));
            notes.filter(|note| whole.is_some() || !matches!(note, Note::Rest(_))).collect()
        };
        json!({
            "fen": fen(position),
            "turn": position.turn().to_string(),
            "legalMoves": legal.map(|legal| uci(legal).to_string()).collect::<Vec<_>>(),
            "result": ending.map(Ending::result),
            "ending": ending.map(|ending| ending.to_string()),
            "humanColor": (["none", "black", "white", "both"][2 * usize::from(humans[0]) + usize::from(humans[1])]),
            "canUndo": self.session.can_undo(),
            "opponent": self.opponent.opponent,
            "difficulty": self.opponent.difficulty.map(Level::name),
            "players": {"white": self.names.white, "black": self.names.black},
            "history": stages.collect::<Vec<_>>(),
            "tags": self.imported.iter().flat_map(|read| read.tags.iter()).collect::<Vec<_>>(),
            "pgn": pgn_text(tags.into_iter(), game, remark),
        })
    }
}
