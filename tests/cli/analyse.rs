use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::sandbox::{MATE_IN_ONE, Sandbox, json_lines};

#[test]
fn each_line_is_answered_in_order_and_a_bad_one_stops_nothing() {
    let input = [
        MATE_IN_ONE,
        "nonsense",
        "",
        "R5k1/5ppp/8/8/8/8/8/6K1 b - - 1 1",
        "7k/5Q2/6K1/8/8/8/8/8 b - -",
    ];
    let lines = json_lines(&Sandbox::new().succeed("analyse --json", input.join("\r\n")).0);
    let [mating, bad, mated, stalemated] = &lines[..] else { panic!("{lines:?}") };
    let policy = mating["policy"].as_object().unwrap();
    assert!((policy.values().map(|share| share.as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-5);
    assert_eq!(
        (policy.len(), &mating["move"], &mating["fen"]),
        (17, &json!("a1a8"), &json!(MATE_IN_ONE))
    );
    assert!((0.5..=1.0).contains(&mating["value"].as_f64().unwrap()));
    assert!(bad["error"].is_string());
    assert_eq!(
        [&mated["move"], &mated["value"], &mated["result"]],
        [&Value::Null, &json!(-1.0), &json!("1-0")]
    );
    assert_eq!([&stalemated["value"], &stalemated["result"]], [&json!(0.0), &json!("1/2-1/2")]);
}

#[test]
fn an_answer_does_not_wait_for_the_next_line_and_a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command("analyse --json").spawn().unwrap();
    let (mut input, mut answer) = (child.stdin.take().unwrap(), String::new());
    writeln!(input, "{MATE_IN_ONE}").unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut answer).unwrap();
    assert!(answer.contains("\"move\":\"a1a8\""));
    writeln!(input, "{MATE_IN_ONE}").unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn temperature_varies_the_move_and_the_seed_repeats_it() {
    let sandbox = Sandbox::new();
    let moves = |options: &str| {
        let start = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1\n".repeat(30);
        let lines = json_lines(&sandbox.succeed(&format!("analyse --json {options}"), start).0);
        lines.iter().map(|line| line["move"].to_string()).collect::<Vec<_>>()
    };
    let varies = |moves: &[String]| moves.iter().any(|chosen| *chosen != moves[0]);
    assert!(!varies(&moves("")) && varies(&moves("--temperature 1")));
    assert_eq!(moves("--temperature 1"), moves("--temperature 1 --threads 1"));
    assert_ne!(moves("--temperature 1"), moves("--temperature 1 --seed 2"));
}
