//! `moveformer`'s input: a token for each piece and each legal move, seen from the mover's side.
//!
//! A token is a few hand-made features, each one row of an embedding table. They are facts about
//! the position, or about the position after one move; no reply is generated. Checkpoints depend on
//! the exact ids.

use shakmaty::{Bitboard, Chess, Color, EnPassantMode, Move, Piece, Position, Role, Square};

use super::control::{Control, Crossing};
use super::outlook::{self, MOVE_OUTLOOK, PIECE_OUTLOOK};
use crate::chess::destination;
use crate::ops::{Geometry, Link, Pairing, Spans};

/// How many values each feature of a piece takes. A kind is a role and a side.
pub const PIECE_FEATURES: [u32; 8] = [
    12,      // kind
    64,      // square
    12 * 64, // kind x square
    12 * 14, // kind x cheapest attacker x defended
    16,      // attackers x defenders
    12 * 2,  // kind x pinned
    12 * 16, // kind x mobility
    12 * 9,  // kind x (castling right, en passant target, or the king's free squares)
];

/// How many values each feature of a move takes. All describe the board after it.
pub const MOVE_FEATURES: [u32; 9] = [
    6 * 7,  // piece x captured
    7,      // promotion or castling
    64,     // destination
    6 * 64, // piece x destination
    6 * 14, // piece x cheapest attacker x defended
    16,     // attackers x defenders
    7 * 7,  // the two best pieces that it attacks
    6 * 6,  // the best piece that each side leaves hanging
    4 * 9,  // kind of check x the enemy king's free squares
];

/// The bias table has a column for each of the 15 x 15 offsets, then one for each kind of link.
const OFFSETS: u8 = 225;
const LAST_CODE: u8 = 7 * 15 + 7;

/// The tokens of several positions, one after another.
#[derive(Default)]
pub struct Tokens {
    /// Whether tokens also have the features of `outlook`.
    pub has_outlook: bool,
    /// `[pieces, features]`
    pub piece_ids: Vec<u32>,
    /// `[moves, features]`
    pub move_ids: Vec<u32>,
    /// For each move, the row of the piece that makes it.
    pub movers: Vec<u32>,
    pub moves: Vec<Move>,
    pub among_pieces: Pairing,
    pub moves_to_pieces: Pairing,
}

impl Tokens {
    /// How many values each feature takes: of a piece, and of a move.
    pub fn features(has_outlook: bool) -> [Vec<u32>; 2] {
        let further: [&[u32]; 2] =
            if has_outlook { [&PIECE_OUTLOOK, &MOVE_OUTLOOK] } else { [&[]; 2] };
        [[&PIECE_FEATURES, further[0]].concat(), [&MOVE_FEATURES, further[1]].concat()]
    }

    /// Adds a position, which must have a legal move.
    pub fn push(&mut self, position: &Chess) {
        let view = View { mover: position.turn(), occupied: position.board().occupied() };
        let first_piece = self.among_pieces.keys.rows() as u32;
        let (control, moves) = (Control::new(position.board()), position.legal_moves());
        self.reserve(view.occupied.count(), moves.len());
        let pinned = control.pinned();
        for (index, square) in view.occupied.into_iter().enumerate() {
            let piece = position.board().piece_at(square).expect("the square is occupied");
            let crossing = control.crossing(square, piece);
            let features = piece_features(position, &control, pinned, (square, piece), &crossing);
            let next_row = push_ids(&mut self.piece_ids, features, PIECE_FEATURES, 0);
            if self.has_outlook {
                let further = outlook::of_piece(&control, (square, piece), features[0], &crossing);
                push_ids(&mut self.piece_ids, further, PIECE_OUTLOOK, next_row);
            }
            view.push_query(&mut self.among_pieces, index, square, &crossing, view.occupied);
        }
        view.close(&mut self.among_pieces);

        let before = control;
        for (index, legal) in moves.iter().copied().enumerate() {
            let mut next = position.clone();
            next.play_unchecked(legal);
            let (control, to) = (Control::new(next.board()), destination(legal));
            let piece = legal.promotion().unwrap_or(legal.role()).of(view.mover);
            let crossing = control.crossing(to, piece);
            let features = move_features(&next, &control, legal, &crossing);
            let next_row = push_ids(&mut self.move_ids, features, MOVE_FEATURES, 0);
            if self.has_outlook {
                let further = outlook::of_move([&before, &control], (to, piece), &crossing);
                push_ids(&mut self.move_ids, further, MOVE_OUTLOOK, next_row);
            }
            let unmoved = view.occupied & next.board().occupied();
            view.push_query(&mut self.moves_to_pieces, index, to, &crossing, unmoved);
            self.movers.push(first_piece + u32::from(view.token(legal.from().unwrap_or(to))));
            self.moves.push(legal);
        }
        view.close(&mut self.moves_to_pieces);
    }

