//! One PGN game: its main line, ratings and `[%eval]` comments.

use std::ops::ControlFlow::{self, Break, Continue};

use pgn_reader::{RawComment, RawTag, Reader, SanPlus, Visitor};
use shakmaty::{Chess, Position, san::San};

use super::Rejection;
use crate::chess::{Game, Score, parse_fen, resolve_san};

/// The longest game that the rules allow has fewer plies.
const MAX_PLIES: usize = 20_000;
const STANDARD_VARIANTS: [&str; 6] =
    ["", "standard", "chess", "normal", "from position", "classical"];

#[derive(Debug, Default)]
pub struct PgnGame {
    pub game: Game,
    /// For each position of the game, its `[%eval]` from the mover's side.
    pub evals: Vec<Option<Score>>,
    /// White's and Black's, where the tags give them.
    pub ratings: [Option<u32>; 2],
}

impl PgnGame {
    /// Whether both players are known to be rated `floor` or more.
    pub fn is_rated_at_least(&self, floor: u32) -> bool {
        self.ratings.iter().all(|rating| rating.unwrap_or(0) >= floor)
    }
}

impl From<Game> for PgnGame {
    fn from(game: Game) -> Self {
        Self { evals: vec![None; game.positions().len()], game, ratings: [None; 2] }
    }
}

pub(super) fn parse(text: &str) -> Result<PgnGame, Rejection> {
    match Reader::new(text.as_bytes()).read_game(&mut MainLine) {
        Ok(game) => game.unwrap_or_else(|| Ok(Game::default().into())),
        Err(error) => Err(Rejection::new("unreadable game", error)),
    }
}

struct MainLine;

type Step<T = ()> = ControlFlow<Result<PgnGame, Rejection>, T>;

impl Visitor for MainLine {
    type Tags = (Chess, [Option<u32>; 2]);
    type Movetext = PgnGame;
    type Output = Result<PgnGame, Rejection>;

    fn begin_tags(&mut self) -> Step<Self::Tags> {
        Continue(Default::default())
    }

    fn tag(&mut self, (start, ratings): &mut Self::Tags, name: &[u8], value: RawTag<'_>) -> Step {
        let named = |wanted: &str| name.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes());
        let text = || value.decode_utf8_lossy();
        if let Some(side) = ["WhiteElo", "BlackElo"].into_iter().position(named) {
            ratings[side] = text().trim().parse().ok();
        } else if named("Variant") && !STANDARD_VARIANTS.contains(&text().to_lowercase().trim()) {
            let detail = format!("{:?} is not standard chess", text());
            return Break(Err(Rejection::new("variant", detail)));
        } else if named("FEN") && !text().trim().is_empty() {
            match parse_fen(&text()) {
                Ok(parsed) => *start = parsed.position,
                Err(error) => return Break(Err(Rejection::of_fen(error))),
            }
        }
        Continue(())
    }

    fn begin_movetext(&mut self, (start, ratings): Self::Tags) -> Step<PgnGame> {
        Continue(PgnGame { ratings, ..Game::new(start).into() })
    }

    fn san(&mut self, read: &mut PgnGame, token: SanPlus) -> Step {
        // What follows a null move is analysis, so the game is kept up to it.
        if token.san == San::Null {
            return Break(Ok(std::mem::take(read)));
        }
        if read.game.moves().len() == MAX_PLIES {
            let detail = format!("it has more than {MAX_PLIES} half-moves");
            return Break(Err(Rejection::new("unreadable game", detail)));
        }
        let position = read.game.position();
        let Some(legal) = resolve_san(position, token.san) else {
            let dots = position.turn().fold_wb(".", "...");
            let detail = format!("{}{dots} {token} is not legal", position.fullmoves());
            return Break(Err(Rejection::new("illegal move", detail)));
        };
        read.game.play(legal);
        read.evals.push(None);
        Continue(())
    }

    fn comment(&mut self, read: &mut PgnGame, comment: RawComment<'_>) -> Step {
        if let Some(for_white) = parse_eval(comment.as_bytes()) {
            let for_mover = read.game.position().turn().fold_wb(for_white, for_white.negated());
            read.evals[read.game.moves().len()] = Some(for_mover);
        }
        Continue(())
    }

    fn end_game(&mut self, read: PgnGame) -> Self::Output {
        Ok(read)
    }
}

/// Reads `[%eval 0.25]`, `[%eval -1.5,20]` (with a depth) or `[%eval #-3]`.
fn parse_eval(comment: &[u8]) -> Option<Score> {
    const MARK: &[u8] = b"[%eval";
    let start = memchr::memmem::find(comment, MARK)? + MARK.len();
    let value = comment[start..].split(|byte| b",]".contains(byte)).next()?;
    let value = str::from_utf8(value).ok()?.split_whitespace().next()?;
    match value.strip_prefix('#') {
        Some(moves) => moves.parse().ok().map(Score::Mate),
        None => {
            let pawns = value.parse::<f64>().ok().filter(|pawns| pawns.is_finite())?;
            Some(Score::Cp((pawns * 100.0).round() as i32))
        }
    }
}
