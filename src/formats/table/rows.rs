//! From the rows of a table to puzzles, games and labels.

use shakmaty::{Chess, Move, Position};

use super::Row;
use super::columns::{Columns, Kind, Role};
use super::scale::{Scale, Unscored};
use crate::chess::{Game, Label, Puzzle, Score, has_legal_move, parse_move, parse_uci};
use crate::formats::labels::{by_move, game_id};
use crate::formats::move_scores::{MoveScores, by_position};
use crate::formats::numbers::{is_missing, whole_number};
use crate::formats::pgn::rating;
use crate::formats::pipeline::{Event, Output};
use crate::formats::{Annotation, Item, PgnGame, Rejection, ScoreUse, epd};

/// ChessFormer's action where the best move is to claim a draw.
const CLAIM_DRAW: &str = "<claim_draw>";

pub fn parse(rows: &[Row], columns: &Columns, scale: Scale, output: &mut Output) {
    let has_lines = !columns.has(Role::Move)
        && columns.has(Role::Line)
        && (columns.has(Role::Score) || columns.has(Role::Mate));
    let has_counts =
        columns.has(Role::Count) && columns.has(Role::Move) && !columns.has_best_moves();
    if columns.kind == Kind::Positions && (has_lines || has_counts || scale.is_of_any_move) {
        for (fen, rows) in by_position(rows.iter().map(|row| (row.get(Role::Fen), row))) {
            parse_together(fen, &rows, (scale, has_counts), output);
        }
        return;
    }
    for row in rows {
        let parsed = match columns.kind {
            Kind::Puzzles => puzzle(row, output).map(|puzzle| output.item(Item::Puzzle(puzzle))),
            Kind::Games => game(row, output).map(|read| read.emit(row.place, output)),
            Kind::Positions => {
                label(row, columns, scale, output).map(|read| output.item(Item::of_label(read)))
            }
        };
        parsed.unwrap_or_else(|rejection| output.reject(row.place, rejection));
    }
}

/// The words of a cell. pandas writes a list into a CSV as `['e2e4', 'e7e5']`.
fn words(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(|c: char| c.is_whitespace() || "[]'\",;".contains(c)).filter(|word| !word.is_empty())
}

fn legal_move(position: &Chess, text: &str) -> Result<Move, Rejection> {
    parse_uci(position, text)
        .or_else(|error| parse_move(position, text).map_err(|_| error))
        .map_err(Rejection::of_move)
}

/// The row's move, or else the first of its line.
fn move_of(row: &Row, position: &Chess) -> Result<Option<Move>, Rejection> {
    let first = || {
        words(row.get(Role::Line))
            .map(|word| word.rsplit('.').next().unwrap_or(word))
            .find(|word| !word.is_empty())
    };
    let text = Some(row.get(Role::Move)).filter(|text| !is_missing(text)).or_else(first);
    // An engine has these to say where the game is over.
    let text =
        text.filter(|text| ![CLAIM_DRAW, "(none)", "0000"].contains(text) && !is_missing(text));
    text.map(|text| legal_move(position, text)).transpose()
}

fn score_of(
    row: &Row,
    position: &Chess,
    scale: Scale,
    output: &mut Output,
) -> Result<Option<Score>, Rejection> {
    match (output.hints.scores, scale.score(row, position)) {
        (_, Ok(score)) => return Ok(score),
        (ScoreUse::Ignored, _) => {}
        (_, Err(Unscored::Bad(rejection))) => return Err(rejection),
        (ScoreUse::Reported, Err(Unscored::Doubt(doubt))) => output.leave_out(row.place, doubt, 1),
        (ScoreUse::Required, Err(Unscored::Doubt(doubt))) => {
            output.event(Event::Failed(row.place, anyhow::anyhow!("it has a {doubt}")))
        }
    }
    Ok(None)
}

/// All that a row says of its position but the moves and the score.
fn blank(row: &Row, position: Chess) -> Annotation {
    let own_rating = row.get(Role::Tag(position.turn().fold_wb("WhiteElo", "BlackElo")));
    let mut label = Label::blank(position);
    label.situation.repetitions =
        whole_number(row.get(Role::Repetitions)).unwrap_or(1).clamp(1, 255) as u8;
    label.rating = rating(own_rating).or_else(|| rating(row.get(Role::Rating)));
    label.game = Some(row.get(Role::Game))
        .filter(|name| !is_missing(name))
        .map(|name| game_id(&name.into()));
    Annotation { depth: whole_number(row.get(Role::Depth)), ..label.into() }
}

