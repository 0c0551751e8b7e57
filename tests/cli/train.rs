use chessformer::model::Checkpoint;

use crate::sandbox::{MATE_IN_ONE, Sandbox, json_lines, write_games};

pub const MOVEFORMER: &str = "--config quickstart --set model.width=32 --set model.layers=1";
pub const CHESSFORMER: &str = "--config chessformer-small --set model.hidden_size=32 --set model.num_blocks=1 \
                           --set model.intermediate_size=48 --set model.dropout=0.1 --set train.optimizer=adamw";
const RECURRENT: &str = "--config recurrent-small --set model.d_model=32 --set model.d_ff=32 \
                         --set model.num_iterations=2 --set model.dropout=0.1";
pub const CNN: &str = "--config cnn --set model.filters=[16,16] --set train.learning_rate=0.01";
pub const RESNET: &str = "--config resnet-small --set model.filters=16 --set model.blocks=1";
pub const SMALL_RUN: &str =
    "--data shards --set train.batch_size=48 --set train.checkpoint_every=20";

pub fn with_shards() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json("annotate --self-play 100 --sample 0.2 --depth 2 --limit 1500 -o labels.jsonl");
    sandbox.json("tokenize labels.jsonl -o shards --validation 0.15");
    sandbox
}

#[test]
fn every_architecture_learns_and_then_plays() {
    let sandbox = with_shards();
    let joined = format!("{CHESSFORMER} --set model.embeddings=concatenated");
    for (name, model, losses) in [
        ("moves", MOVEFORMER, &["policy_loss", "value_loss"][..]),
        ("fen", CHESSFORMER, &["policy_loss", "value_loss", "invalid_loss"]),
        ("joined", &joined, &["policy_loss", "value_loss", "invalid_loss"]),
        ("recurrent", RECURRENT, &["from_loss", "to_loss"]),
        ("cnn", CNN, &["policy_loss"]),
        ("resnet", RESNET, &["policy_loss", "value_loss"]),
    ] {
        let trained =
            sandbox.json(&format!("train-sl {model} {SMALL_RUN} -o {name} --set train.steps=100"));
        assert_eq!(
            [&trained["steps"], &trained["positions"], &trained["resumed_from"]],
            [100, 4800, 0]
        );
        assert_eq!(
            trained.as_object().unwrap().keys().filter(|key| key.ends_with("_loss")).count(),
            losses.len()
        );
        assert!(trained["top1"].is_f64());
        assert_eq!(trained["value_error"].is_f64(), losses.contains(&"value_loss"));

        let history = json_lines(&sandbox.text(&format!("{name}/metrics.jsonl")));
        let policy_loss = |at: usize| history[at]["train"][losses[0]].as_f64().unwrap();
        assert!(policy_loss(4) < 0.9 * policy_loss(0), "{name}: {history:?}");
        let loss = |record: &&serde_json::Value| {
            (record["validation"]["loss"].as_f64().unwrap() * 1e9) as u64
        };
        assert_eq!(history.iter().min_by_key(loss).unwrap()["step"], trained["best_step"]);
        let played = sandbox.json(&format!("eval --model {name} --opponent random --games 4"));
        assert_eq!([&played["games"], &played["fallbacks"]], [4, 0]);
    }
    assert!(
        ["fen", "recurrent"]
            .iter()
            .all(|run| sandbox.path(run).join("best/tokenizer.json").exists())
    );
}

#[test]
fn on_played_moves_eval_gives_the_losses_that_validation_does() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 20);
    sandbox.json("tokenize games.pgn -o shards --validation 0.3");
    let trained = sandbox.json(&format!(
        "train-sl {MOVEFORMER} {SMALL_RUN} -o run --set train.steps=5 --precision f32"
    ));
    let measured = sandbox.json("eval positions shards --model run --raw");
    for name in ["policy_loss", "top1"] {
        let [ours, theirs] = [&trained, &measured].map(|report| report[name].as_f64().unwrap());
        assert!((ours - theirs).abs() < 1e-4, "{name}: {ours} {theirs}");
    }
}

