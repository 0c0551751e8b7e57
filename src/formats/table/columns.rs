//! What the names of a table's columns say of its rows.

use crate::formats::{Hints, Reading, Side, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Fen,
    Move,
    Line,
    Moves,
    Score,
    Mate,
    Policy,
    Count,
    Depth,
    Repetitions,
    Game,
    Rating,
    Themes,
    PuzzleId,
    /// Of a game: a column that is kept as the PGN tag of this name.
    Tag(&'static str),
}

/// Each role, what reports call it, and the names that give a column that role, the strongest first.
const NAMES: [(Role, &str, &str); 23] = [
    (Role::Fen, "fen", "fen epd initialfen startfen"),
    (
        Role::Move,
        "move",
        "bestmove bestmoveuci bestmovesan bm uci move moveuci movesan nextmove playedmove san",
    ),
    (Role::Line, "line", "line pv bestline"),
    (Role::Moves, "moves", "movesuci movessan movetext moves pgn"),
    (
        Role::Score,
        "score",
        "cp centipawns scorecp evalcp cpeval cpscore whitecp cpwhite pawns winprob winprobability winchance \
         actionvalue score evaluation eval whiteeval evalwhite whitescore scorewhite stockfisheval engineeval value",
    ),
    (Role::Mate, "mate", "mate matein"),
    (Role::Policy, "policy", "policy"),
    (Role::Count, "count", "count visits"),
    (Role::Depth, "depth", "depth"),
    (Role::Repetitions, "repetitions", "repetitioncount repetitions"),
    (Role::Game, "game", "game gameid"),
    (Role::Rating, "rating", "rating elo"),
    (Role::Themes, "themes", "themes"),
    (Role::PuzzleId, "puzzle_id", "puzzleid"),
    (Role::Tag("White"), "white", "white whiteid"),
    (Role::Tag("Black"), "black", "black blackid"),
    (Role::Tag("WhiteElo"), "white_elo", "whiteelo whiterating"),
    (Role::Tag("BlackElo"), "black_elo", "blackelo blackrating"),
    (Role::Tag("WhiteTitle"), "white_title", "whitetitle"),
    (Role::Tag("BlackTitle"), "black_title", "blacktitle"),
    (Role::Tag("TimeControl"), "time_control", "timecontrol speed timeclass"),
    (Role::Tag("Event"), "event", "event"),
    (Role::Tag("Variant"), "variant", "variant rules"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Puzzles,
    Games,
    /// With a move, a score, both or neither.
    Positions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    pub kind: Kind,
    pub header: Vec<String>,
    /// For each column that is read: its role, and the known name that it goes by.
    roles: Vec<Option<(Role, &'static str)>>,
}

/// Letter case, spaces and underscores do not count in a name.
fn is_called(field: &str, name: &str) -> bool {
    let plain =
        |text| str::chars(text).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    plain(field).eq(plain(name))
}

/// The known name that `text` is a way of writing.
pub fn canonical_name(text: &str) -> Option<&'static str> {
    NAMES.iter().flat_map(|(.., names)| names.split_whitespace()).find(|name| is_called(text, name))
}

pub fn is_score_name(text: &str) -> bool {
    let mut scores = NAMES.iter().filter(|(role, ..)| [Role::Score, Role::Mate].contains(role));
    scores.any(|(.., names)| names.split_whitespace().any(|name| is_called(text, name)))
}

impl Columns {
    /// `None` if the names are not those of a table that can be read.
    pub fn named(header: &[String], hints: &Hints) -> Option<Self> {
        let find = |name: &str| header.iter().position(|field| is_called(field, name));
        let said = hints.columns.iter().map(|column| Some((find(&column.name)?, column.role)));
        let said: Vec<_> = said.collect::<Option<_>>().unwrap_or_default();
        let mut roles = vec![None; header.len()];
        for (role, _, names) in NAMES {
            let of_hint = said
                .iter()
                .copied()
                .find(|(_, name)| names.split_whitespace().any(|known| known == *name));
            let is_free = |(at, _): &(usize, _)| said.iter().all(|(taken, _)| taken != at);
            let by_name = || {
                names.split_whitespace().filter_map(|name| Some((find(name)?, name))).find(is_free)
            };
            if let Some((at, name)) = of_hint.or_else(by_name) {
                roles[at] = Some((role, name));
            }
        }
        let mut columns = Self { kind: Kind::Positions, header: header.to_vec(), roles };
        let has = |role| columns.has(role);
        let is_labelled = has(Role::Move) || has(Role::Line) || has(Role::Score) || has(Role::Mate);
        let is_as_puzzles = [Role::Fen, Role::Moves].map(|role| columns.name_of(role))
            == [Some("fen"), Some("moves")];
        columns.kind = match (has(Role::Fen), has(Role::Moves)) {
            (false, false) => return None,
            (true, true) if has(Role::PuzzleId) => Kind::Puzzles,
            (true, _) if is_labelled || !has(Role::Moves) => Kind::Positions,
            _ if is_as_puzzles => Kind::Puzzles,
            _ => Kind::Games,
        };
        let kind = columns.kind;
        columns.roles.iter_mut().for_each(|role| _ = role.take_if(|(role, _)| !kind.reads(*role)));
        Some(columns)
    }

    /// For a file without a header, whose format gives these names.
    pub fn unnamed(names: &str) -> Self {
        let header: Vec<String> = names.split(',').map(str::to_owned).collect();
        Self::named(&header, &Hints::default()).expect("the names are known")
    }

    pub fn is_as_hinted(&self, hints: &Hints) -> bool {
        hints
            .columns
            .iter()
            .all(|column| self.header.iter().any(|field| is_called(field, &column.name)))
    }

    pub fn role_at(&self, column: usize) -> Option<Role> {
        Some(self.roles.get(column).copied()??.0)
    }

    pub fn has(&self, role: Role) -> bool {
        self.name_of(role).is_some()
    }

    pub fn name_of(&self, wanted: Role) -> Option<&'static str> {
        self.roles.iter().flatten().find(|(role, _)| *role == wanted).map(|&(_, name)| name)
    }

    /// The unit and the side that the name of the score's column gives away.
    pub fn named_scale(&self) -> (Option<Unit>, Option<Side>) {
        let name = self.name_of(Role::Score).unwrap_or("cp");
        let unit = match name {
            "pawns" => Some(Unit::Pawns),
            _ if name.contains("cp") || name == "centipawns" => Some(Unit::Cp),
            _ if name.starts_with("win") => Some(Unit::Probability),
            _ => None,
        };
        (unit, name.contains("white").then_some(Side::White))
    }

    /// Whether a row's move is said to be the best of its position.
    pub fn has_best_moves(&self) -> bool {
        self.name_of(Role::Move).is_none_or(|name| name.starts_with('b'))
    }

    pub fn describe(&self, format: &str) -> Reading {
        let kind = ["puzzles", "games", "positions"][self.kind as usize];
        let mut reading = Reading::of(format!("{format} of {kind}"));
        for (at, name) in self.header.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            match NAMES.iter().find(|(role, ..)| Some(*role) == self.role_at(at)) {
                Some((_, title, _)) => _ = reading.columns.insert(title, name.clone()),
                None => reading.unread_columns.push(name.clone()),
            }
        }
        reading
    }
}

impl Kind {
    fn reads(self, role: Role) -> bool {
        match self {
            Self::Puzzles => [Role::Fen, Role::Moves, Role::Rating, Role::Themes].contains(&role),
            Self::Games => matches!(role, Role::Fen | Role::Moves | Role::Tag(_)),
            Self::Positions => match role {
                Role::Tag(name) => name.ends_with("Elo"),
                _ => ![Role::Moves, Role::Themes, Role::PuzzleId].contains(&role),
            },
        }
    }
}
