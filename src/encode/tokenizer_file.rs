//! The FEN vocabulary as a `tokenizer.json`, for those who use a checkpoint from Python.
//!
//! It takes a FEN, then optionally the repetition count, and gives the ids of `fen_tokens`. Its
//! first 64 tokens are in the FEN's order, rank 8 first, since a tokenizer cannot reorder text.

use anyhow::{Result, anyhow};
use serde_json::{Map, Value, json};
use shakmaty::Square;
use tokenizers::Tokenizer;

use super::fen_tokens::*;

/// Matches while the side to move is still ahead.
const ON_THE_BOARD: &str = r"(?=\S* [wb] )";

pub fn fen_tokenizer() -> Result<Tokenizer> {
    let replace = |(pattern, content): (String, String)| json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content});
    let normalizers: Vec<Value> = rewrites().into_iter().map(replace).collect();
    let special = |name: &str| json!({"SpecialToken": {"id": name, "type_id": 0}});
    let definition = |name: &str, id: u32| json!({"id": name, "ids": [id], "tokens": [name]});
    let sequence = json!({"Sequence": {"id": "A", "type_id": 0}});
    let description = json!({
        "version": "1.0",
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {
            "type": "Split", "pattern": {"Regex": r"[a-z]+:\S+|\S"}, "behavior": "Removed", "invert": true,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [sequence, special("<action>"), special("<value>")],
            "pair": [sequence, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {
                "<action>": definition("<action>", ACTION),
                "<value>": definition("<value>", VALUE),
            },
        },
        // The vocabulary has no unknown token, so text that is not a FEN is an error.
        "model": {"type": "WordLevel", "vocab": vocabulary(), "unk_token": "<unknown>"},
    });
    description
        .to_string()
        .parse()
        .map_err(|error| anyhow!("the FEN tokenizer is invalid: {error}"))
}

/// Turns `8/.../8 w Kq - 0 1` into `................ side:w castle:K castle:- ... seen:1`.
fn rewrites() -> Vec<(String, String)> {
    let empty_runs = (1..=8).map(|run| (format!("{run}{ON_THE_BOARD}"), ".".repeat(run)));
    let fields = [
        ("/", ""),
        (r" (?=[wb] )", " side:"),
        (r" (?=(-|[a-h][36]) [0-9])", " passant:"),
        (r"(?<=side:[wb] )-", ""),
        // Each right gets its place, with `-` where it is missing.
        (r"(?<=side:[wb]) (?!K)", " -"),
        (r"(?<=side:[wb] .)(?!Q)", "-"),
        (r"(?<=side:[wb] ..)(?!k)", "-"),
        (r"(?<=side:[wb] ...)(?!q)", "-"),
        (r"(?=[KQkq-]{1,4} passant:)", " castle:"),
        (r"((?<=passant:-)|(?<=passant:[a-h][36])) ", " clock:"),
        (r"(?<=clock:)(12[89]|1[3-9][0-9]|[2-9][0-9]{2}|[0-9]{4,})(?= )", "127"),
        (r"((?<=clock:[0-9])|(?<=clock:[0-9]{2})|(?<=clock:[0-9]{3})) ", " move:"),
        (r"(?<=move:)(25[7-9]|2[6-9][0-9]|[3-9][0-9]{2}|[0-9]{4,})(?![0-9])", "256"),
        (r"((?<=move:[0-9])|(?<=move:[0-9]{2})|(?<=move:[0-9]{3}))$", " 1"),
        (r" ([4-9]|[0-9]{2,})$", " 3"),
        (r" (?=[1-3]$)", " seen:"),
    ];
    empty_runs.chain(fields.map(|(pattern, content)| (pattern.into(), content.into()))).collect()
}

fn vocabulary() -> Map<String, Value> {
    let mut vocabulary = Map::new();
    let mut add = |first: u32, prefix: &str, words: Vec<String>| {
        let entries = words.into_iter().zip(first..);
        vocabulary.extend(entries.map(|(word, id)| (format!("{prefix}{word}"), id.into())));
    };
    let letters = |text: &str| text.chars().map(String::from).collect();
    let numbers = |first: u32, last: u32| (first..=last).map(|number| number.to_string()).collect();
    add(PIECE, "", letters("PNBRQKpnbrqk."));
    add(SQUARE, "passant:", Square::ALL.map(|square| square.to_string()).into());
    add(SIDE, "side:", letters("wb"));
    add(CASTLING, "castle:", letters("KQkq-"));
    add(NO_EN_PASSANT, "passant:", letters("-"));
    add(HALF_MOVES, "clock:", numbers(0, 127));
    add(FULL_MOVES, "move:", numbers(1, 256));
    add(REPETITIONS, "seen:", numbers(1, 3));
    add(ACTION, "", vec!["<action>".into(), "<value>".into()]);
    vocabulary
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chess::{Situation, fen, parse_fen, random_positions};

    #[test]
    fn the_saved_tokenizer_equals_the_fast_encoder() {
        let saved: Tokenizer = fen_tokenizer().unwrap().to_string(false).unwrap().parse().unwrap();
        let unusual =
            ["4k2r/8/8/3pP3/8/8/8/R3K3 w Qk d6 0 257", "4k3/8/8/8/8/8/8/R3K3 b - - 1300 1300"];
        let unusual = unusual.map(|text| parse_fen(text).unwrap().position);
        for (index, position) in random_positions(600, 3).into_iter().chain(unusual).enumerate() {
            let repetitions = (index % 5) as u8;
            let count = if repetitions == 0 { String::new() } else { format!(" {repetitions}") };
            let text = fen(&position) + &count;
            let found = saved.encode(&text[..], true).expect(&text).get_ids().to_vec();
            let expected = ids(&Situation { position, repetitions });
            let rank_8_first =
                (0..TOKENS).map(|place| expected[if place < 64 { place ^ 56 } else { place }]);
            assert_eq!(found, rank_8_first.collect::<Vec<_>>(), "{text}");
        }
        assert!(saved.encode("not a position", true).is_err());
    }
}