fn label(
    row: &Row,
    columns: &Columns,
    scale: Scale,
    output: &mut Output,
) -> Result<Annotation, Rejection> {
    let position = epd::position(row.get(Role::Fen), row.place, output)?.position;
    let (named, score) = (move_of(row, &position)?, score_of(row, &position, scale, output)?);
    let mut read = blank(row, position);
    let label = &mut read.label;
    if !is_missing(row.get(Role::Policy)) {
        let shares = serde_json::from_str(row.get(Role::Policy)).map_err(Into::into);
        let shares = shares
            .and_then(|shares| by_move(&label.situation.position, &shares))
            .map_err(Rejection::of_label)?;
        if shares.iter().any(|&(_, share)| share > 0.0) {
            label.policy = Label::of_policy(label.situation.clone(), shares).policy;
        }
    }
    (label.best, label.score) = (named.or(label.policy.first().map(|&(legal, _)| legal)), score);
    // Beside a move that was only played, the score is the position's and not the move's.
    let is_line = columns.has_best_moves() || columns.name_of(Role::Score) == Some("score");
    label.ranked.extend(named.zip(score).filter(|_| is_line));
    Ok(read)
}

/// The rows of one position: a search's lines, a score for each move, or how often each was played.
fn parse_together(
    fen: &str,
    rows: &[&Row],
    (scale, has_counts): (Scale, bool),
    output: &mut Output,
) {
    let (mut scores, mut counts, mut value) =
        (MoveScores::default(), Vec::<(Move, f32)>::new(), None);
    let placed = rows.iter().map(|row| (row.place, *row));
    let position = epd::each_row(fen, placed, output, |position, _, row, output| {
        let (legal, score) = (move_of(row, position)?, score_of(row, position, scale, output)?);
        let Some(legal) = legal else {
            value = value.or(score);
            return Ok(());
        };
        if has_counts {
            let count = whole_number(row.get(Role::Count));
            let count = count.ok_or_else(|| {
                Rejection::of_label(format_args!("{:?} is not a count", row.get(Role::Count)))
            })?;
            match counts.iter_mut().find(|(seen, _)| *seen == legal) {
                Some((_, total)) => *total += count as f32,
                None => counts.extend((count > 0).then_some((legal, count as f32))),
            }
        }
        let depth = whole_number(row.get(Role::Depth)).filter(|_| !scale.is_of_any_move);
        score.inspect(|&score| scores.add_at(depth, legal, score));
        Ok(())
    });
    let Some(position) = position else { return };
    let blank = blank(rows[0], position);
    if scale.is_of_any_move && !has_counts {
        return scores.finish_action_values(blank, output);
    }
    let mut read = scores.into_lines(blank);
    read.label.score =
        read.label.score.or(value).filter(|_| has_legal_move(&read.label.situation.position));
    if !counts.is_empty() {
        let Label { best, policy, .. } = Label::of_policy(read.label.situation.clone(), counts);
        (read.label.best, read.label.policy) = (best, policy);
    }
    output.item(Item::of_label(read));
}

fn puzzle(row: &Row, output: &mut Output) -> Result<Puzzle, Rejection> {
    let mut line = Game::new(epd::position(row.get(Role::Fen), row.place, output)?.position);
    for text in words(row.get(Role::Moves)) {
        line.play(legal_move(line.position(), text)?);
    }
    if line.moves().len() < 2 {
        let detail = "a puzzle needs the opponent's move and then an answer";
        return Err(Rejection::new("unreadable puzzle", detail));
    }
    let themes = words(row.get(Role::Themes)).map(str::to_owned).collect();
    Ok(Puzzle { line, rating: rating(row.get(Role::Rating)).map(u32::from), themes })
}

fn game(row: &Row, output: &mut Output) -> Result<PgnGame, Rejection> {
    let cell = row.get(Role::Moves);
    let is_list =
        cell.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['\'', '"', ']']));
    // On one line, a semicolon could only begin a comment that hides the rest of the game.
    let moves = if is_list || !cell.contains(['\n', '{', '[']) {
        words(cell).collect::<Vec<_>>().join(" ")
    } else {
        cell.to_owned()
    };
    let tags = row.cells.iter().filter_map(|(role, value)| match role {
        Role::Tag(name) => Some(format!(
            "[{name} \"{}\"]\n",
            value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ")
        )),
        _ => None,
    });
    let text: String = tags.chain([moves]).collect();
    if is_missing(row.get(Role::Fen)) {
        return PgnGame::parse(text, Game::default());
    }
    // Some tables give the position that a game starts from, and others its last.
    let position = epd::position(row.get(Role::Fen), row.place, output)?.position;
    let is_last = |read: &PgnGame| {
        read.game.position().board() == position.board() && !read.game.moves().is_empty()
    };
    PgnGame::parse(text.clone(), Game::default())
        .ok()
        .filter(is_last)
        .map_or_else(|| PgnGame::parse(text, Game::new(position)), Ok)
}
