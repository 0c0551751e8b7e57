use serde_json::json;

use crate::sandbox::{MATE_IN_ONE, Sandbox};

#[test]
fn the_built_in_model_beats_random_play_with_both_colours() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("eval --opponent random --games 40 --pgn games.pgn");
    assert_eq!([&report["games"], &report["losses"], &report["fallbacks"]], [40, 0, 0]);
    assert!(
        report["wins"].as_u64() >= Some(36) && report["elo_low"].as_f64() > Some(300.0),
        "{report}"
    );
    assert_eq!(report["relative"], true);
    let pgn = sandbox.text("games.pgn");
    assert_eq!(
        [pgn.matches("[White \"random\"]").count(), pgn.matches("[Black \"random\"]").count()],
        [20, 20]
    );
}

#[test]
fn the_ladder_gives_a_rating_against_real_stockfish() {
    let report = Sandbox::new().json("eval --games 2");
    let played = &report["matches"][0];
    assert!(played["opponent"].as_str().unwrap().ends_with("(skill 0, nodes 50000)"));
    assert_eq!((&played["opponent_elo"], &report["games"]), (&json!(1320.0), &json!(2)));
    let bound = ["elo_low", "elo_high"].into_iter().find(|&bound| report[bound].is_f64()).unwrap();
    let anchor = report[bound].as_f64().unwrap() - played["difference"][bound].as_f64().unwrap();
    assert!((anchor - 1320.0).abs() < 0.2);
}

#[test]
fn repeated_games_are_counted_once() {
    let sandbox = Sandbox::new();
    sandbox.write("book.epd", MATE_IN_ONE);
    let report = sandbox.json("eval --opponent stockfish:depth=2 --book book.epd --games 10");
    assert_eq!(
        [&report["games"], &report["wins"], &report["losses"], &report["matches"][0]["repeats"]],
        [2, 1, 1, 8]
    );
    assert_eq!(report["elo"], 0.0);
}

#[test]
fn a_strength_that_stockfish_would_ignore_is_refused_before_any_game() {
    let sandbox = Sandbox::new();
    sandbox.fail(
        "eval --opponent random --opponent stockfish:elo=800 --pgn games.pgn",
        "takes UCI_Elo from",
    );
    assert_eq!(sandbox.text("games.pgn"), "");
    sandbox.fail("eval --opponent stockfish:skill=21", "from 0 to 20");
}

#[cfg(unix)]
#[test]
fn a_faulty_opponent_is_counted_and_the_match_goes_on() {
    let sandbox = Sandbox::new();
    let play = |name: &str, on_go: &str| {
        let cases = format!("uci) echo uciok;; isready) echo readyok;; go*) {on_go};;");
        sandbox.write_script(
            name,
            &format!("while read -r line; do case $line in {cases} esac; done"),
        );
        sandbox.json(&format!("eval --opponent uci:./{name} --games 2"))["matches"][0].clone()
    };
    let illegal = play("illegal", "echo bestmove a1a1");
    assert!(illegal["opponent_fallbacks"].as_u64() > Some(2) && illegal["fallbacks"] == 0);
    let crashing = play("crashing", "exit");
    assert_eq!([&crashing["forfeits"], &crashing["wins"]], [2, 2]);
}

#[test]
fn a_puzzle_is_solved_by_its_own_moves_or_by_another_mate() {
    let sandbox = Sandbox::new();
    let two_mates = "7k/p5pp/8/8/8/8/8/1RR4K b - - 0 1";
    let rows = [
        "PuzzleId,FEN,Moves,Rating,Themes".to_owned(),
        format!("a,{two_mates},a7a6 b1b8,500,mate short"),
        format!("b,{two_mates},a7a6 c1c8,799,mate"),
        // The fork is found, but this line then leaves the rook alone.
        "c,r2k4/8/8/3N4/8/8/7P/7K b - - 0 1,d8e8 d5c7 e8d8 h1g1,1200,short".to_owned(),
        "d,r2k4/8/8/3N4/8/8/7P/7K b - - 0 1,d8e8 d5c7 e8d8 c7a8,1300,fork".to_owned(),
        "e,not a position,e2e4 e7e5,900,".to_owned(),
    ];
    sandbox.write("puzzles.csv", rows.join("\n"));
    for arguments in [
        "eval puzzles puzzles.csv",
        "eval --search value puzzles puzzles.csv",
        "eval puzzles puzzles.csv --search value",
    ] {
        let report = sandbox.json(arguments);
        assert_eq!(
            report["player"].as_str().unwrap().contains("value"),
            arguments.contains("value")
        );
        assert_eq!((&report["puzzles"], &report["accuracy"]), (&json!(4), &json!(0.75)));
        assert_eq!(
            [&report["by_rating"]["400"]["solved"], &report["by_rating"]["1200"]["solved"]],
            [2, 1]
        );
        assert_eq!(
            report["by_theme"]["short"],
            json!({"puzzles": 2, "solved": 1, "accuracy": 0.5})
        );
        assert_eq!(report["skipped"], json!({"illegal position": 1}));
    }
}

#[test]
fn the_device_check_passes_and_a_missing_gpu_is_an_error() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("check-device --device cpu");
    assert_eq!(
        [&report[0]["architecture"], &report[1]["architecture"]],
        ["moveformer", "chessformer"]
    );
    sandbox.fail("check-device --device cuda:99", "CUDA");
}
