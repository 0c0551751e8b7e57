//! libFuzzer on the parser that `PARSER` names. `scripts/fuzz.sh` runs it.

#![no_main]

use std::io::Cursor;
use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::sync::LazyLock;

use chessformer::chess::{fen, has_legal_move, parse_fen, random_positions};
use chessformer::data::{Dataset, labels_of};
use chessformer::engine::{Evaluator, NeuralPlayer, PlayerSpec, Search, SearchOptions};
use chessformer::formats::{Annotation, Hints, Inputs, Item, PgnGame, ScoreUse, Tally, pgn_text};
use chessformer::front::uci;
use chessformer::model::{Batch, Checkpoint, Model, ModelConfig};
use chessformer::ops::Compute;
use chessformer::stockfish::{parse_analysis, parse_option};
use serde_json::json;
use shakmaty::{Chess, Position};
use xxhash_rust::xxh3::xxh3_64;

static MODELS: LazyLock<[Box<dyn Model>; 5]> =
    LazyLock::new(|| ModelConfig::small_examples().map(|config| config.build().unwrap()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parser = std::env::var("PARSER").expect("PARSER names the parser");
    let text = String::from_utf8_lossy(bytes);
    match parser.as_str() {
        "shards" => shard(bytes),
        "text" | "binary" => input_file(bytes),
        "players" => drop(text.parse::<PlayerSpec>()),
        "engine" => engine_output(&text),
        "commands" => commands(&text),
        _ => panic!("there is no parser {parser}"),
    }
});

/// Some file systems flush a file that is overwritten, and not a new one.
fn write(name: &str, bytes: &[u8]) {
    let _ = std::fs::remove_file(name);
    std::fs::write(name, bytes).unwrap();
}

/// The bytes are a count, the ends and the records. With the right checksum before them, any
/// label that they give must be one that every model can encode.
fn shard(bytes: &[u8]) {
    let Some((&count, body)) = bytes.split_first() else { return };
    let checksum = xxh3_64(body);
    let words = [2, u32::from(count)].map(u32::to_le_bytes);
    let file = [b"CHESSHRD", words.as_flattened(), &checksum.to_le_bytes(), body].concat();
    let entry =
        json!({"file": "shard", "positions": count, "checksum": format!("{checksum:016x}")});
    let manifest = json!({"format_version": 1, "train": [entry], "validation": []});
    write("shard", &file);
    write("dataset.json", manifest.to_string().as_bytes());
    let Ok(Dataset { train, .. }) = Dataset::open(Path::new(".")) else { return };
    for label in (0..train.len()).filter_map(|index| train.label(index).ok()) {
        let labels =
            Vec::from_iter(label.mirrored().into_iter().chain(label.after_line(0)).chain([label]));
        MODELS.iter().for_each(|model| drop(Batch::new(&**model, labels.clone(), 4, 0.0, None)));
    }
}

/// Whatever the bytes turn into: every position, label and game must survive being written down.
fn input_file(bytes: &[u8]) {
    write("input", bytes);
    let hints = Hints { scores: ScoreUse::Reported, ..Hints::default() };
    let _ = Inputs::new(&["input"]).unwrap().with_hints(hints).read(
        &mut Tally::default(),
        |item, _| {
            if let Item::Game(read) = &item {
                let text = pgn_text([("Event", "?".into())].into_iter(), &read.game, |ply| {
                    read.notes(ply).collect()
                });
                assert_eq!(PgnGame::first_in(&text).expect(&text).game.moves(), read.game.moves());
            }
            labels_of(item, |read| {
                let Ok((label, _)) = read else { return };
                let position = &label.situation.position;
                assert_eq!(fen(&parse_fen(&fen(position)).unwrap().position), fen(position));
                assert!(has_legal_move(position) && !position.legal_moves().is_empty());
                let line = Annotation::from(label.clone()).to_line().unwrap();
                assert_eq!(Annotation::parse(&line).expect(&line).label.best, label.best);
            });
            Ok(Continue(()))
        },
    );
}

fn engine_output(text: &str) {
    static POSITIONS: LazyLock<Vec<Chess>> =
        LazyLock::new(|| [vec![Chess::default()], random_positions(2, 0)].concat());
    let lines: Vec<String> = text.lines().map(str::to_owned).collect();
    lines.iter().for_each(|line| drop(parse_option(line)));
    for (position, wanted) in POSITIONS.iter().zip([3, 1, 500]) {
        let Ok(analysis) = parse_analysis(&lines, position, wanted) else { continue };
        assert!(!analysis.ranked.is_empty());
        for (legal, score) in analysis.ranked {
            assert!(
                position.is_legal(legal)
                    && (0.0..=1.0).contains(&score.negated().win_probability())
            );
            score.rank();
        }
    }
}

fn commands(text: &str) {
    // These options would have it open whatever file or address it makes up, or take gigabytes.
    if ["model", "syzygy", "hash"].iter().any(|word| text.to_lowercase().contains(word)) {
        return;
    }
    let config: ModelConfig = serde_json::from_value(json!({"width": 16, "layers": 0})).unwrap();
    let weights = config.build().unwrap().layout().initial_weights(0);
    let checkpoint = Checkpoint { config, weights, has_untrained_value: false, imitates: false };
    let evaluator = Evaluator::new(checkpoint, &Compute::CPU).unwrap();
    evaluator.set_memory(1);
    let options = SearchOptions { nodes: Some(8), ..SearchOptions::of(Search::Mcts) };
    let player = NeuralPlayer::new("tiny", evaluator, options);
    uci::serve(Cursor::new(text.to_owned()), player, "tiny".into(), Compute::CPU).unwrap();
}
