use std::collections::HashSet;

use chessformer::chess::{Label, fen, symmetric_key};
use chessformer::data::{Loader, Source};
use chessformer::formats::Annotation;
use serde_json::json;

use crate::sandbox::{Sandbox, write_games};

#[test]
fn no_game_and_no_labelled_position_stands_on_both_sides() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 80);
    // Each label's mirror image is the same position, in no game.
    sandbox.json("annotate games.pgn -o labels.jsonl --depth 1 --sample 0.1");
    sandbox.json("tokenize labels.jsonl -o all --validation 0");
    let [labels, _] = sandbox.shards("all");
    let mirrored = labels
        .iter()
        .filter_map(Label::mirrored)
        .map(|label| Annotation::from(Label { game: None, ..label }));
    sandbox
        .write("mirrored.jsonl", mirrored.map(|each| each.to_line().unwrap()).collect::<String>());
    let identities: [fn(&Label) -> u64; 2] =
        [|label| symmetric_key(&label.situation.position), |label| label.game.unwrap()];
    for (inputs, identity) in
        ["labels.jsonl mirrored.jsonl", "games.pgn"].into_iter().zip(identities)
    {
        let report =
            sandbox.json(&format!("tokenize {inputs} -o shards --validation 0.3 --overwrite"));
        let sides = sandbox.shards("shards");
        let [train, validation] =
            sides.each_ref().map(|side| side.iter().map(identity).collect::<HashSet<_>>());
        assert!(
            validation.len() > 10
                && train.len() > validation.len()
                && train.is_disjoint(&validation)
        );
        assert_eq!([&report["train"], &report["validation"]], [sides[0].len(), sides[1].len()]);
        let dropped = &report["skipped"]["validation position that training also has"];
        assert_eq!(dropped.as_u64() > Some(0), inputs != "games.pgn");
    }
    let sides = sandbox.shards("shards");
    // Played moves are kept however often their position recurs.
    let starts = sides[0].iter().filter(|label| label.situation.position == Default::default());
    assert!(starts.count() > 40);
}

#[test]
fn exclusion_covers_every_ply_and_mirror_image() {
    let sandbox = Sandbox::new();
    sandbox.write("test.csv", "id,7k/8/8/8/8/8/1R6/K7 b - - 0 1,h8g8 b2b7 g8f8 b7a7,1000");
    let lines = [
        ("7k/8/8/8/8/8/1R6/K7 b - - 5 9", "h8h7"), // Before the opponent's move.
        ("5k2/R7/8/8/8/8/8/K7 b - - 0 1", "f8e8"), // After the last move.
        ("k7/1r6/8/8/8/8/8/6K1 b - - 0 1", "a8a7"), // Colours swapped.
        ("1k6/8/8/8/8/8/6R1/7K w - - 0 1", "h1h2"), // Left for right.
        ("1k6/8/8/8/8/8/5R2/7K w - - 0 1", "h1h2"),
    ];
    sandbox.write(
        "labels.jsonl",
        lines.map(|(fen, uci)| json!({"fen": fen, "uci": uci}).to_string()).join("\n"),
    );
    let report = sandbox.json("tokenize labels.jsonl -o shards --exclude test.csv");
    assert_eq!(report["skipped"], json!({"excluded position": 4}));
    let kept: Vec<_> =
        sandbox.shards("shards")[0].iter().map(|label| fen(&label.situation.position)).collect();
    assert_eq!(kept, [lines[4].0]);

    sandbox.write("empty.csv", "");
    sandbox.fail("tokenize labels.jsonl -o other --exclude empty.csv", "cannot exclude empty.csv");
}

#[test]
fn shards_are_replaced_only_when_asked_and_damage_is_found() {
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", "1. e4 e5 *");
    sandbox.write("b.pgn", "1. d4 *");
    sandbox.json("tokenize a.pgn -o shards");
    sandbox.fail("tokenize b.pgn -o shards", "--overwrite");
    sandbox.fail("tokenize b.pgn -o shards --overwrite --min-elo 1", "no usable");
    assert_eq!(sandbox.shards("shards")[0].len(), 2);
    sandbox.json("tokenize b.pgn -o shards --overwrite");
    assert_eq!(sandbox.path("shards").read_dir().unwrap().count(), 2);

    let manifest: serde_json::Value =
        serde_json::from_slice(&sandbox.read("shards/dataset.json")).unwrap();
    let name = format!("shards/{}", manifest["train"][0]["file"].as_str().unwrap());
    let intact = sandbox.read(&name);
    for (place, complaint) in
        [(0, "not a shard"), (9, "later version"), (intact.len() - 1, "damaged")]
    {
        let mut altered = intact.clone();
        altered[place] ^= 1;
        sandbox.write(&name, altered);
        sandbox.fail("train-sl --config quickstart --data shards", complaint);
    }
}

