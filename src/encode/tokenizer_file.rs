//! The transformers' vocabularies as `tokenizer.json`, for those who use a checkpoint from Python.
//!
//! Each takes a FEN. Its tokens come in the FEN's order, rank 8 first, since a tokenizer cannot
//! reorder text.

use anyhow::{Result, anyhow};
use serde_json::{Map, Value, json};
use shakmaty::Square;
use tokenizers::Tokenizer;

use super::board_tokens;
use super::fen_tokens::*;

/// Matches while the side to move is still ahead.
const ON_THE_BOARD: &str = r"(?=\S* [wb] )";
/// Turns `w Kq - 0 1` into `side:w castle:K castle:- castle:- castle:q passant:- 0 1`.
const FIELDS: [(&str, &str); 8] = [
    (r" (?=[wb] )", " side:"),
    (r" (?=(-|[a-h][36]) [0-9])", " passant:"),
    (r"(?<=side:[wb] )-", ""),
    // Each right gets its place, with `-` where it is missing.
    (r"(?<=side:[wb]) (?!K)", " -"),
    (r"(?<=side:[wb] .)(?!Q)", "-"),
    (r"(?<=side:[wb] ..)(?!k)", "-"),
    (r"(?<=side:[wb] ...)(?!q)", "-"),
    (r"(?=[KQkq-]{1,4} passant:)", " castle:"),
];

/// The ids of `fen_tokens`. The repetition count may follow the FEN.
pub fn fen_tokenizer() -> Result<Tokenizer> {
    let counters = [
        (r"((?<=passant:-)|(?<=passant:[a-h][36])) ", " clock:"),
        (r"(?<=clock:)(12[89]|1[3-9][0-9]|[2-9][0-9]{2}|[0-9]{4,})(?= )", "127"),
        (r"((?<=clock:[0-9])|(?<=clock:[0-9]{2})|(?<=clock:[0-9]{3})) ", " move:"),
        (r"(?<=move:)(25[7-9]|2[6-9][0-9]|[3-9][0-9]{2}|[0-9]{4,})(?![0-9])", "256"),
        (r"((?<=move:[0-9])|(?<=move:[0-9]{2})|(?<=move:[0-9]{3}))$", " 1"),
        (r" ([4-9]|[0-9]{2,})$", " 3"),
        (r" (?=[1-3]$)", " seen:"),
    ];
    let numbers = |first: u32, last: u32| (first..=last).map(|number| number.to_string()).collect();
    let words = [
        (PIECE, "", letters("PNBRQKpnbrqk.")),
        (SQUARE, "passant:", Square::ALL.map(|square| square.to_string()).into()),
        (SIDE, "side:", letters("wb")),
        (CASTLING, "castle:", letters("KQkq-")),
        (NO_EN_PASSANT, "passant:", letters("-")),
        (HALF_MOVES, "clock:", numbers(0, 127)),
        (FULL_MOVES, "move:", numbers(1, 256)),
        (REPETITIONS, "seen:", numbers(1, 3)),
    ];
    tokenizer(&counters, &words, &[("<action>", ACTION), ("<value>", VALUE)])
}

/// The ids of `board_tokens`.
pub fn board_tokenizer() -> Result<Tokenizer> {
    let rewrites = [
        // With the slashes in place, a dark square stands an odd distance from the board's end.
        (r"\.(?=\S(\S\S)* side:)", "*"),
        (r"(?<=castle:)[KQkq]", "+"),
        (r"(?<=passant:[a-h-]).*", ""),
    ];
    let words = [
        (board_tokens::PIECE, "", letters(".*PNBRQKpnbrqk")),
        (board_tokens::TURN, "side:", letters("bw")),
        (board_tokens::CASTLING, "castle:", letters("-+")),
        (board_tokens::EN_PASSANT, "passant:", letters("-abcdefgh")),
    ];
    tokenizer(&rewrites, &words, &[])
}

fn letters(text: &str) -> Vec<String> {
    text.chars().map(String::from).collect()
}

/// `rewrites` follow the common ones. Each run of `words` has a first id and a prefix.
fn tokenizer(
    rewrites: &[(&str, &str)],
    words: &[(u32, &str, Vec<String>)],
    closing_tokens: &[(&str, u32)],
) -> Result<Tokenizer> {
    let replace = |pattern: &str, content: &str| json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content});
    let empty_runs = (1..=8).map(|run| replace(&format!("{run}{ON_THE_BOARD}"), &".".repeat(run)));
    let rewrites = FIELDS.iter().chain(rewrites).chain(&[("/", "")]);
    let normalizers: Vec<Value> =
        empty_runs.chain(rewrites.map(|(pattern, content)| replace(pattern, content))).collect();
    let mut vocabulary = Map::new();
    for (first, prefix, words) in words {
        vocabulary
            .extend((*first..).zip(words).map(|(id, word)| (format!("{prefix}{word}"), id.into())));
    }
    let sequence = json!({"Sequence": {"id": "A", "type_id": 0}});
    let (mut single, mut special_tokens) = (vec![sequence.clone()], Map::new());
    for &(name, id) in closing_tokens {
        vocabulary.insert(name.into(), id.into());
        single.push(json!({"SpecialToken": {"id": name, "type_id": 0}}));
        special_tokens.insert(name.into(), json!({"id": name, "ids": [id], "tokens": [name]}));
    }
    let description = json!({
        "version": "1.0",
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {
            "type": "Split", "pattern": {"Regex": r"[a-z]+:\S+|\S"}, "behavior": "Removed", "invert": true,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [sequence, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": special_tokens,
        },
        // The vocabulary has no unknown token, so text that is not a FEN is an error.
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unknown>"},
    });
    description
        .to_string()
        .parse()
        .map_err(|error| anyhow!("the FEN tokenizer is invalid: {error}"))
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

    #[test]
    fn the_saved_board_tokenizer_equals_its_fast_encoder() {
        let saved: Tokenizer =
            board_tokenizer().unwrap().to_string(false).unwrap().parse().unwrap();
        let en_passant = parse_fen("4k2r/8/8/3pP3/8/8/8/R3K3 w Qk d6 0 9").unwrap().position;
        let first = board_tokens::FIRST_SQUARE;
        for position in random_positions(300, 5).into_iter().chain([en_passant]) {
            let (text, expected) = (fen(&position), board_tokens::ids(&position));
            let order =
                (0..64).map(|square| first + (square ^ 56)).chain(0..first).chain([first + 64]);
            let expected: Vec<u32> = order.map(|place| expected[place]).collect();
            assert_eq!(saved.encode(&text[..], true).expect(&text).get_ids(), expected, "{text}");
        }
    }
}
