//! Moves as text: exact for files, forgiving for people.

use anyhow::{Context, Result, bail};
use shakmaty::san::SanPlus;
use shakmaty::uci::UciMove;
use shakmaty::{Chess, File, Move, Position, Rank, Role, Square};

use crate::support::text::as_typed;

/// A move begins with a capital that is no English piece's, as German's `Dd4` or French's `Cf3` do.
#[derive(Debug)]
pub struct ForeignLetter;

impl std::fmt::Display for ForeignLetter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the letters are not English ones, which are K, Q, R, B and N")
    }
}

/// What was typed, and the moves that it fits.
#[derive(Debug)]
pub struct Ambiguous(String, Vec<String>);

impl std::fmt::Display for Ambiguous {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} could be {}. Which one?", self.0, self.1.join(" or "))
    }
}

/// A move in UCI notation, with castling as the king's two steps.
pub fn uci(legal: Move) -> UciMove {
    UciMove::from_standard(legal)
}

/// A move in SAN, with its check or mate sign.
pub fn san(position: &Chess, legal: Move) -> String {
    SanPlus::from_move(position.clone(), legal).to_string()
}

/// Where the moving piece lands. `Move::to` gives the rook's square for castling.
pub fn destination(legal: Move) -> Square {
    match legal.castling_side() {
        Some(side) => Square::from_coords(side.king_to_file(), legal.to().rank()),
        None => legal.to(),
    }
}

pub fn gives_mate(position: &Chess, legal: Move) -> bool {
    let mut next = position.clone();
    next.play_unchecked(legal);
    next.is_checkmate()
}

/// The two squares of a move's UCI notation.
pub fn from_and_to(legal: Move) -> [Square; 2] {
    [legal.from().expect("standard chess has no drops"), destination(legal)]
}

/// The legal move that UCI text names. Castling may also be written as the king taking its rook.
pub fn parse_uci(position: &Chess, text: &str) -> Result<Move> {
    let parsed = UciMove::from_ascii(text.to_ascii_lowercase().as_bytes()).ok();
    parsed
        .and_then(|parsed| parsed.to_move(position).ok())
        .with_context(|| format!("{text:?} is not a legal move"))
}

/// The move that a person means by `text`, in SAN or UCI, or a line that helps them find it.
pub fn parse_move(position: &Chess, text: &str) -> Result<Move> {
    let typed: String =
        as_typed(text).chars().filter(|&c| !" xX:-=+#!?/♙♟".contains(c)).map(letter).collect();
    let mut letters = typed.chars();
    if let [Some(first), Some('a'..='h'), Some('1'..='8' | 'a'..='h')] =
        [(); 3].map(|()| letters.next())
        && first.is_uppercase()
        && !"KQRBNP".contains(first)
        && typed.contains(|c: char| c.is_ascii_digit())
    {
        // Read in lower case, it could be a pawn's capture.
        bail!(ForeignLetter);
    }
    let lower = typed.to_ascii_lowercase();
    let legal = position.legal_moves();
    let castles = ["oo", "ooo"].iter().position(|&form| form == lower.replace('0', "o"));
    if let Some(long) = castles {
        let wanted =
            |m: &&Move| m.castling_side().is_some_and(|s| s.is_queen_side() == (long == 1));
        return legal.iter().find(wanted).copied().context("You cannot castle that way now.");
    }
    if let Ok(exact) = parse_uci(position, &lower) {
        return Ok(exact);
    }

    // A leading `b` is a pawn's file if such a move exists, and otherwise a bishop.
    let as_pawn = Description::parse(&lower, false);
    let as_piece = Description::parse(&lower, true);
    let readings = if typed.starts_with('B') { [as_piece, as_pawn] } else { [as_pawn, as_piece] };
    let list = |moves: &[Move]| moves.iter().map(|&m| san(position, m)).collect::<Vec<_>>();
    for reading in readings.iter().flatten() {
        match legal.iter().copied().filter(|&m| reading.fits(m)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only),
            ref several => bail!(Ambiguous(text.to_owned(), list(several))),
        }
    }

    let Some(reading) = readings.into_iter().flatten().next() else {
        bail!("{text:?} is not a move. Write one like e4, Nf3, O-O or g1f3.");
    };
    let check = if position.is_check() { ": you are in check" } else { "" };
    let of_that_piece: Vec<Move> = legal.iter().copied().filter(|&m| reading.moves(m)).collect();
    let (subject, options) = match of_that_piece[..] {
        [] => ("You", list(&legal)),
        _ => ("That piece", list(&of_that_piece)),
    };
    bail!("{text} is not legal here{check}. {subject} can play {}.", options.join(", "))
}

