//! What the rules say about one board: who attacks what.

use shakmaty::{Bitboard, Board, ByColor, Color, File, Piece, Role, Square, attacks};

/// A board, and the squares that each side attacks.
pub struct Control<'a> {
    pub board: &'a Board,
    pub reach: ByColor<Reach>,
}

/// The squares attacked by pieces worth at most a pawn, a minor piece, a rook, and by any piece.
#[derive(Clone, Copy)]
pub struct Reach {
    pub pawns: Bitboard,
    pub minors: Bitboard,
    pub rooks: Bitboard,
    pub all: Bitboard,
    /// By two pieces or more.
    pub twice: Bitboard,
    /// By knights, bishops, rooks and queens, each alone.
    pub officers: [Bitboard; 4],
}

/// The lines that meet on one square.
pub struct Crossing {
    /// The pieces of both sides that attack the square.
    pub attackers: Bitboard,
    /// Those that would, but for one piece in the way.
    pub distant_attackers: Bitboard,
    /// The squares that the piece standing here attacks.
    pub targets: Bitboard,
    /// Those that it would, but for one piece in the way.
    pub distant_targets: Bitboard,
}

impl<'a> Control<'a> {
    pub fn new(board: &'a Board) -> Self {
        Self { board, reach: ByColor::new_with(|color| Reach::new(board, color)) }
    }

    pub fn crossing(&self, square: Square, piece: Piece) -> Crossing {
        let (board, occupied) = (self.board, self.board.occupied());
        let rays = |slide: fn(Square, Bitboard) -> Bitboard| {
            let direct = slide(square, occupied);
            (direct, slide(square, occupied & !direct) & !direct)
        };
        let (straight, far_straight) = rays(attacks::rook_attacks);
        let (diagonal, far_diagonal) = rays(attacks::bishop_attacks);
        let sliders = |straight: Bitboard, diagonal: Bitboard| {
            straight & board.rooks_and_queens() | diagonal & board.bishops_and_queens()
        };
        let pawns =
            |color: Color| attacks::pawn_attacks(!color, square) & board.by_piece(color.pawn());
        let (targets, distant_targets) = match piece.role {
            Role::Bishop => (diagonal, far_diagonal),
            Role::Rook => (straight, far_straight),
            Role::Queen => (straight | diagonal, far_straight | far_diagonal),
            _ => (attacks::attacks(square, piece, occupied), Bitboard::EMPTY),
        };
        Crossing {
            attackers: sliders(straight, diagonal)
                | attacks::knight_attacks(square) & board.knights()
                | attacks::king_attacks(square) & board.kings()
                | pawns(Color::White)
                | pawns(Color::Black),
            distant_attackers: sliders(far_straight, far_diagonal),
            targets,
            distant_targets,
        }
    }

    /// The pieces of `color` that are attacked and undefended, or attacked by less.
    pub fn hanging(&self, color: Color) -> Bitboard {
        let (board, ours, theirs) = (self.board, self.reach[color], self.reach[!color]);
        let outweighed = theirs.pawns & !board.pawns()
            | theirs.minors & board.rooks_and_queens()
            | theirs.rooks & board.queens();
        (theirs.all & !ours.all | outweighed) & board.by_color(color) & !board.kings()
    }

    pub fn best_hanging(&self, color: Color) -> Option<Role> {
        self.dearest(self.hanging(color))
    }

    /// How many squares the king of `color` could step to.
    pub fn king_freedom(&self, color: Color) -> u32 {
        let steps = self.board.king_of(color).map_or(Bitboard::EMPTY, attacks::king_attacks);
        (steps & !self.board.by_color(color) & !self.reach[!color].all).count() as u32
    }

    /// The pieces of either side that stand alone between their king and an enemy slider.
    pub fn pinned(&self) -> Bitboard {
        let mut pinned = Bitboard::EMPTY;
        for color in Color::ALL {
            let Some(king) = self.board.king_of(color) else { continue };
            for slider in
                self.crossing(king, color.king()).distant_attackers & self.board.by_color(!color)
            {
                pinned |= attacks::between(king, slider) & self.board.by_color(color);
            }
        }
        pinned
    }

    pub fn cheapest(&self, pieces: Bitboard) -> Option<Role> {
        Role::ALL.get(self.kinds(pieces).trailing_zeros() as usize).copied()
    }

    pub fn dearest(&self, pieces: Bitboard) -> Option<Role> {
        self.kinds(pieces).checked_ilog2().map(|bit| Role::ALL[bit as usize])
    }

    /// A bit for each kind among `pieces`, found without a branch that could be mispredicted.
    fn kinds(&self, pieces: Bitboard) -> u32 {
        let bit = |at: usize| u32::from((pieces & self.board.by_role(Role::ALL[at])).any()) << at;
        (0..Role::ALL.len()).map(bit).sum()
    }
}

impl Reach {
    fn new(board: &Board, color: Color) -> Self {
        let own = board.by_color(color);
        // A king does not shield the square behind itself.
        let occupied = board.occupied() & !(board.kings() & !own);
        let ahead = (board.pawns() & own).shift(color.fold_wb(8, -8));
        let left = (ahead & !Bitboard::from(File::A)).shift(-1);
        let right = (ahead & !Bitboard::from(File::H)).shift(1);
        let (pawns, mut all, mut twice) = (left | right, left | right, left & right);
        let mut union = |pieces: Bitboard, attack: &dyn Fn(Square) -> Bitboard| {
            (pieces & own).into_iter().map(attack).fold(Bitboard::EMPTY, |union, attacked| {
                (all, twice) = (all | attacked, twice | all & attacked);
                union | attacked
            })
        };
        let officers = [
            union(board.knights(), &attacks::knight_attacks),
            union(board.bishops(), &|square| attacks::bishop_attacks(square, occupied)),
            union(board.rooks(), &|square| attacks::rook_attacks(square, occupied)),
            union(board.queens(), &|square| attacks::queen_attacks(square, occupied)),
        ];
        union(board.kings(), &attacks::king_attacks);
        let minors = pawns | officers[0] | officers[1];
        Self { pawns, minors, rooks: minors | officers[2], all, twice, officers }
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::Position;

    use super::*;
    use crate::chess::{parse_fen, random_positions};

    #[test]
    fn attacks_agree_with_the_move_generator() {
        for position in random_positions(1500, 4) {
            let (board, mover) = (position.board(), position.turn());
            let control = Control::new(board);
            for (square, piece) in board {
                let crossing = control.crossing(square, piece);
                let by = |color| board.attacks_to(square, color, board.occupied());
                assert_eq!(crossing.attackers, by(Color::White) | by(Color::Black));
                assert_eq!(crossing.targets, board.attacks_from(square));
            }
            let steps = position
                .legal_moves()
                .iter()
                .filter(|m| m.role() == Role::King && !m.is_castle())
                .count();
            assert_eq!(control.king_freedom(mover) as usize, steps);
        }
    }

    #[test]
    fn pins_and_hanging_pieces() {
        // The knight is pinned and undefended; the rook is defended, but attacked by a pawn.
        let position = parse_fen("4k3/8/2n5/1B2p3/3R4/2P5/8/4K3 w - -").unwrap().position;
        let control = Control::new(position.board());
        assert_eq!(control.pinned(), Bitboard::from(Square::C6));
        assert_eq!(control.best_hanging(Color::Black), Some(Role::Knight));
        assert_eq!(control.best_hanging(Color::White), Some(Role::Rook));
        let bishop = control.crossing(Square::B5, Color::White.bishop());
        assert_eq!(bishop.distant_targets, Bitboard::from(Square::D7) | Square::E8);
    }
}
