//! A label as one line of JSON.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Number;
use xxhash_rust::xxh3::xxh3_64;

use super::{Grades, Item};
use crate::chess::{Label, Score, Situation, fen, parse_fen, parse_uci, uci};

/// A label, and how it was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    pub label: Label,
    /// The depth that the search completed.
    pub depth: Option<u32>,
    /// The engine and its settings.
    pub teacher: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    fen: String,
    uci: String,
    #[serde(default)]
    moves: Vec<RankedMove>,
    #[serde(skip_serializing_if = "Option::is_none")]
    game: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repetitions: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    teacher: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct RankedMove {
    uci: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cp: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mate: Option<Number>,
}

/// The position on a line that has a `fen` but names no move, as test sets' lines do.
pub(super) fn bare_position(line: &str) -> Option<Item> {
    let row: serde_json::Value = serde_json::from_str(line).ok()?;
    let fen = row["fen"].as_str().filter(|_| row["uci"].is_null())?;
    let position = parse_fen(fen).ok()?.position;
    let grades = row["moves"].as_object().map(|moves| Grades::of_chances(&position, moves));
    Some(Item::Position(position, grades.unwrap_or_default()))
}

impl Annotation {
    pub fn parse(line: &str) -> Result<Self> {
        let row: Row = serde_json::from_str(line)?;
        let position = parse_fen(&row.fen)?.position;
        let best = parse_uci(&position, &row.uci)?;
        let mut ranked: Vec<(_, Score)> = Vec::with_capacity(row.moves.len());
        for entry in &row.moves {
            let legal = parse_uci(&position, &entry.uci)?;
            ensure!(ranked.iter().all(|&(seen, _)| seen != legal), "{} is listed twice", entry.uci);
            // pandas writes a column that has gaps as floats.
            let whole = |number: &Option<Number>| Some(number.as_ref()?.as_f64()?.round() as i32);
            let score = whole(&entry.mate).map(Score::Mate).or(whole(&entry.cp).map(Score::Cp));
            ranked
                .push((legal, score.ok_or_else(|| anyhow::anyhow!("{} has no score", entry.uci))?));
        }
        // Ids that we wrote are kept as they are; any other name for a game is hashed.
        let game = row.game.map(|name| {
            let ours = name.as_str().filter(|text| text.len() == 16);
            let ours = ours.and_then(|text| u64::from_str_radix(text, 16).ok());
            ours.unwrap_or_else(|| xxh3_64(name.to_string().as_bytes()))
        });
        let label = Label {
            situation: Situation { position, repetitions: row.repetitions.unwrap_or(1).max(1) },
            game,
            best: Some(best),
            score: ranked.iter().find(|&&(legal, _)| legal == best).map(|&(_, score)| score),
            ranked,
        };
        Ok(Self { label, depth: row.depth, teacher: row.teacher })
    }

    /// The line, with its line end.
    pub(super) fn to_line(&self) -> Result<String> {
        let label = &self.label;
        let ranked = |&(legal, score)| {
            let (cp, mate) = match score {
                Score::Cp(cp) => (Some(cp.into()), None),
                Score::Mate(moves) => (None, Some(moves.into())),
            };
            RankedMove { uci: uci(legal).to_string(), cp, mate }
        };
        let row = Row {
            fen: fen(&label.situation.position),
            uci: uci(label.best.ok_or_else(|| anyhow::anyhow!("a label needs a move"))?)
                .to_string(),
            moves: label.ranked.iter().map(ranked).collect(),
            game: label.game.map(|id| format!("{id:016x}").into()),
            repetitions: Some(label.situation.repetitions).filter(|&count| count > 1),
            depth: self.depth,
            teacher: self.teacher.clone(),
        };
        Ok(serde_json::to_string(&row)? + "\n")
    }
}
