//! A board as lines of text: coloured figures on a terminal, plain letters anywhere else.

use console::{Style, colors_enabled};
use shakmaty::{Bitboard, Board, Color, File, Position, Rank, Role, Square};

use crate::chess::{Game, destination};

/// Colours from the 256 that terminals share, for a light and a dark square.
const SQUARES: [u8; 2] = [180, 137];
const LAST_MOVE: [u8; 2] = [143, 100];
const CHECK: u8 = 167;
const WHITE_PIECES: u8 = 231;
const BLACK_PIECES: u8 = 16;

/// How pieces are shown in colour. Without colour they are always letters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pieces {
    Figures,
    /// For a font that has no figures.
    Letters,
}

/// Eight ranks and a line of file letters, with `bottom` playing up and `panel` beside them.
pub fn draw(
    game: &Game,
    bottom: Color,
    pieces: Pieces,
    panel: impl IntoIterator<Item = String>,
) -> String {
    let (mut ranks, mut files) = (Rank::ALL, File::ALL);
    if bottom.is_white() {
        ranks.reverse()
    } else {
        files.reverse()
    }
    let label = Style::new().dim();
    let row = |rank: Rank| {
        let cells: String =
            files.iter().map(|&file| cell(game, Square::from_coords(file, rank), pieces)).collect();
        format!(" {} {cells}", label.apply_to(rank))
    };
    let letters: String = files.iter().map(|file| format!(" {file} ")).collect();
    let rows = ranks.into_iter().map(row).chain([format!("   {}", label.apply_to(letters))]);
    let mut panel = panel.into_iter();
    rows.map(|row| {
        format!("{row}   {}", panel.next().unwrap_or_default()).trim_end().to_owned() + "\n"
    })
    .collect()
}

fn cell(game: &Game, square: Square, pieces: Pieces) -> String {
    let position = game.position();
    let piece = position.board().piece_at(square);
    if !colors_enabled() {
        return format!(" {} ", piece.map_or('.', |piece| piece.char()));
    }
    let moved = game
        .moves()
        .last()
        .is_some_and(|&last| last.from() == Some(square) || destination(last) == square);
    let background = if position.is_check() && piece == Some(position.turn().king()) {
        CHECK
    } else {
        (if moved { LAST_MOVE } else { SQUARES })[usize::from(square.is_dark())]
    };
    let ink = piece.map_or(BLACK_PIECES, |piece| piece.color.fold_wb(WHITE_PIECES, BLACK_PIECES));
    let text = match piece {
        Some(piece) if pieces == Pieces::Letters => format!(" {} ", piece.char()),
        _ => format!(" {} ", piece.map_or(" ", |piece| figure(piece.role))),
    };
    Style::new().color256(ink).on_color256(background).apply_to(text).to_string()
}

fn figure(role: Role) -> &'static str {
    match role {
        // The selector keeps terminals from drawing the pawn as an emoji.
        Role::Pawn => "♟\u{fe0e}",
        Role::Knight => "♞",
        Role::Bishop => "♝",
        Role::Rook => "♜",
        Role::Queen => "♛",
        Role::King => "♚",
    }
}

/// How far `side` is ahead in material, as in `+3`, or nothing.
pub fn material_lead(board: &Board, side: Color) -> String {
    let worth = |pieces: Bitboard| -> usize {
        Role::ALL
            .into_iter()
            .zip([1, 3, 3, 5, 9])
            .map(|(role, pawns)| pawns * (pieces & board.by_role(role)).count())
            .sum()
    };
    match worth(board.by_color(side)).saturating_sub(worth(board.by_color(!side))) {
        0 => String::new(),
        lead => format!("+{lead}"),
    }
}