    /// Or a single position would grow each list several times.
    fn reserve(&mut self, pieces: usize, moves: usize) {
        const USUAL_FEATURES: usize = 16;
        const USUAL_LINKS: usize = 8;
        self.piece_ids.reserve(pieces * USUAL_FEATURES);
        self.move_ids.reserve(moves * USUAL_FEATURES);
        self.movers.reserve(moves);
        self.moves.reserve(moves);
        for (pairing, queries) in
            [(&mut self.among_pieces, pieces), (&mut self.moves_to_pieces, moves)]
        {
            pairing.geometry.query_codes.reserve(queries);
            pairing.geometry.links.reserve(queries * USUAL_LINKS);
        }
    }

    /// Each move with the others of its position, biased by the offset between their destinations.
    pub fn among_moves(&self) -> Pairing {
        let Pairing { queries, geometry, .. } = &self.moves_to_pieces;
        let geometry = Geometry {
            query_codes: geometry.query_codes.clone(),
            key_codes: geometry.query_codes.iter().map(|code| LAST_CODE - code).collect(),
            links: Vec::new(),
            link_spans: Spans::uniform(queries.count(), 0),
        };
        Pairing { queries: queries.clone(), keys: queries.clone(), geometry }
    }
}

/// Turns features into rows of a table from `first_row` on, and returns the row after their last.
fn push_ids<const N: usize>(
    ids: &mut Vec<u32>,
    mut features: [u32; N],
    sizes: [u32; N],
    mut first_row: u32,
) -> u32 {
    for (feature, size) in features.iter_mut().zip(sizes) {
        *feature += first_row;
        first_row += size;
    }
    ids.extend(features);
    first_row
}

fn piece_features(
    position: &Chess,
    control: &Control,
    pinned: Bitboard,
    (square, piece): (Square, Piece),
    crossing: &Crossing,
) -> [u32; 8] {
    let board = position.board();
    let kind = index(piece.role) + if piece.color == position.turn() { 0 } else { 6 };
    let place = u32::from(relative(square, position.turn()));
    let (danger, counts) = exposure(control, crossing, piece.color);
    let reachable = if piece.role == Role::Pawn {
        let ahead = square.offset(piece.color.fold_wb(8, -8)).map_or(Bitboard::EMPTY, Into::into);
        crossing.targets & board.by_color(!piece.color) | ahead & !board.occupied()
    } else {
        crossing.targets & !board.by_color(piece.color)
    };
    let special = match piece.role {
        Role::King => control.king_freedom(piece.color),
        Role::Pawn => {
            // The pawn that can be taken stands one rank beyond the en passant square.
            position
                .ep_square(EnPassantMode::Legal)
                .is_some_and(|target| target.xor(Square::A2) == square)
                .into()
        }
        _ => position.castles().castling_rights().contains(square).into(),
    };
    [
        kind,
        place,
        kind * 64 + place,
        kind * 14 + danger,
        counts,
        kind * 2 + u32::from(pinned.contains(square)),
        kind * 16 + reachable.count().min(15) as u32,
        kind * 9 + special,
    ]
}

fn move_features(next: &Chess, control: &Control, legal: Move, crossing: &Crossing) -> [u32; 9] {
    let (mover, role, to) = (!next.turn(), index(legal.role()), destination(legal));
    let place = u32::from(relative(to, mover));
    let (danger, counts) = exposure(control, crossing, mover);
    let special = match legal.castling_side() {
        Some(side) => 5 + u32::from(side.is_queen_side()),
        None => legal.promotion().map_or(0, index),
    };
    let victims = crossing.targets & next.us();
    let best = control.dearest(victims);
    let best_square = best.and_then(|role| (victims & next.board().by_role(role)).first());
    let second = control.dearest(victims & !best_square.map_or(Bitboard::EMPTY, Into::into));
    let check = match next.checkers() {
        checkers if checkers.is_empty() => 0,
        checkers if checkers.more_than_one() => 3,
        checkers => 1 + u32::from(!checkers.contains(to)),
    };
    [
        role * 7 + rank(legal.capture()),
        special,
        place,
        role * 64 + place,
        role * 14 + danger,
        counts,
        rank(best) * 7 + rank(second),
        rank(control.best_hanging(mover)) * 6 + rank(control.best_hanging(!mover)),
        check * 9 + control.king_freedom(!mover),
    ]
}

/// Cheapest attacker x defended, and attackers x defenders, for a piece of `color`.
fn exposure(control: &Control, crossing: &Crossing, color: Color) -> (u32, u32) {
    let defenders = crossing.attackers & control.board.by_color(color);
    let attackers = crossing.attackers & !defenders;
    let capped = |pieces: Bitboard| pieces.count().min(3) as u32;
    let danger = rank(control.cheapest(attackers)) * 2 + u32::from(defenders.any());
    (danger, capped(attackers) * 4 + capped(defenders))
}