#[test]
fn a_plateau_cuts_the_rate_and_then_ends_the_run_for_good() {
    let sandbox = with_shards();
    let train = format!(
        "train-sl {MOVEFORMER} {SMALL_RUN} -o run --resume --set train.steps=100000 --set train.warmup=0 \
         --set train.schedule=plateau --set train.plateau_patience=2 --set train.patience=3"
    );
    let report = sandbox.json(&train);
    assert_eq!(report["stopped_early"], true);
    assert_eq!(report["steps"], report["best_step"].as_u64().unwrap() + 3 * 20);
    let history = json_lines(&sandbox.text("run/metrics.jsonl"));
    let [last, before] =
        [1, 2].map(|back| history[history.len() - back]["learning_rate"].as_f64().unwrap());
    assert_eq!(last, before / 2.0);
    assert_eq!(sandbox.json(&train)["steps"], report["steps"]);
}

#[test]
fn the_last_checkpoints_are_kept_and_averaged() {
    let sandbox = with_shards();
    let report = sandbox.json(&format!(
        "train-sl {MOVEFORMER} {SMALL_RUN} -o run --set train.steps=70 --set train.keep=3"
    ));
    assert!(report["average"]["of"] == 3 && report["average"]["loss"] != report["loss"]);
    assert_eq!(sandbox.path("run/kept").read_dir().unwrap().count(), 3);
    sandbox.json("average run/kept/40 run/kept/60 run/latest -o half --half");
    let [first, second, third, own, half] =
        ["run/kept/40", "run/kept/60", "run/kept/70", "run/average", "half"]
            .map(|name| Checkpoint::from_folder(&sandbox.path(name)).unwrap().weights.concat());
    for at in 0..own.len() {
        let mean = (first[at] + second[at] + third[at]) / 3.0;
        assert!(
            (own[at] - mean).abs() < 1e-6 && (half[at] - mean).abs() < 1e-3 * mean.abs() + 1e-6
        );
    }
    let size = |name: &str| sandbox.read(&format!("{name}/model.safetensors")).len();
    assert!(size("half") < size("run/average") * 6 / 10);
    sandbox.fail("average run -o half", "already holds a model");
    sandbox.fail("average run builtin -o mixed", "another architecture or size");
}

