//! Files written in version 1 of each format, which every later version must open. Never rewrite
//! them: add a folder for a new version.

use std::path::Path;

use crate::sandbox::{Sandbox, json_lines};

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        std::fs::create_dir_all(to).unwrap();
        from.read_dir()
            .unwrap()
            .flatten()
            .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        std::fs::copy(from, to).unwrap();
    }
}

fn version_1() -> Sandbox {
    let sandbox = Sandbox::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1"), &sandbox.path(""));
    sandbox
}

#[test]
fn stored_labels_and_shards_agree() {
    let sandbox = version_1();
    sandbox.json("tokenize labels.jsonl -o fresh --validation 0.3");
    let stored = sandbox.shards("shards");
    assert!(stored.iter().all(|side| side.len() > 5));
    assert_eq!(sandbox.shards("fresh"), stored);
}

#[test]
fn a_stored_run_resumes() {
    let report =
        version_1().json("train-sl --config run/run.toml -o run --resume --set train.steps=42");
    assert_eq!([&report["resumed_from"], &report["steps"]], [40, 42]);
}

/// This also pins every input feature, since a checkpoint means nothing without them.
#[test]
fn a_stored_checkpoint_gives_its_stored_answers() {
    let sandbox = version_1();
    let expected = json_lines(&sandbox.text("answers.jsonl"));
    let found = json_lines(&sandbox.succeed("analyse --json --model run answers.jsonl", "").0);
    assert_eq!(found.len(), expected.len());
    let is_close = |a: &serde_json::Value, b: &serde_json::Value| {
        (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-5
    };
    for (found, expected) in found.iter().zip(&expected) {
        let mut policy = expected["policy"].as_object().unwrap().iter();
        assert!(policy.all(|(uci, share)| is_close(&found["policy"][uci], share)), "{found}");
        assert!(is_close(&found["value"], &expected["value"]), "{found}");
    }
}