/// From 0 for a pawn to 5 for a king.
pub(super) fn index(role: Role) -> u32 {
    u32::from(role) - 1
}

/// From 0 for nothing to 6 for a king.
pub(super) fn rank(role: Option<Role>) -> u32 {
    role.map_or(0, u32::from)
}

/// The square on a board that is flipped so that `mover` plays up.
fn relative(square: Square, mover: Color) -> Square {
    mover.fold_wb(square, square.flip_vertical())
}

/// One position's pieces, as the keys of attention.
struct View {
    mover: Color,
    occupied: Bitboard,
}

impl View {
    /// Tokens are in the order of their squares.
    fn token(&self, square: Square) -> u8 {
        (self.occupied.0 & (Bitboard::from(square).0 - 1)).count_ones() as u8
    }

    /// The difference of two codes identifies the offset between their squares.
    fn code(&self, square: Square) -> u8 {
        let square = relative(square, self.mover);
        u8::from(square.rank()) * 15 + u8::from(square.file())
    }

    /// Adds a query on `square`, linked to those of `keys` that it attacks or that attack it.
    fn push_query(
        &self,
        pairing: &mut Pairing,
        query: usize,
        square: Square,
        lines: &Crossing,
        keys: Bitboard,
    ) {
        pairing.geometry.query_codes.push(LAST_CODE - self.code(square));
        let linked =
            lines.targets | lines.distant_targets | lines.attackers | lines.distant_attackers;
        pairing.geometry.links.extend((linked & keys).into_iter().map(|key| {
            let relation = |direct: Bitboard, distant: Bitboard| {
                u8::from(direct.contains(key)) + 2 * u8::from(distant.contains(key))
            };
            let outward = relation(lines.targets, lines.distant_targets);
            let inward = relation(lines.attackers, lines.distant_attackers);
            Link {
                query: query as u8,
                key: self.token(key),
                column: OFFSETS + outward + 3 * inward - 1,
            }
        }));
    }

    /// Ends the position, once its queries are in.
    fn close(&self, Pairing { queries, keys, geometry }: &mut Pairing) {
        geometry.key_codes.extend(self.occupied.into_iter().map(|square| self.code(square)));
        geometry.link_spans.push(geometry.links.len() - geometry.link_spans.rows());
        queries.push(geometry.query_codes.len() - queries.rows());
        keys.push(self.occupied.count());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{parse_fen, parse_uci, random_positions};

    fn tokens(position: &Chess) -> Tokens {
        let mut tokens = Tokens::default();
        tokens.push(position);
        tokens
    }

    /// The features of each token, without their offsets into the table.
    fn features<const N: usize>(ids: &[u32], sizes: [u32; N]) -> Vec<[u32; N]> {
        let first_row = |at: usize| sizes[..at].iter().sum::<u32>();
        ids.chunks(N)
            .map(|ids| std::array::from_fn(|at| ids[at].wrapping_sub(first_row(at))))
            .collect()
    }

    #[test]
    fn features_stay_in_their_own_rows() {
        fn fit<const N: usize>(ids: &[u32], sizes: [u32; N]) -> bool {
            features(ids, sizes)
                .iter()
                .all(|token| token.iter().zip(sizes).all(|(&f, size)| f < size))
        }
        for position in random_positions(3000, 5) {
            let tokens = tokens(&position);
            assert!(fit(&tokens.piece_ids, PIECE_FEATURES) && fit(&tokens.move_ids, MOVE_FEATURES));
            assert_eq!(tokens.moves, position.legal_moves().to_vec());
            let mut further = Tokens { has_outlook: true, ..Tokens::default() };
            further.push(&position);
            let [of_pieces, of_moves] = Tokens::features(true);
            assert!(fit::<16>(&further.piece_ids, of_pieces.try_into().unwrap()));
            assert!(fit::<20>(&further.move_ids, of_moves.try_into().unwrap()));
        }
    }

    #[test]
    fn no_move_is_dropped_from_the_busiest_position() {
        let busiest =
            parse_fen("R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - -").unwrap().position;
        assert_eq!(tokens(&busiest).moves_to_pieces.queries.rows(), 218);
    }

    #[test]
    fn a_forking_under_promotion_is_described() {
        let position = parse_fen("k7/8/8/8/8/8/1Q1p1K2/8 b - -").unwrap().position;
        let tokens = tokens(&position);
        let fork = parse_uci(&position, "d2d1n").unwrap();
        let place = tokens.moves.iter().position(|&legal| legal == fork).unwrap();
        let d8 = u32::from(Square::D8);
        let (king_and_queen, their_queen_hangs, check_with_seven_steps) = (6 * 7 + 5, 5, 9 + 7);
        assert_eq!(
            features(&tokens.move_ids, MOVE_FEATURES)[place],
            [0, 1, d8, d8, 0, 0, king_and_queen, their_queen_hangs, check_with_seven_steps]
        );
    }
}
