use serde_json::json;

use crate::sandbox::{MATE_IN_ONE, Sandbox, json_lines};

#[test]
fn an_input_shows_its_columns_and_what_is_in_doubt() {
    let sandbox = Sandbox::new();
    sandbox
        .write("table.csv", format!("FEN,cp,note\n{},-900,x\n", MATE_IN_ONE.replace(" w ", " b ")));
    let report = sandbox.json("inspect table.csv");
    let reading = &report["readings"][0];
    assert_eq!(
        (&reading["columns"], &reading["unread_columns"]),
        (&json!({"fen": "FEN", "score": "cp"}), &json!(["note"]))
    );
    assert!(reading["scores"].as_str().unwrap().contains("do not show"));
    assert_eq!(
        sandbox.json("inspect table.csv --scores mover")["labels"]["values"]["below -500"],
        1
    );
}

#[test]
fn shards_show_their_sources_and_each_record() {
    let sandbox = Sandbox::new();
    sandbox.write("game.pgn", "[WhiteElo \"1500\"]\n\n1. e4 {[%eval 0.3]} e5 2. Nf3 *");
    sandbox.write("mate.fen", MATE_IN_ONE);
    sandbox.json("annotate mate.fen -o mate.jsonl --lines 1");
    sandbox.json("tokenize ./game.pgn mate.jsonl -o shards --validation 0");
    let report = sandbox.json("inspect shards");
    assert_eq!(report["sources"][0], json!({"name": "game.pgn", "format": "PGN", "positions": 3}));
    assert_eq!(report["labels"]["phases"], json!({"opening": 3, "endgame": 1}));
    assert_eq!([&report["labels"]["with_value"], &report["labels"]["values"]["mating"]], [2, 1]);

    let records = json_lines(&sandbox.succeed("--json inspect shards --labels", "").0);
    assert_eq!(
        (&records[1]["uci"], &records[1]["cp"], &records[1]["moves"]),
        (&json!("e7e5"), &json!(-30), &json!(null))
    );
    assert_eq!(
        (&records[2]["rating"], &records[2]["last_moves"]),
        (&json!(1500), &json!(["e2e4", "e7e5"]))
    );
    assert_eq!(
        (&records[3]["mate"], &records[3]["moves"]),
        (&json!(1), &json!([{"uci": "a1a8", "mate": 1}]))
    );

    let trained = sandbox.json("train-sl --config quickstart --data shards --validation-data shards -o run --set train.steps=2");
    let run = sandbox.json("inspect run");
    assert_eq!(
        (&run["kind"], &run["parameters"], &run["last"]["step"]),
        (&json!("run"), &trained["parameters"], &json!(2))
    );
    assert_eq!(sandbox.json("inspect builtin")["heads"], json!(["policy", "value"]));
    sandbox.fail("inspect builtin --labels", "is a model");
}
