//! A label as one line of JSON.

use anyhow::{Context, Result, ensure};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Number, Value};
use shakmaty::uci::UciMove;
use shakmaty::{Chess, Move};
use xxhash_rust::xxh3::xxh3_64;

use super::Grades;
use crate::chess::{Label, Score, Situation, fen, has_legal_move, parse_fen, parse_uci, uci};

/// A label, and how it was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    pub label: Label,
    /// The depth that the search completed.
    pub depth: Option<u32>,
    /// The engine or network, and its settings.
    pub teacher: Option<String>,
    /// The `I/N` of `annotate --part`, if it was not the whole.
    pub part: Option<String>,
    /// What a test set says of its moves.
    pub grades: Grades,
}

impl From<Label> for Annotation {
    fn from(label: Label) -> Self {
        Self { label, depth: None, teacher: None, part: None, grades: Grades::None }
    }
}

#[derive(Serialize, Deserialize)]
struct Row<P> {
    fen: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    uci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cp: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mate: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moves: Option<Vec<RankedMove>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<P>,
    #[serde(skip_serializing_if = "Option::is_none")]
    game: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repetitions: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rating: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_moves: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    teacher: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct RankedMove {
    uci: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cp: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mate: Option<Number>,
}

/// Serializes as an object of UCI moves and their probabilities.
pub struct ByMove<'a>(pub &'a [(Move, f32)]);

impl Serialize for ByMove<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, mut key) = (serializer.serialize_map(Some(self.0.len()))?, String::new());
        for &(legal, probability) in self.0 {
            key.clear();
            uci(legal).append_to_string(&mut key);
            map.serialize_entry(&key, &probability)?;
        }
        map.end()
    }
}

/// Reads an object of UCI moves and their probabilities.
pub(super) fn by_move(position: &Chess, moves: &Map<String, Value>) -> Result<Vec<(Move, f32)>> {
    let mut read: Vec<(Move, f32)> = Vec::with_capacity(moves.len());
    for (text, share) in moves {
        let legal = parse_uci(position, text)?;
        ensure!(read.iter().all(|&(seen, _)| seen != legal), "{text} is listed twice");
        let share = share
            .as_f64()
            .or_else(|| super::numbers::number(share.as_str()?))
            .filter(|share| (0.0..=1.0).contains(share));
        read.push((
            legal,
            share.with_context(|| format!("{text} has no probability from 0 to 1"))? as f32,
        ));
    }
    Ok(read)
}

/// Ids that we wrote are kept as they are; any other name for a game is hashed.
pub(super) fn game_id(name: &Value) -> u64 {
    let ours = name.as_str().filter(|text| text.len() == 16);
    let ours = ours.and_then(|text| u64::from_str_radix(text, 16).ok());
    ours.unwrap_or_else(|| xxh3_64(name.to_string().as_bytes()))
}

fn read_score(cp: &Option<Number>, mate: &Option<Number>) -> Option<Score> {
    // pandas writes a column that has gaps as floats.
    let whole = |number: &Option<Number>| Some(number.as_ref()?.as_f64()?.round() as i32);
    whole(mate).map(Score::Mate).or(whole(cp).map(Score::Cp))
}

/// The fields `cp` and `mate`.
fn write_score(score: Option<Score>) -> (Option<Number>, Option<Number>) {
    match score {
        Some(Score::Cp(cp)) => (Some(cp.into()), None),
        Some(Score::Mate(moves)) => (None, Some(moves.into())),
        None => (None, None),
    }
}

impl Annotation {
    pub fn parse(line: &str) -> Result<Self> {
        let row: Row<Map<String, Value>> = serde_json::from_str(line)?;
        let position = parse_fen(&row.fen)?.position;
        let mut ranked: Vec<(_, Score)> =
            Vec::with_capacity(row.moves.as_ref().map_or(0, Vec::len));
        for RankedMove { uci, cp, mate } in row.moves.iter().flatten() {
            let legal = parse_uci(&position, uci)?;
            ensure!(ranked.iter().all(|&(seen, _)| seen != legal), "{uci} is listed twice");
            ranked.push((
                legal,
                read_score(cp, mate).with_context(|| format!("{uci} has no score"))?,
            ));
        }
        let mut policy = by_move(&position, &row.policy.unwrap_or_default())?;
        policy.sort_by(|a, b| b.1.total_cmp(&a.1));
        ensure!(policy.first().is_none_or(|&(_, share)| share > 0.0), "its policy is all zeros");
        let named = row.uci.map(|text| parse_uci(&position, &text)).transpose()?;
        let best = named.or(policy.first().map(|&(legal, _)| legal));
        let of_best = ranked.iter().find(|&&(legal, _)| Some(legal) == best);
        let score = of_best.map(|&(_, score)| score).or(read_score(&row.cp, &row.mate));
        ensure!(best.is_some() || score.is_some() && has_legal_move(&position), "it has no `uci`");
        let mut last_moves = [None; _];
        for (slot, text) in last_moves.iter_mut().zip(row.last_moves.iter().flatten().rev()) {
            *slot = Some(text.parse::<UciMove>().context("last_moves")?);
        }
        let label = Label {
            situation: Situation { position, repetitions: row.repetitions.unwrap_or(1).max(1) },
            game: row.game.as_ref().map(game_id),
            rating: row.rating.and_then(|rating| rating.as_f64()).map(|rating| rating as u16),
            best,
            score,
            ranked,
            policy,
            last_moves,
        };
        let part = row.part.and_then(|part| Some(part.as_str()?.to_owned()));
        Ok(Self { depth: row.depth, teacher: row.teacher, part, ..label.into() })
    }

    /// The line, with its line end.
    pub fn to_line(&self) -> Result<String> {
        let label = &self.label;
        let ranked = |&(legal, score)| {
            let (cp, mate) = write_score(Some(score));
            RankedMove { uci: uci(legal).to_string(), cp, mate }
        };
        let (cp, mate) = write_score(label.score);
        let last_moves =
            || label.last_moves.iter().rev().flatten().map(UciMove::to_string).collect();
        let row = Row {
            fen: fen(&label.situation.position),
            uci: label.best.map(|best| uci(best).to_string()),
            cp,
            mate,
            // Readers of a label file may count on `moves`, even where it is empty.
            moves: (self.teacher.is_some() || !label.ranked.is_empty())
                .then(|| label.ranked.iter().map(ranked).collect()),
            policy: (!label.policy.is_empty()).then_some(ByMove(&label.policy)),
            game: label.game.map(|id| format!("{id:016x}").into()),
            repetitions: Some(label.situation.repetitions).filter(|&count| count > 1),
            rating: label.rating.map(Value::from),
            last_moves: label.last_moves[0].map(|_| last_moves()),
            depth: self.depth,
            teacher: self.teacher.clone(),
            part: self.part.clone().map(Value::from),
        };
        Ok(serde_json::to_string(&row)? + "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_label_survives_being_written() {
        for mut label in crate::chess::random_labels(2000, 3) {
            label.score = label.ranked.first().map(|&(_, score)| score).or(label.score);
            let written = Annotation::from(label);
            assert_eq!(Annotation::parse(&written.to_line().unwrap()).unwrap(), written);
        }
    }
}
