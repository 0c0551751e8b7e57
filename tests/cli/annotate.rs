use std::collections::HashSet;

use chessformer::chess::{parse_fen, position_key};
use serde_json::json;

use crate::sandbox::{MATE_IN_ONE, Sandbox, json_lines, write_games};

fn keys(sandbox: &Sandbox, name: &str) -> Vec<u64> {
    let key = |label: &serde_json::Value| {
        position_key(&parse_fen(label["fen"].as_str().unwrap()).unwrap().position)
    };
    json_lines(&sandbox.text(name)).iter().map(key).collect()
}

#[test]
fn a_list_is_labelled_and_its_faults_are_named() {
    let sandbox = Sandbox::new();
    let list = [
        MATE_IN_ONE,
        "8/8/8/8/8/8/8/K7 w - - 0 1",
        "6k1/5ppp/8/8/8/8/8/R5K1 w - - 9 30",
        "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1",
        "k7/8/8/8/8/6PP/5pPK/6NB b q - 0 1",
    ];
    let (report, warnings) =
        sandbox.succeed("--json annotate - -o out/labels.jsonl", list.join("\r\n"));
    let report = &json_lines(&report)[0];
    assert_eq!([&report["positions"], &report["duplicates"]], [2, 1]);
    assert_eq!(report["skipped"], json!({"illegal position": 1, "no legal move": 1}));
    assert!(
        warnings.contains("line 2: skipped, a king is missing")
            && warnings.contains("line 5: dropped")
    );

    let labels = json_lines(&sandbox.text("out/labels.jsonl"));
    assert_eq!(labels[0]["moves"][0], json!({"uci": "a1a8", "mate": 1}));
    assert_eq!(labels[0]["moves"].as_array().unwrap().len(), 5);
    assert_eq!(labels[1]["uci"], "f2f1n");
}

#[test]
fn labels_do_not_depend_on_workers_or_on_what_came_before() {
    let sandbox = Sandbox::new();
    sandbox.write_positions("forwards.fen", 80, 1);
    sandbox.write(
        "backwards.fen",
        sandbox.text("forwards.fen").lines().rev().collect::<Vec<_>>().join("\n"),
    );
    sandbox.json("annotate forwards.fen -o one.jsonl --workers 1");
    sandbox.json("annotate forwards.fen -o three.jsonl --workers 3");
    sandbox.json("annotate backwards.fen -o backwards.jsonl --workers 2");
    assert_eq!(sandbox.text("one.jsonl"), sandbox.text("three.jsonl"));
    assert!(sandbox.text("one.jsonl").lines().eq(sandbox.text("backwards.jsonl").lines().rev()));
}

#[test]
fn a_killed_or_cut_run_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    for ending in ["jsonl", "jsonl.zst"] {
        let command = |name: &str| {
            format!("annotate --self-play 30 --depth 2 --limit 1100 -o {name}.{ending}")
        };
        sandbox.json(&command("whole"));
        let whole = sandbox.read(&format!("whole.{ending}"));

        let mut child = sandbox.start_until(&command("killed"), &format!("killed.{ending}"), 1);
        child.kill().unwrap();
        child.wait().unwrap();
        sandbox.write(&format!("cut.{ending}"), &whole[..whole.len() * 3 / 5]);
        for name in ["killed", "cut", "whole"] {
            let report = sandbox.json(&command(name));
            assert!(
                report["positions"] == 1100 && (name == "killed" || report["resumed_from"] != 0)
            );
            assert!(sandbox.read(&format!("{name}.{ending}")) == whole, "{name}.{ending}");
        }
    }
}

#[test]
fn the_asked_share_follows_a_random_move_and_parts_divide_the_job() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 6);
    let label = |name: &str, options: &str| {
        sandbox.json(&format!("annotate games.pgn --depth 1 --lines 1 -o {name} {options}"));
        keys(&sandbox, name)
    };
    let played: HashSet<u64> = label("played", "--random-moves 0").into_iter().collect();
    let mixed = label("mixed", "");
    let random = mixed.iter().filter(|key| !played.contains(key)).count();
    assert!(
        (0.24..0.26).contains(&(random as f64 / mixed.len() as f64)),
        "{random} of {}",
        mixed.len()
    );
    assert_eq!(mixed.iter().collect::<HashSet<_>>().len(), mixed.len());

    let parts = [label("first", "--part 1/2"), label("second", "--part 2/2")];
    assert!(parts.iter().all(|part| part.len() > mixed.len() / 3));
    assert_eq!(parts.concat().len(), mixed.len());
    assert_eq!(parts.iter().flatten().collect::<HashSet<_>>(), mixed.iter().collect());
}

