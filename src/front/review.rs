//! Going over a game: a value after each move, and the moves that gave much of it away.

use anyhow::Result;
use shakmaty::{Move, Position};

use crate::chess::{Game, MoveClass, Score, san};
use crate::engine::{NeuralPlayer, Opinion, Player, Turn};
use crate::formats::{PgnGame, Remark, pgn_text};

/// What the player makes of one stage of a game, for the side to move.
#[derive(Clone, Copy)]
pub struct View {
    choice: Option<Move>,
    pub value: f32,
    score: Option<Score>,
}

/// The views of the game after `first` half-moves, and after each later one.
pub fn views(player: &NeuralPlayer, game: &Game, first: usize) -> Result<Vec<View>> {
    let mut views = Vec::new();
    for start in (first..=game.moves().len()).step_by(player.capacity()) {
        let stages: Vec<Game> =
            (start..start + player.capacity()).map_while(|ply| game.stage(ply)).collect();
        let opinions =
            player.think(&stages.iter().map(|game| Turn { game, id: 0 }).collect::<Vec<_>>())?;
        views.extend(opinions.iter().map(|opinion: &Opinion| View {
            choice: opinion.choice,
            value: opinion.value(),
            score: opinion.findings.lines.first().map(|line| player.evaluator().score_of(line)),
        }));
    }
    Ok(views)
}

/// The class of the move that led to stage `ply` and a line of advice, if it was an inaccuracy or worse.
pub fn fault(game: &Game, views: &[View], ply: usize) -> Option<(MoveClass, String)> {
    let before = ply.checked_sub(1)?;
    let better = views[before].choice.filter(|&choice| choice != game.moves()[before])?;
    let class = MoveClass::of((views[before].value + views[ply].value) / 2.0);
    let advice = format!("{class:?}. {} was better.", san(&game.positions()[before], better));
    (class >= MoveClass::Inaccuracy).then_some((class, advice))
}

/// The game as PGN again, with its tags and the comments of its main line. Values are `[%eval]`
/// comments, from White's side.
pub fn annotate(player: &NeuralPlayer, read: &PgnGame) -> Result<String> {
    let (game, views) = (&read.game, views(player, &read.game, 0)?);
    let remark = |ply: usize| {
        let (class, advice) = fault(game, &views, ply).unzip();
        let score = views[ply].score.filter(|_| ply > 0);
        let eval =
            score.map(|score| match game.positions()[ply].turn().fold_wb(score, score.negated()) {
                Score::Cp(cp) => format!("[%eval {:.2}]", f64::from(cp) / 100.0),
                Score::Mate(moves) => format!("[%eval #{moves}]"),
            });
        let glyph = class.map(|class| match class {
            MoveClass::Blunder => 4,
            MoveClass::Mistake => 2,
            _ => 6,
        });
        let parts = [eval, advice, read.comment(ply)].into_iter().flatten();
        Remark { glyph, comment: parts.reduce(|all, part| format!("{all} {part}")) }
    };
    let kept = read.tags.iter().filter(|(name, _)| *name != "Annotator");
    Ok(pgn_text(
        kept.chain([("Annotator", format!("chessformer, {}", player.name()))]),
        game,
        remark,
    ))
}
