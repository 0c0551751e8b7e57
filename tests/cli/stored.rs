//! Files written in each version of each format, which every later version must open. Never rewrite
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

fn stored(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name), &sandbox.path(""));
    sandbox
}

fn version_1() -> Sandbox {
    stored("1")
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
fn stored_shards_keep_policies_ratings_and_last_moves() {
    let sandbox = stored("2");
    sandbox.json("tokenize labels.jsonl -o fresh --validation 0");
    let [labels, _] = sandbox.shards("shards");
    assert_eq!(labels[0].policy.len(), 20);
    assert_eq!((labels[8].rating, labels[8].last_moves.iter().flatten().count()), (Some(1500), 2));
    assert_eq!(sandbox.shards("fresh")[0], labels);
}

#[test]
fn a_stored_run_resumes() {
    let sandbox = version_1();
    // A key that is not read, which a run could then be given.
    let settings = sandbox.text("run/run.toml");
    sandbox.write(
        "run/run.toml",
        settings.replace("\"linear\"", "\"cosine\"").replace("decay = 0.6", "decay = 0.9"),
    );
    assert!(sandbox.text("run/run.toml").contains("decay = 0.9"));
    let report =
        sandbox.json("train-sl --config run/run.toml -o run --resume --set train.steps=42");
    assert_eq!([&report["resumed_from"], &report["steps"]], [40, 42]);
}

#[track_caller]
fn assert_answers(sandbox: &Sandbox, model: &str, answers: &str) {
    let expected = json_lines(&sandbox.text(answers));
    let found =
        json_lines(&sandbox.succeed(&format!("analyse --json --model {model} {answers}"), "").0);
    assert_eq!(found.len(), expected.len());
    let is_close = |a: &serde_json::Value, b: &serde_json::Value| {
        a == b || (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-5
    };
    for (found, expected) in found.iter().zip(&expected) {
        let mut policy = expected["policy"].as_object().unwrap().iter();
        assert!(policy.all(|(uci, share)| is_close(&found["policy"][uci], share)), "{found}");
        assert!(is_close(&found["value"], &expected["value"]), "{found}");
    }
}

/// This also pins every input feature, since a checkpoint means nothing without them.
#[test]
fn a_stored_checkpoint_gives_its_stored_answers() {
    let sandbox = version_1();
    assert_answers(&sandbox, "run", "answers.jsonl");
    for model in ["outlook", "chessformer", "cnn", "resnet"] {
        assert_answers(&sandbox, model, &format!("{model}/answers.jsonl"));
    }
}

#[test]
fn a_stored_learning_file_is_added_to() {
    let sandbox = version_1();
    let weights = |name| {
        serde_json::from_str::<serde_json::Value>(&sandbox.text(name)).unwrap()["weights"].take()
    };
    let before = weights("learning.json");
    assert_eq!(sandbox.json("learn 1 --level easy")["games_learned"], 2);
    let after = weights("learning.json");
    assert!(before.as_object().unwrap().keys().all(|position| after[position].is_object()));
}

#[test]
fn a_pytorch_state_dict_gives_pytorchs_answers_and_damage_is_an_error() {
    let sandbox = stored("pytorch");
    assert_answers(&sandbox, "model.pt", "answers.jsonl");
    let whole = sandbox.read("model.pt");
    for at in (70..2000).step_by(200) {
        let mut altered = whole.clone();
        altered[at] ^= 0x55;
        sandbox.write("model.pt", if at == 70 { &whole[..whole.len() / 2] } else { &altered });
        sandbox.fail("analyse --model . answers.jsonl", "model.pt: it is damaged");
    }
}
