//! What one game, puzzle or label gives to the shards. Any thread can work it out.

use shakmaty::{ByColor, Color, Position};

use super::record;
use super::tokenize::Options;
use crate::chess::{Game, Label, Score, Situation, has_legal_move, position_key, symmetric_key};
use crate::formats::{Item, PgnGame};
use crate::support::random::{fraction, hash};

/// About what a played move takes.
const RECORD_BYTES: usize = 48;

/// What decides where a record goes.
#[derive(Clone, Copy)]
pub struct Facts {
    /// The same for a position and its mirror images.
    pub key: u64,
    pub is_held_out: bool,
    pub score: Option<Score>,
}

impl Facts {
    pub fn of(label: &Label, Options { validation, .. }: &Options) -> Self {
        let key = symmetric_key(&label.situation.position);
        Self {
            key,
            is_held_out: fraction([label.game.unwrap_or(key)]) < *validation,
            score: label.score,
        }
    }
}

#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    /// Each record, and where its bytes end.
    ends: Vec<(Facts, usize)>,
    /// `None` for a game or a puzzle.
    pub label: Option<LabelOrigin>,
}

pub struct LabelOrigin {
    pub game: Option<u64>,
    /// What a second label of the same position shares. A played move has none, since it is kept
    /// however often it recurs.
    pub identity: Option<u64>,
}

impl Packed {
    /// Or else the reason to skip it.
    pub fn of(item: Item, options: &Options) -> Result<Self, &'static str> {
        match item {
            Item::Game(read) if !read.is_rated_at_least(options.min_elo) => {
                Err("game below the rating")
            }
            Item::Game(read) => Self::of_pgn(&read, options),
            _ if !options.players.is_empty() => Err("not a game, so it has no player"),
            Item::Puzzle(puzzle) => Ok(Self::of_game(
                &puzzle.line,
                puzzle.solver_plies().map(|ply| (ply, None)),
                options,
            )),
            Item::Position(..) => Err("position without a move (annotate it first)"),
            Item::Label(read) if read.depth.unwrap_or(0) < options.min_depth => {
                Err(read.depth.map_or("label that states no depth", |_| "label below the depth"))
            }
            Item::Label(read) => {
                let Label { situation: Situation { position, repetitions }, game, ranked, .. } =
                    &read.label;
                let identity = (!ranked.is_empty())
                    .then(|| hash([position_key(position), (*repetitions).into()]));
                let mut packed =
                    Self { label: Some(LabelOrigin { game: *game, identity }), ..Self::default() };
                packed.push(&read.label, options);
                Ok(packed)
            }
        }
    }

    fn of_pgn(read: &PgnGame, options: &Options) -> Result<Self, &'static str> {
        let wanted = &options.players;
        let is_wanted = ByColor::new_with(|side: Color| {
            let is_named = |name: String| {
                wanted.iter().any(|player| player.trim().to_lowercase() == name.to_lowercase())
            };
            wanted.is_empty() || read.tags.get(side.fold_wb("White", "Black")).is_some_and(is_named)
        });
        if !is_wanted.white && !is_wanted.black {
            return Err("game without the player");
        }
        let plies = read.evals.iter().copied().enumerate();
        let plies = plies.filter(|&(ply, _)| is_wanted[read.game.positions()[ply].turn()]);
        Ok(Self::of_game(&read.game, plies, options))
    }

    fn of_game(
        game: &Game,
        plies: impl Iterator<Item = (usize, Option<Score>)>,
        options: &Options,
    ) -> Self {
        let (id, most) = (Some(game.id()), game.positions().len());
        let (bytes, ends) = (Vec::with_capacity(most * RECORD_BYTES), Vec::with_capacity(most));
        let mut packed = Self { bytes, ends, label: None };
        for (ply, score) in plies {
            let (situation, best) = (game.situation_at(ply), game.moves().get(ply).copied());
            if best.is_some() || score.is_some() && has_legal_move(&situation.position) {
                packed.push(&Label { game: id, best, score, ..Label::blank(situation) }, options);
            }
        }
        packed
    }

    fn push(&mut self, label: &Label, options: &Options) {
        record::write(label, &mut self.bytes);
        self.ends.push((Facts::of(label, options), self.bytes.len()));
    }

    pub fn records(&self) -> impl Iterator<Item = (Facts, &[u8])> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&(facts, end)| (facts, &self.bytes[std::mem::replace(&mut start, end)..end]))
    }
}
