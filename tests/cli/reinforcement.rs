use chessformer::chess::parse_fen;
use chessformer::support::random::shuffled;
use shakmaty::{Board, Piece, Position, Square};

use crate::sandbox::{MATE_IN_ONE, Sandbox, json_lines};
use crate::train::{CHESSFORMER, CNN, MOVEFORMER, RESNET, SMALL_RUN, with_shards};

const SHORT_ROUNDS: &str = "--set rl.games=8 --set rl.max_plies=40 --set rl.match_games=8 \
                            --set train.batch_size=64 --set train.checkpoint_every=10";

fn with_model(model: &str) -> Sandbox {
    let sandbox = with_shards();
    sandbox.json(&format!("train-sl {model} {SMALL_RUN} -o start --set train.steps=20"));
    sandbox
}

#[test]
fn every_model_with_both_heads_learns_in_every_mode() {
    for (model, config, figure) in [
        (MOVEFORMER, "rl --data shards --set rl.value_warmup=1", "kl_from_the_start"),
        (CHESSFORMER, "rl-original", "clip_share"),
        (RESNET, "rl-search --set rl.nodes=32 --data shards", "entropy"),
        (MOVEFORMER, "rl-stockfish --set rl.depth=1", "top1"),
    ] {
        let sandbox = with_model(model);
        // Every game is one move long, and only one of the 17 moves wins it.
        sandbox.write("book.epd", MATE_IN_ONE);
        let report = sandbox.json(&format!(
            "train-rl --config {config} {SHORT_ROUNDS} --model start -o run --set train.steps=60 \
             --set rl.book=book.epd --set rl.random_plies=0 --set rl.max_plies=1 --set rl.games=64 \
             --set train.learning_rate=3e-3"
        ));
        assert!(report["steps"] == 60 && report["elo"].is_f64(), "{report}");
        let last = json_lines(&sandbox.text("run/metrics.jsonl")).pop().unwrap();
        assert!(
            last["train"][figure].is_f64() && last["train"]["gradient_norm"].as_f64() > Some(0.0),
            "{last}"
        );
        let [before, after] = ["start", "latest"].map(|model| {
            sandbox.json(&format!("analyse --model run/{model} {MATE_IN_ONE}"))["policy"]["a1a8"]
                .as_f64()
                .unwrap()
        });
        assert!(before < 0.3 && after > 0.6, "{config}: from {before} to {after}");
        assert!(sandbox.text("run/report.html").contains("Elo over the start"));
    }
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes() {
    let sandbox = with_model(MOVEFORMER);
    let command = |run: &str| {
        format!(
            "train-rl --config rl {SHORT_ROUNDS} --set rl.value_warmup=1 --set rl.pool_size=2 --data shards --set train.steps=150 -o {run}"
        )
    };
    sandbox.json(&(command("whole") + " --model start --threads 1"));
    // The first line is that of step 0.
    let mut child =
        sandbox.start_until(&(command("killed") + " --model start"), "killed/metrics.jsonl", 1500);
    child.kill().unwrap();
    child.wait().unwrap();
    let resumed = sandbox.json(&(command("killed") + " --resume"));
    assert!((10..150).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
    for file in ["latest/model.safetensors", "best/model.safetensors"] {
        assert!(sandbox.read(&format!("whole/{file}")) == sandbox.read(&format!("killed/{file}")));
    }
    assert_eq!(sandbox.path("killed/pool").read_dir().unwrap().count(), 2);
}

#[test]
fn a_run_that_ruins_the_model_hands_back_the_start() {
    let sandbox = with_shards();
    sandbox.json(&format!("train-sl {MOVEFORMER} {SMALL_RUN} -o start --set train.steps=200"));
    let report = sandbox.json(&format!(
        "train-rl --config rl {SHORT_ROUNDS} --model start -o run --set train.steps=20 --set train.learning_rate=0.5 \
         --set rl.target_kl=0 --set rl.max_plies=200 --set rl.match_games=40"
    ));
    assert!(report["best_step"] == 0 && report["elo"].as_f64() < Some(0.0), "{report}");
    assert!(
        sandbox.read("run/best/model.safetensors") == sandbox.read("start/best/model.safetensors")
    );
}

#[test]
fn what_cannot_be_run_is_named() {
    let sandbox = with_model(CNN);
    for (arguments, complaint) in [
        ("train-rl --config rl --model start", "both a policy and a value head"),
        ("train-rl --config quickstart", "no [rl] table"),
        ("train-rl --config rl --set rl.lambda=2", "rl.lambda"),
        ("train-rl --config rl --set train.epochs=1", "train.steps or train.minutes"),
        ("train-rl --config rl -o start --resume", "started with train-sl"),
        ("train-sl --config rl --data shards", "for train-rl"),
    ] {
        sandbox.fail(arguments, complaint);
    }
}

/// White, to move, has a king and a queen against a king.
fn queen_endings(seeds: std::ops::Range<u64>) -> String {
    let ending = |seed| {
        let mut board = Board::empty();
        for (at, letter) in (0..).zip("KQk".chars()) {
            board.set_piece_at(
                Square::new(shuffled(at, 64, seed) as u32),
                Piece::from_char(letter)?,
            );
        }
        let fen = format!("{board} w - - 0 1\n");
        parse_fen(&fen).is_ok_and(|parsed| !parsed.position.is_game_over()).then_some(fen)
    };
    seeds.filter_map(ending).collect()
}

#[test]
fn results_alone_teach_a_random_network_to_mate_with_a_queen() {
    let sandbox = with_shards();
    sandbox.json(&format!(
        "train-sl {MOVEFORMER} {SMALL_RUN} -o start --set train.steps=1 --set train.learning_rate=0"
    ));
    sandbox.write("practice.fen", queen_endings(0..3000));
    sandbox.write("test.fen", queen_endings(3000..3100));
    // Each start is played from both sides, and only the queen's can win.
    let share_mated = |model: &str| {
        let games = 2 * sandbox.text("test.fen").lines().count();
        let report = sandbox.json(&format!(
            "eval --model {model} --raw --opponent stockfish:depth=4 --book test.fen --games {games}"
        ));
        2.0 * report["wins"].as_f64().unwrap() / games as f64
    };
    sandbox.json(
        "train-rl --config rl --model start -o run --set rl.book=practice.fen --set rl.random_plies=0 \
         --set rl.max_plies=40 --set rl.games=128 --set rl.gamma=0.95 --set rl.anchor_weight=0 \
         --set train.learning_rate=2e-3 --set train.batch_size=512 --set train.steps=800",
    );
    let [before, after] = ["start", "run/latest"].map(share_mated);
    assert!(before < 0.1 && after > 0.8, "{before} and then {after}");
}