/// The letter that a figurine stands for. Anything else is unchanged.
fn letter(symbol: char) -> char {
    let place = "♔♕♖♗♘♚♛♜♝♞".chars().position(|figurine| figurine == symbol);
    place.map_or(symbol, |place| ['K', 'Q', 'R', 'B', 'N'][place % 5])
}

/// The parts of a move that were typed.
#[derive(Clone, Copy)]
struct Description {
    role: Option<Role>,
    file: Option<File>,
    rank: Option<Rank>,
    to: Square,
    promotion: Option<Role>,
}

impl Description {
    fn parse(text: &str, starts_with_piece: bool) -> Option<Self> {
        let mut rest: Vec<char> = text.chars().collect();
        let named = if starts_with_piece { Some(Role::from_char(*rest.first()?)?) } else { None };
        rest.drain(..usize::from(starts_with_piece));
        let promotion = rest.last().copied().and_then(Role::from_char);
        rest.truncate(rest.len() - usize::from(promotion.is_some()));
        let (to_rank, to_file) = (Rank::from_char(rest.pop()?)?, File::from_char(rest.pop()?)?);
        let rank = rest.last().copied().and_then(Rank::from_char).inspect(|_| _ = rest.pop());
        let file = rest.last().copied().and_then(File::from_char).inspect(|_| _ = rest.pop());
        let role = named.or((file.is_none() || rank.is_none()).then_some(Role::Pawn));
        let to = Square::from_coords(to_file, to_rank);
        let names_its_file_twice =
            role == Some(Role::Pawn) && rank.is_none() && file == Some(to_file);
        (rest.is_empty() && !names_its_file_twice).then_some(Self {
            role,
            file,
            rank,
            to,
            promotion,
        })
    }

    /// Whether `legal` is a move of the piece described.
    fn moves(&self, legal: Move) -> bool {
        let from = legal.from().unwrap_or(self.to);
        // `e4` is a push, never a capture from another file.
        let file = self.file.or((self.role == Some(Role::Pawn)).then_some(self.to.file()));
        self.role.is_none_or(|role| role == legal.role())
            && file.is_none_or(|file| file == from.file())
            && self.rank.is_none_or(|rank| rank == from.rank())
    }

    fn fits(&self, legal: Move) -> bool {
        self.moves(legal)
            && destination(legal) == self.to
            && self.promotion.is_none_or(|role| legal.promotion() == Some(role))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{parse_fen, random_positions};

    const BUSY: &str = "4k3/6P1/8/8/8/2p5/1P1B4/R3K2R w KQ - 0 1";

    fn read(fen: &str, text: &str) -> String {
        match parse_move(&parse_fen(fen).unwrap().position, text) {
            Ok(found) => uci(found).to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn every_legal_move_is_read_back_from_san_and_uci() {
        for position in random_positions(1500, 1) {
            for legal in position.legal_moves() {
                assert_eq!(parse_move(&position, &san(&position, legal)).unwrap(), legal);
                assert_eq!(parse_move(&position, &uci(legal).to_string()).unwrap(), legal);
            }
        }
    }

    #[test]
    fn loose_typing_is_understood() {
        for (text, meant) in [
            ("0-0", "e1g1"),
            ("o-o-o", "e1c1"),
            ("ra7", "a1a7"),
            ("B2-B4", "b2b4"),
            ("bxc3", "b2c3"),
            ("Bc3", "d2c3"),
            ("be3", "d2e3"),
            ("g8=n", "g7g8n"),
        ] {
            assert_eq!(read(BUSY, text), meant, "{text}");
        }
    }

    #[test]
    fn mistakes_get_a_helpful_line() {
        assert!(read(BUSY, "g8").contains("g8=Q+ or g8=R+"));
        assert!(read(BUSY, "b5").contains("That piece can play bxc3, b3, b4"));
        assert!(read(BUSY, "héllo").contains("Write one like"));
        assert!(read("k7/8/8/8/8/8/4K3/R6R b - -", "Ka7").contains("you are in check"));
        assert!(read("7k/8/8/8/8/4K3/8/R5R1 w - -", "Rd1").contains("Rad1 or Rgd1"));
    }
}
