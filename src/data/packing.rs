//! What one game, puzzle or label gives to the shards. Any thread can work it out.

use shakmaty::{ByColor, Color, Position};

use super::record;
use super::tokenize::Options;
use crate::chess::{Game, Label, Score, Situation, position_key, symmetric_key};
use crate::formats::{Grades, Item, Verdict};
use crate::support::random::{fraction, hash};

/// About what a played move takes.
const RECORD_BYTES: usize = 60;

/// What decides where a record goes.
#[derive(Clone, Copy)]
pub struct Facts {
    /// The same for a position and its mirror images.
    pub key: u64,
    /// From 0 to 1, and the same for a whole game. The lowest are held out.
    pub draw: f64,
    pub is_played: bool,
    pub score: Option<Score>,
}

impl Facts {
    pub fn of(label: &Label) -> Self {
        let key = symmetric_key(&label.situation.position);
        Self {
            key,
            draw: fraction([label.game.unwrap_or(key)]),
            is_played: label.is_played(),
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
    /// How many of its positions were left out, for each reason.
    pub skipped: Vec<(&'static str, u64)>,
}

pub struct LabelOrigin {
    pub game: Option<u64>,
    /// What a second label of the same position shares. A played move has none, since it is kept
    /// however often it recurs.
    pub identity: Option<u64>,
}

/// Shows `visit` each label that an item holds with the depth of its search, or else says why a
/// position gives none.
pub fn labels_of(item: Item, mut visit: impl FnMut(Result<(Label, Option<u32>), &'static str>)) {
    let played = |game: &Game, ply: usize, id| Label {
        game: Some(id),
        best: game.moves().get(ply).copied(),
        ..Label::in_game(game, ply)
    };
    match item {
        Item::Label(read) => visit(Ok((read.label, read.depth))),
        Item::Position(_, Grades::Avoid(_)) => visit(Err("position with only moves to avoid")),
        Item::Position(..) => visit(Err("position without a move (annotate it first)")),
        Item::Puzzle(puzzle) => {
            let id = puzzle.line.id();
            puzzle.solver_plies().for_each(|ply| visit(Ok((played(&puzzle.line, ply, id), None))));
        }
        Item::Game(read) => {
            let id = read.game.id();
            for (ply, position) in read.game.positions().iter().enumerate() {
                let Verdict { score, depth, is_book } =
                    read.verdicts.get(ply).copied().unwrap_or_default();
                let mut label = played(&read.game, ply, id);
                (label.score, label.rating) = (score, read.ratings[position.turn()]);
                if label.best.take_if(|_| is_book).is_some() {
                    visit(Err("book move"));
                }
                if label.best.is_some() || score.is_some() {
                    visit(Ok((label, depth)));
                }
            }
        }
    }
}

impl Packed {
    /// Or else the reason to skip it.
    pub fn of(item: Item, options: &Options) -> Result<Self, &'static str> {
        options.games.admit(&item)?;
        let is_wanted = wanted_sides(&item, &options.players)?;
        let (most, label) = match &item {
            Item::Game(read) => (read.game.positions().len(), None),
            Item::Puzzle(puzzle) => (puzzle.line.moves().len(), None),
            Item::Position(..) => (0, Some(LabelOrigin { game: None, identity: None })),
            Item::Label(read) => {
                let Label {
                    situation: Situation { position, repetitions },
                    game,
                    ranked,
                    policy,
                    ..
                } = &read.label;
                let is_teachers =
                    !ranked.is_empty() || !policy.is_empty() && read.teacher.is_some();
                let identity =
                    is_teachers.then(|| hash([position_key(position), (*repetitions).into()]));
                (1, Some(LabelOrigin { game: *game, identity }))
            }
        };
        let (bytes, ends) = (Vec::with_capacity(most * RECORD_BYTES), Vec::with_capacity(most));
        let mut packed = Self { bytes, ends, label, skipped: Vec::new() };
        labels_of(item, |read| {
            let taken =
                read.and_then(|(label, depth)| match is_wanted[label.situation.position.turn()] {
                    true => packed.push(&label, depth, options),
                    false => Ok(()),
                });
            taken.unwrap_or_else(|reason| packed.skip(reason));
        });
        Ok(packed)
    }

    fn push(
        &mut self,
        label: &Label,
        depth: Option<u32>,
        options: &Options,
    ) -> Result<(), &'static str> {
        if depth.unwrap_or(0) < options.min_depth {
            return Err(depth.map_or("label that states no depth", |_| "label below the depth"));
        }
        if options.sharp && !label.is_sharp() {
            return Err(if label.ranked.len() < 2 {
                "label without two lines to compare"
            } else {
                "label that is not sharp"
            });
        }
        let facts = Facts::of(label);
        if options.sample < 1.0
            && fraction([options.seed, label.game.unwrap_or(0), facts.key]) >= options.sample
        {
            return Err("position outside the sample");
        }
        record::write(label, &mut self.bytes);
        self.ends.push((facts, self.bytes.len()));
        Ok(())
    }

    fn skip(&mut self, reason: &'static str) {
        match self.skipped.last_mut() {
            Some((last, count)) if *last == reason => *count += 1,
            _ => self.skipped.push((reason, 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn records(&self) -> impl Iterator<Item = (Facts, &[u8])> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&(facts, end)| (facts, &self.bytes[std::mem::replace(&mut start, end)..end]))
    }
}

/// The sides that one of `players` has, or both if none is named.
fn wanted_sides(item: &Item, players: &[String]) -> Result<ByColor<bool>, &'static str> {
    if players.is_empty() {
        return Ok(ByColor { white: true, black: true });
    }
    let Item::Game(read) = item else { return Err("not a game, so it has no player") };
    let is_named = |name: String| {
        players.iter().any(|player| player.trim().to_lowercase() == name.to_lowercase())
    };
    let sides = ByColor::new_with(|side: Color| {
        read.tags.get(side.fold_wb("White", "Black")).is_some_and(is_named)
    });
    (sides.white || sides.black).then_some(sides).ok_or("game without the player")
}
