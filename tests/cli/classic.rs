//! The classic player and its learning file.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq -";

fn learned(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&sandbox.text(name)).unwrap()
}

#[test]
fn a_deeper_search_beats_a_shallower_one_and_both_beat_random_play() {
    let report =
        Sandbox::new().json("eval tournament random classic:level=easy classic:depth=2 --games 12");
    let standings = report["standings"].as_array().unwrap();
    let players: Vec<_> = standings.iter().map(|row| row["player"].as_str().unwrap()).collect();
    assert_eq!(players, ["classic (depth 2)", "classic (depth 1, temperature 1.5)", "random"]);
    assert!(standings.iter().all(|row| row["fallbacks"] == 0));
    let anchor = standings.iter().find(|row| row["player"] == report["anchor"]).unwrap();
    assert_eq!((&report["games"], &anchor["elo"]), (&json!(36), &json!(0.0)));
    assert_eq!(standings[0]["against"][1]["wins"], standings[1]["against"][0]["losses"]);
}

#[test]
fn self_play_adds_to_the_file_and_one_that_cannot_be_read_is_left_alone() {
    let sandbox = Sandbox::new();
    let learn = |games| {
        sandbox.json(&format!("learn {games} --level easy --seed {games} --learning l.json"))
    };
    let (first, second) = (learn(9), learn(3));
    assert_eq!([&first["games_learned"], &second["games"], &second["games_learned"]], [9, 3, 12]);
    assert!(second["positions_learned"].as_u64() > first["positions_learned"].as_u64());
    assert!(learned(&sandbox, "l.json")["weights"][START].is_object());
    for (text, complaint) in
        [("{\"games\": ", "cannot be read"), ("{\"format_version\": 2}", "later version")]
    {
        sandbox.write("l.json", text);
        sandbox.fail("learn 1 --learning l.json", complaint);
        sandbox.fail("play --opponent classic:learning=l.json", complaint);
        assert_eq!(sandbox.text("l.json"), text);
    }
}

#[test]
fn it_learns_once_from_a_game_against_a_person_and_then_avoids_what_lost() {
    let sandbox = Sandbox::new();
    let play =
        |typed: &str| sandbox.succeed("play --opponent classic:depth=1 --color black", typed).0;
    play("a6\nresign\nundo\nresign\n");
    let file = learned(&sandbox, "learning.json");
    let (favourite, weight) = file["weights"][START].as_object().unwrap().iter().next().unwrap();
    // Its first move of three half-moves, in a game that it won.
    assert!((weight.as_f64().unwrap() - (1.0 + 0.25 / 3.0)).abs() < 1e-6);
    assert_eq!((&file["games"], file["weights"].as_object().unwrap().len()), (&json!(1), 2));

    let first_move = |screen: String| {
        screen.split(" played ").nth(1).unwrap().split('.').next().unwrap().to_owned()
    };
    let before = first_move(play(""));
    sandbox.write(
        "learning.json",
        json!({"format_version": 1, "games": 9, "weights": {START: {favourite: -9}}}).to_string(),
    );
    assert_ne!(first_move(play("")), before);
}