#[test]
fn earlier_work_is_never_mixed_or_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("list.fen", MATE_IN_ONE);
    sandbox.json("annotate list.fen -o labels.jsonl");
    sandbox.fail("annotate list.fen -o labels.jsonl --depth 7", "choose another output");
    let label = sandbox.text("labels.jsonl");
    sandbox.write("labels.jsonl", label.trim_end());
    sandbox.succeed("annotate - -o labels.jsonl", "k7/8/8/8/8/8/8/KQ6 b - -");
    assert!(
        sandbox.text("labels.jsonl").strip_prefix(&label).unwrap().starts_with("{\"fen\":\"k7/")
    );
    sandbox.fail("annotate labels.jsonl -o list.fen", "not a label");
    assert_eq!(sandbox.text("list.fen"), MATE_IN_ONE);

    sandbox.write("mate.fen", "R5k1/5ppp/8/8/8/8/8/6K1 b - -");
    sandbox.fail("annotate mate.fen -o none.jsonl", "no legal move");
    assert!(!sandbox.path("none.jsonl").exists());
    sandbox.fail("annotate list.fen -o none.jsonl --engine ./absent", "no program");
}

#[test]
fn a_solution_overrules_a_teacher_that_misses_it() {
    let sandbox = Sandbox::new();
    // A queen hangs in the first two rows, and either rook mates in the others.
    let rows = [
        "PuzzleId,FEN,Moves,Rating",
        "found,3qk3/8/8/8/8/8/8/3RK3 b - - 0 1,d8d5 d1d5,900",
        "missed,3qk3/8/8/8/8/8/8/3RK3 b - - 0 1,d8d4 e1e2,900",
        "either,7k/5ppp/8/8/8/8/8/RR4K1 b - - 0 1,f7f6 a1a8,900",
        "or,7k/5ppp/8/8/8/8/8/RR4K1 b - - 0 1,f7f5 b1b8,900",
    ];
    sandbox.write("puzzles.csv", rows.join("\n"));
    sandbox.json("annotate puzzles.csv -o labels.jsonl");
    let labels = json_lines(&sandbox.text("labels.jsonl"));
    let told =
        |at: usize| (labels[at]["uci"].as_str(), labels[at]["moves"].as_array().map(Vec::len));
    assert_eq!([told(0), told(1)], [(Some("d1d5"), Some(5)), (Some("e1e2"), Some(0))]);
    assert!(labels[2..].iter().all(|label| label["moves"][0]["mate"] == 1));
    let report = sandbox.json("annotate puzzles.csv -o labels.jsonl");
    assert_eq!([&report["resumed_from"], &report["positions"]], [4, 4]);
}