#[test]
fn played_moves_teach_no_value() {
    let sandbox = Sandbox::new();
    write_games(&sandbox, "games.pgn", 6);
    sandbox.json("tokenize games.pgn -o shards");
    let train = |model: &str| format!("train-sl {model} {SMALL_RUN} -o run --set train.steps=2");
    sandbox.fail(&train(&format!("{RESNET} --set model.heads=value")), "the data has no scores");
    // The head is there but untrained, so the classic evaluation stands in for it.
    sandbox.json(&train(MOVEFORMER));
    assert!(
        sandbox.json(&format!("analyse --model run {MATE_IN_ONE}"))["value"].as_f64() > Some(0.2)
    );
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes_on_any_number_of_threads() {
    let sandbox = with_shards();
    for (name, model) in [("moves", MOVEFORMER), ("fen", CHESSFORMER), ("resnet", RESNET)] {
        let command = |run: &str| {
            format!("train-sl {model} {SMALL_RUN} --set train.steps=300 -o {name}-{run}")
        };
        sandbox.json(&(command("whole") + " --threads 1"));
        let state = format!("{name}-killed/state.safetensors");
        let mut child = sandbox.start_until(&(command("killed") + " --threads 2"), &state, 1);
        child.kill().unwrap();
        child.wait().unwrap();
        let resumed = sandbox.json(&(command("killed") + " --threads 3 --resume"));
        assert!((20..300).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
        for file in ["latest/model.safetensors", "best/model.safetensors"] {
            assert!(
                sandbox.read(&format!("{name}-whole/{file}"))
                    == sandbox.read(&format!("{name}-killed/{file}"))
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_and_a_second_run_is_kept_out() {
    let sandbox = with_shards();
    let command = format!("--json train-sl {MOVEFORMER} {SMALL_RUN} -o run");
    let child = sandbox.start_until(&command, "run/state.safetensors", 1);
    sandbox.fail(&format!("{command} --resume"), "another chessformer process");
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    let stopped_at =
        json_lines(str::from_utf8(&output.stdout).unwrap())[0]["steps"].as_u64().unwrap();
    let resumed = sandbox.json(&format!(
        "train-sl --config run/run.toml -o run --resume --set train.steps={}",
        stopped_at + 3
    ));
    assert_eq!([&resumed["resumed_from"], &resumed["steps"]], [stopped_at, stopped_at + 3]);
}

#[test]
fn a_config_and_a_checkpoint_may_be_saved_on_windows() {
    let sandbox = with_shards();
    let text = "\u{feff}# Für Anfänger\r\n[model]\r\nwidth = 32\r\n[train]\r\nsteps = 2\r\n";
    sandbox.write("notepad.TOML", text);
    sandbox.write(
        "powershell.toml",
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    for name in ["notepad.TOML", "powershell.toml"] {
        let report = sandbox.json(&format!("train-sl --config {name} --data shards -o {name}.run"));
        assert_eq!(report["steps"], 2);
    }
    let config = "notepad.TOML.run/best/config.json";
    sandbox.write(config, format!("\u{feff}{}", sandbox.text(config).replace('\n', "\r\n")));
    assert!(
        sandbox.json(&format!("analyse --model notepad.TOML.run '{MATE_IN_ONE}'"))["move"]
            .is_string()
    );
}

#[test]
fn accumulation_does_not_change_the_step() {
    let sandbox = with_shards();
    // Without dropout, whose masks are drawn for each slice.
    let loss = |micro_batch: u32| {
        let options = format!(
            "--set train.steps=10 --set train.micro_batch={micro_batch} --set model.dropout=0 --precision f32"
        );
        sandbox.json(&format!("train-sl {MOVEFORMER} {SMALL_RUN} -o {micro_batch} {options}"))["loss"].as_f64().unwrap()
    };
    assert!((loss(48) - loss(5)).abs() < 1e-4);
}

#[test]
fn fine_tuning_starts_from_the_models_weights_and_shape() {
    let sandbox = with_shards();
    let report = sandbox.json(&format!("train-sl --config quickstart {SMALL_RUN} -o run --model builtin --set train.steps=1 --set train.learning_rate=0"));
    let analyse = |model: &str| sandbox.json(&format!("analyse --model {model} {MATE_IN_ONE}"));
    assert_eq!(analyse(report["checkpoint"].as_str().unwrap()), analyse("builtin"));
}

#[test]
fn a_run_that_goes_wrong_loses_nothing() {
    let sandbox = with_shards();
    let command = format!("train-sl {MOVEFORMER} {SMALL_RUN} -o run --set train.steps=20");
    sandbox.json(&command);
    let files = || {
        ["run/latest/model.safetensors", "run/best/model.safetensors", "run/state.safetensors"]
            .map(|name| sandbox.read(name))
    };
    let before = files();
    let longer = format!("{command} --resume --set train.steps=60");
    sandbox.json("tokenize labels.jsonl -o other");
    for (arguments, complaint) in [
        (command.clone(), "--resume"),
        (format!("{longer} --set model.layers=2"), "another model"),
        (format!("{longer} --data other"), "other data"),
        (
            format!("{longer} --set train.learning_rate=1e30"),
            "has exploded; run/latest still holds step 20",
        ),
        (
            format!("{longer} --set train.learning_rate=1e30 --set train.checkpoint_every=1"),
            "has exploded",
        ),
    ] {
        sandbox.fail(&arguments, complaint);
        assert!(files() == before, "{arguments}");
    }
    sandbox
        .fail("train-sl --config quickstart --data shards --set model.width=65536", "the limit is");
    sandbox.write("typo.toml", "\u{feff}[train]\r\nsteps = 1\r\nbatchsize = 2\r\n");
    sandbox.fail("train-sl --config typo.toml --data shards", "line 3");
}

#[test]
fn encode_prints_each_labels_tokens_and_targets() {
    let sandbox = Sandbox::new();
    sandbox.write("one.fen", MATE_IN_ONE);
    sandbox.json("annotate one.fen --depth 2 -o labels.jsonl");
    let encoded = sandbox.json("encode labels.jsonl");
    // Six pieces, and 17 legal moves, of which one mates.
    let tokens = [0, 2].map(|table| encoded["ids"][table].as_array().unwrap().len());
    let policy = encoded["policy_targets"][0].as_array().unwrap();
    assert_eq!((tokens, policy.len()), ([6, 17], 17));
    assert!(policy.iter().any(|share| share.as_f64() > Some(0.99)));
    sandbox.fail("encode one.fen", "no labels");
}
