//! Who is ahead by the pieces alone. It is rough, and enough to check another program's scores by.

use shakmaty::{Chess, Position, Role};

/// Captures in a row that are looked at.
const EXCHANGE_PLIES: u32 = 4;

fn centipawns(role: Role) -> i32 {
    [100, 300, 300, 500, 900, 0][role as usize - 1]
}

/// The mover's lead in centipawns, once the captures that are on have been made.
pub fn material_lead(position: &Chess) -> i32 {
    let board = position.board();
    let lead = |role: Role| {
        let count = |side| (board.by_role(role) & side).count() as i32;
        centipawns(role) * (count(position.us()) - count(position.them()))
    };
    quiescence(position, Role::ALL.map(lead).iter().sum(), [-20_000, 20_000], EXCHANGE_PLIES)
}

fn quiescence(position: &Chess, lead: i32, [alpha, beta]: [i32; 2], plies: u32) -> i32 {
    let mut best = lead;
    for capture in if plies == 0 { Default::default() } else { position.capture_moves() } {
        let after = lead + capture.capture().map_or(0, centipawns);
        if best < beta && after > best.max(alpha) {
            let mut next = position.clone();
            next.play_unchecked(capture);
            best = best.max(-quiescence(&next, -after, [-beta, -best.max(alpha)], plies - 1));
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::parse_fen;

    #[test]
    fn a_piece_that_hangs_is_counted_as_taken_and_a_guarded_one_is_not() {
        let lead = |fen| material_lead(&parse_fen(fen).unwrap().position);
        assert_eq!(lead("6k1/8/8/3q4/8/8/8/3R2K1 w - -"), 500);
        assert_eq!(lead("6k1/8/4p3/3n4/8/8/8/3R2K1 w - -"), 100);
        assert_eq!(lead("6k1/8/4p3/3n4/8/8/8/3R2K1 b - -"), -100);
    }
}