#[test]
fn self_play_starts_from_a_file_and_stops_in_time() {
    let sandbox = Sandbox::new();
    let fens = |options: &str| {
        let _ = std::fs::remove_file(sandbox.path("own.jsonl"));
        sandbox.json(&format!(
            "annotate -o own.jsonl --depth 1 --random-moves 0 --self-play {options}"
        ));
        let labels = json_lines(&sandbox.text("own.jsonl"));
        labels.iter().map(|label| label["fen"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let start = "3qk3/8/8/8/8/8/8/3RK3 b - - 0 30";
    sandbox.write("puzzle.csv", format!("PuzzleId,FEN,Moves,Rating\na,{start},d8d5 d1d5,900"));
    assert_eq!(fens("9 --from puzzle.csv --plies 0"), [start]);
    let played = fens("40 --from puzzle.csv --plies 1 --player random");
    assert!(
        played.len() > 5
            && played[1..].iter().all(|fen| fen.contains(" w ") && fen.ends_with(" 31"))
    );

    // A few games are spread over the whole of a longer file.
    write_games(&sandbox, "games.pgn", 6);
    sandbox.json("annotate games.pgn -o all.jsonl --depth 1 --lines 1 --random-moves 0");
    let (sampled, all) = (fens("20 --from games.pgn --plies 0"), keys(&sandbox, "all.jsonl"));
    let place = |key: &u64| all.iter().position(|other| other == key).unwrap();
    let late = keys(&sandbox, "own.jsonl").iter().filter(|key| place(key) > all.len() / 2).count();
    assert!(sampled.len() > 15 && (4..16).contains(&late), "{late} of {}", sampled.len());

    sandbox.write("mate.fen", "R5k1/5ppp/8/8/8/8/8/6K1 b - -");
    sandbox.fail("annotate --self-play 1 --from mate.fen -o none.jsonl", "mate.fen");
}

#[test]
fn doubts_pass_over_what_the_network_is_sure_of() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 12);
    let command = "annotate games.pgn --depth 1 --lines 1 --random-moves 0";
    sandbox.json(&format!("{command} -o all.jsonl"));
    sandbox.json(&format!("{command} -o doubts.jsonl --doubts"));
    let settled_share = |name: &str| {
        let opinions = json_lines(&sandbox.succeed(&format!("--json analyse {name}"), "").0);
        let is_settled = |opinion: &&serde_json::Value| {
            let favourite = &opinion["policy"][opinion["move"].as_str().unwrap()];
            favourite.as_f64().unwrap() > 0.98 || opinion["value"].as_f64().unwrap().abs() > 0.95
        };
        opinions.iter().filter(is_settled).count() as f64 / opinions.len() as f64
    };
    let (all, doubts) = (settled_share("all.jsonl"), settled_share("doubts.jsonl"));
    assert!(all > 0.2 && doubts < all / 4.0, "{doubts} against {all}");

    let whole = sandbox.read("doubts.jsonl");
    sandbox.write("doubts.jsonl", &whole[..whole.len() / 2]);
    sandbox.json(&format!("{command} -o doubts.jsonl --doubts"));
    assert!(sandbox.read("doubts.jsonl") == whole);
    sandbox.fail(&format!("{command} -o none.jsonl --doubts --player random"), "needs a network");
}

/// Real Stockfish behind a filter that, the first time, does `fault` instead of the tenth search.
#[cfg(unix)]
fn check_recovery_from(fault: &str, warning: &str) {
    let sandbox = Sandbox::new();
    sandbox.write_positions("list.fen", 30, 2);
    let stockfish = chessformer::stockfish::locate(None).unwrap();
    let filter = format!(
        "while read -r line; do
            case $line in go*) searches=$((searches + 1));; esac
            if [ \"$searches\" = 10 ] && mkdir failed; then {fault}; fi
            echo \"$line\"
        done | {stockfish:?}"
    );
    sandbox.write_script("faulty", &filter);
    let (_, warnings) =
        sandbox.succeed("annotate list.fen -o mended.jsonl --workers 1 --engine ./faulty", "");
    assert!(warnings.contains(warning), "{warnings}");
    sandbox.json("annotate list.fen -o clean.jsonl");
    assert_eq!(sandbox.text("mended.jsonl"), sandbox.text("clean.jsonl"));
}

#[cfg(unix)]
#[test]
fn a_dead_engine_is_replaced() {
    check_recovery_from("exit", "stopped running");
}

#[cfg(unix)]
#[test]
fn a_hung_engine_is_replaced() {
    check_recovery_from("continue", "gave no answer");
}

#[test]
fn a_network_teaches_its_own_policy_and_value_and_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write_positions("list.fen", 300, 2);
    let command = "annotate list.fen --teacher model:builtin --precision f32 --engine absent -o";
    sandbox.json(&format!("{command} whole.jsonl"));
    sandbox.json(&format!("{command} resumed.jsonl --limit 77"));
    sandbox.json(&format!("{command} resumed.jsonl --threads 1"));
    assert!(sandbox.text("whole.jsonl") == sandbox.text("resumed.jsonl"));

    sandbox.json("tokenize whole.jsonl -o shards --validation 0");
    let labels = json_lines(&sandbox.succeed("--json inspect shards --labels", "").0);
    let answers = json_lines(&sandbox.succeed("--json analyse whole.jsonl --raw", "").0);
    assert_eq!(labels.len(), answers.len());
    for (label, answer) in labels.iter().zip(&answers) {
        let number = |value: &serde_json::Value| value.as_f64().unwrap_or(0.0);
        for (uci, share) in answer["policy"].as_object().unwrap() {
            assert!((number(&label["policy"][uci]) - number(share)).abs() < 1e-4, "{label}");
        }
        let value = (0.003_682_08 * number(&label["cp"]) / 2.0).tanh();
        assert!((value - number(&answer["value"])).abs() < 2e-3 && label["uci"] == answer["move"]);
    }

    sandbox.fail("annotate list.fen -o whole.jsonl", "choose another output");
    sandbox.fail(&format!("{command} other.jsonl --depth 3"), "are for an engine");
    sandbox.fail("annotate list.fen -o other.jsonl --teacher random", "a teacher is");
    sandbox.write("mate.fen", "kr6/pp6/8/3N4/8/8/8/K1Q5 w - -\n6k1/5ppp/8/8/8/8/8/R5K1 w - -");
    sandbox
        .json("annotate mate.fen -o searched.jsonl --teacher model:builtin,search=mcts,nodes=50");
    let mate = &json_lines(&sandbox.text("searched.jsonl"))[1];
    assert_eq!((&mate["mate"], &mate["policy"]), (&json!(1), &json!({"a1a8": 1.0})));
}