#[test]
fn the_loader_mixes_by_weight_and_shows_every_position_once_a_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("long.pgn", "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 *");
    sandbox.write("short.pgn", "1. d4 d5 *");
    sandbox.json("tokenize long.pgn -o long");
    sandbox.json("tokenize short.pgn -o short");
    let draw = |weights: [Option<f64>; 2]| {
        let sources = ["long", "short"].into_iter().zip(weights);
        let sources: Vec<_> =
            sources.map(|(name, weight)| Source { folder: sandbox.path(name), weight }).collect();
        let (loader, mut drawn) = (Loader::open(&sources, 1).unwrap(), [0, 0]);
        let labels =
            loader.pick(&mut drawn, 8).into_iter().map(|pick| loader.label(pick, false).unwrap());
        (drawn, labels.map(|label| label.best).collect::<HashSet<_>>().len())
    };
    assert_eq!(draw([None, None]), ([6, 2], 8));
    assert_eq!(draw([None, Some(3.0)]), ([2, 6], 4));
}

#[test]
fn a_limit_is_met_exactly_and_a_sample_is_drawn_evenly() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 60);
    let positions = |options: &str| {
        sandbox.json(&format!("tokenize games.pgn -o shards --overwrite {options}"))["positions"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(positions("--limit 1000 --validation 0.4"), 1000.0);
    let all = positions("--validation 0");
    assert!((positions("--validation 0 --sample 0.25") / all - 0.25).abs() < 0.04);
    let games: HashSet<_> = sandbox.shards("shards")[0].iter().map(|label| label.game).collect();
    assert!(games.len() > 55);
}

#[test]
fn games_are_chosen_by_rating_speed_and_bots_and_what_cannot_say_is_refused() {
    let sandbox = Sandbox::new();
    let games = [("e4", 900, "60+0", ""), ("d4", 1500, "300+3", "BOT"), ("c4", 2100, "600+0", "")];
    let game = |(first, elo, clock, title)| {
        format!(
            "[WhiteElo \"{elo}\"]\n[BlackElo \"1500\"]\n[TimeControl \"{clock}\"]\n[BlackTitle \"{title}\"]\n\n1. {first} *\n\n"
        )
    };
    sandbox.write("games.pgn", games.map(game).concat());
    sandbox.write(
        "labels.jsonl",
        json!({"fen": crate::sandbox::MATE_IN_ONE, "uci": "a1a8"}).to_string(),
    );
    for (options, kept) in [
        ("--max-elo 1500", "e2e4 d2d4"),
        ("--min-elo 1000 --max-elo 2000", "d2d4"),
        ("--speed blitz,rapid", "d2d4 c2c4"),
        ("--no-bots", "e2e4 c2c4"),
    ] {
        sandbox.json(&format!("tokenize games.pgn -o shards --overwrite --validation 0 {options}"));
        assert_eq!(crate::readers::moves(&sandbox.shards("shards")[0]), kept);
        sandbox.fail(&format!("tokenize labels.jsonl -o other {options}"), "not a game");
        sandbox.fail(&format!("annotate labels.jsonl -o other.jsonl {options}"), "not a game");
    }
    sandbox.fail("tokenize games.pgn -o other --min-depth 1", "states no depth");
}

#[test]
fn a_sharp_label_has_one_good_move() {
    let sandbox = Sandbox::new();
    let pairs = [(0, -300), (900, 200), (90, 0), (-200, -900)].into_iter().zip(1..);
    let label = |((best, next), repetitions)| {
        let moves = json!([{"uci": "a1a7", "cp": best}, {"uci": "a1a6", "cp": next}]);
        json!({"fen": crate::sandbox::MATE_IN_ONE, "uci": "a1a7", "moves": moves, "repetitions": repetitions}).to_string() + "\n"
    };
    sandbox.write("labels.jsonl", pairs.map(label).collect::<String>());
    sandbox.json("tokenize labels.jsonl -o shards --sharp");
    let kept: Vec<_> =
        sandbox.shards("shards")[0].iter().map(|label| label.situation.repetitions).collect();
    assert_eq!(kept, [1, 2]);
}
