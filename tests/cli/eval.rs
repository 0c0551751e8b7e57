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
fn the_ladder_reaches_down_to_random_play() {
    let report = Sandbox::new().json("eval --player random --games 18 --max-plies 400");
    let lowest = &report["matches"][0];
    assert!(
        lowest["opponent"].as_str().unwrap().contains("random")
            && report["elo_high"].as_f64() < Some(900.0),
        "{report}"
    );
}

#[cfg(unix)]
#[test]
fn another_stockfish_makes_the_ladder_inexact() {
    let sandbox = Sandbox::new();
    let real = chessformer::stockfish::locate(None).unwrap();
    sandbox.write_script("newer", &format!("'{}' | while read -r l; do case $l in 'id name'*) echo id name Stockfish 99;; *) echo \"$l\";; esac; done", real.display()));
    let (text, _) = sandbox.succeed("eval --games 2 --max-plies 12 --engine ./newer", "");
    assert!(text.contains("+0 =2 -0") && text.contains("inexact"), "{text}");
}

#[test]
fn a_sequential_test_stops_as_soon_as_it_knows() {
    let sandbox = Sandbox::new();
    for (players, accepted) in
        [("--opponent random", 20.0), ("--player random --opponent model", -10.0)]
    {
        let report = sandbox.json(&format!("eval {players} --sprt -10,20"));
        assert_eq!((&report["sprt"]["accepted"], &report["games"]), (&json!(accepted), &json!(80)));
    }
    sandbox.fail("eval --sprt 0,20", "exactly one --opponent");
}

#[test]
fn positions_are_judged_by_chances_by_points_and_by_labels() {
    let sandbox = Sandbox::new();
    // The king takes the queen or steps to f1. It will take, whatever these files say of that.
    let fen = "7k/8/8/8/8/8/P6q/6K1 w - - 0 1";
    let graded = |taking, fleeing| {
        json!({"fen": fen, "moves": {"g1h2": taking, "g1f1": fleeing}}).to_string()
    };
    sandbox.write(
        "chances.jsonl",
        [graded(0.9, 0.1), graded(0.5, 0.5), graded(0.4, 0.47), graded(0.1, 0.6)].join("\n"),
    );
    let report = sandbox.json("eval positions chances.jsonl");
    assert_eq!(
        (&report["top1"], &report["classes"]),
        (&json!(0.5), &json!({"best": 2, "inaccuracy": 1, "blunder": 1}))
    );
    assert!((report["by_phase"]["endgame"]["regret"].as_f64().unwrap() - 0.57 / 4.0).abs() < 1e-6);

    let epd = fen.trim_end_matches(" 0 1");
    let suite = [
        r#"bm Kf1; c0 "Kf1=10, Kxh2=3";"#,
        r#"bm Kf1; c8 "10 4"; c9 "g1f1 g1h2";"#,
        "bm Kxh2;",
        "id \"none\";",
    ];
    sandbox.write("suite.epd", suite.map(|operations| format!("{epd} {operations}\n")).concat());
    let report = sandbox.json("eval positions suite.epd");
    assert_eq!(
        [&report["positions"], &report["points"], &report["most_points"]],
        [3.0, 17.0, 30.0]
    );

    sandbox.write("labels.jsonl", json!({"fen": fen, "uci": "g1h2"}).to_string());
    let report = sandbox.json("eval positions labels.jsonl");
    assert_eq!([&report["free_captures"], &report["free_captures_missed"]], [1.0, 0.0]);
    assert!(report["policy_loss"].is_f64() && report["regret"].is_null());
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
    assert_eq!((&report["elo"], &report["relative"]), (&json!(0.0), &json!(true)));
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
        let command =
            format!("eval --opponent uci:./{name} --games 2 --threads 1 --pgn {name}.pgn --resume");
        let (first, games) = (sandbox.json(&command), sandbox.read(&format!("{name}.pgn")));
        // The second time, all of it comes from the file.
        assert_eq!(sandbox.json(&command), first);
        assert_eq!(sandbox.read(&format!("{name}.pgn")), games);
        first["matches"][0].clone()
    };
    let illegal = play("illegal", "echo bestmove a1a1");
    assert!(illegal["opponent_fallbacks"].as_u64() > Some(2) && illegal["fallbacks"] == 0);
    // It crashes at its first move, and at both further tries, and never again.
    let crashing =
        play("crashing", "echo >> tries; [ $(wc -l < tries) -gt 3 ] || exit; echo bestmove a1a1");
    assert_eq!([&crashing["forfeits"], &crashing["wins"]], [1, 2]);
}

#[test]
fn a_match_resumes_with_its_own_games_alone() {
    let sandbox = Sandbox::new();
    let games_after = |options: &str| {
        let command = "eval --player random --opponent random --max-plies 30 --pgn games.pgn";
        (
            sandbox.json(&format!("{command} {options}"))["games"].as_u64().unwrap(),
            sandbox.text("games.pgn").matches("[Event").count(),
        )
    };
    assert_eq!(games_after("--games 4"), (4, 4));
    assert_eq!(games_after("--games 6 --resume"), (6, 6));
    assert_eq!(games_after("--games 6 --resume --seed 1"), (6, 12));
    sandbox.write("book.epd", "7k/8/8/8/8/8/PPP5/RK6 w - -");
    assert_eq!(games_after("--games 2 --resume --book book.epd"), (2, 14));
    assert_eq!(games_after("--games 6 --resume"), (6, 14));
    assert_eq!(games_after("--games 2"), (2, 16));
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
    let checked: Vec<_> =
        report.as_array().unwrap().iter().map(|each| &each["architecture"]).collect();
    assert_eq!(checked, ["moveformer", "chessformer", "recurrent", "cnn", "resnet"]);
    sandbox.fail("check-device --device cuda:99", "CUDA");
}
