//! Every search, with every combination of heads.

use chessformer::chess::{Game, parse_fen, parse_move, random_positions, san};
use chessformer::engine::{Level, NeuralPlayer, Search, SearchOptions, Task, Turn};
use chessformer::model::{Checkpoint, ModelConfig};
use chessformer::ops::Compute;
use serde_json::json;
use shakmaty::Position;

use crate::sandbox::{MATE_IN_ONE, Sandbox};

const SEARCHES: [Search; 5] =
    [Search::None, Search::Value, Search::Beam, Search::Negamax, Search::Mcts];

fn built_in(options: SearchOptions) -> NeuralPlayer {
    NeuralPlayer::open("builtin", options, &Compute::CPU).unwrap()
}

fn game(fen: &str, moves: &str) -> Game {
    let mut game = Game::new(parse_fen(fen).unwrap().position);
    moves.split_whitespace().for_each(|text| game.play(parse_move(game.position(), text).unwrap()));
    game
}

fn choice(player: &NeuralPlayer, game: &Game) -> String {
    san(game.position(), player.think(&[Turn { game, id: 0 }]).unwrap()[0].choice.unwrap())
}

/// Tiny networks of random weights: with both heads, a policy alone and a value alone.
fn untrained(sandbox: &Sandbox) -> [NeuralPlayer; 3] {
    ["both", "policy", "value"].map(|heads| {
        let keys = json!({"architecture": "cnn", "filters": [4], "heads": heads, "value_filters": 1, "value_hidden": 4});
        let config: ModelConfig = serde_json::from_value(keys).unwrap();
        let weights = config.build().unwrap().layout().initial_weights(1);
        Checkpoint { config, weights, has_untrained_value: false, imitates: false }.save(&sandbox.path(heads)).unwrap();
        NeuralPlayer::open(sandbox.path(heads).to_str().unwrap(), SearchOptions::default(), &Compute::CPU).unwrap()
    })
}

#[test]
fn every_search_gives_legal_lines_within_its_budget_whatever_the_heads() {
    let sandbox = Sandbox::new();
    let games: Vec<Game> =
        random_positions(2400, 21).into_iter().step_by(60).map(Game::new).collect();
    let turns: Vec<Turn> = games.iter().zip(0..).map(|(game, id)| Turn { game, id }).collect();
    for player in untrained(&sandbox) {
        for (search, nodes) in
            SEARCHES.into_iter().flat_map(|search| [(search, 1), (search, 9), (search, 150)])
        {
            let options =
                SearchOptions { nodes: Some(nodes), temperature: 0.5, ..SearchOptions::of(search) };
            for (game, opinion) in
                games.iter().zip(player.with_options(options).unwrap().think(&turns).unwrap())
            {
                // Without a policy head, the first move costs an evaluation for each legal one.
                let least = if player.evaluator().has_policy_head {
                    1
                } else {
                    game.position().legal_moves().len() + 1
                };
                assert!(
                    opinion.findings.nodes <= nodes.max(least),
                    "{options}: {}",
                    opinion.findings.nodes
                );
                assert_eq!(opinion.evaluation.policy.len(), game.position().legal_moves().len());
                for line in &opinion.findings.lines {
                    assert!((-1.001..=1.001).contains(&line.value), "{options}: {line:?}");
                    line.moves
                        .iter()
                        .try_fold(game.position().clone(), |position, &legal| {
                            position.play(legal).ok()
                        })
                        .unwrap();
                }
            }
        }
    }
}

#[test]
fn a_missing_head_is_made_up_for() {
    let sandbox = Sandbox::new();
    let [_, policy_only, value_only] = untrained(&sandbox);
    // The classic evaluation sees the queen that a network of random weights cannot.
    let hanging = game("4k3/p7/8/3q4/4P3/8/P7/4K3 w - -", "");
    for search in [Search::Value, Search::Beam, Search::Negamax, Search::Mcts] {
        let options = SearchOptions {
            top_k: Some(30),
            depth: Some(2).filter(|_| search != Search::Mcts),
            ..SearchOptions::of(search)
        };
        assert_eq!(
            choice(&policy_only.with_options(options).unwrap(), &hanging),
            "exd5",
            "{options}"
        );
    }
    assert_eq!(choice(&value_only, &game(MATE_IN_ONE, "")), "Ra8#");
    assert!(sandbox.json(&format!("analyse --model policy {MATE_IN_ONE}"))["value"].is_null());
    assert!(sandbox.json(&format!("analyse --model value {MATE_IN_ONE}"))["value"].is_f64());
}

#[test]
fn the_deep_searches_prove_a_mate_that_the_network_knows_nothing_of() {
    let sandbox = Sandbox::new();
    let game = game("r5k1/5ppp/8/8/8/8/4RPPP/4R1K1 w - -", "");
    for search in [Search::Negamax, Search::Mcts] {
        let options =
            SearchOptions { nodes: Some(3000), top_k: Some(50), ..SearchOptions::of(search) };
        let opinion = untrained(&sandbox)[0]
            .with_options(options)
            .unwrap()
            .think(&[Turn { game: &game, id: 0 }])
            .unwrap()
            .remove(0);
        let best = &opinion.findings.lines[0];
        assert_eq!(
            (san(game.position(), best.moves[0]), best.mate()),
            ("Re8+".into(), Some(2)),
            "{options}"
        );
    }
}

#[test]
fn a_search_takes_a_draw_by_repetition_only_when_it_is_behind() {
    for search in [Search::Value, Search::Negamax, Search::Mcts] {
        let mut player = built_in(SearchOptions::of(search));
        let start = "6k1/5pp1/7p/8/8/8/1Q3PPP/6K1 b - -";
        assert_ne!(choice(&player, &game(start, "")), "Kf8", "{search:?}");
        assert_eq!(choice(&player, &game(start, "Kf8 Qc2 Kg8 Qb2")), "Kf8", "{search:?}");
        // To the side that is ahead, a return to where it was is worth nothing.
        let ahead = game(start, "Kf8 Qc2 Kg8");
        let back = [parse_move(ahead.position(), "Qb2").unwrap()];
        let task =
            Task { only: &back, ..Task::new(Turn { game: &ahead, id: 0 }, player.options()) };
        assert_eq!(player.solve(task).unwrap().value(), 0.0, "{search:?}");
    }
}

#[test]
fn mcts_goes_on_from_its_last_tree_and_only_in_the_same_game() {
    let options = SearchOptions { nodes: Some(200), ..SearchOptions::of(Search::Mcts) };
    let (mut player, start) = (built_in(options), Game::default());
    let mut search = |game: &Game, id, nodes| {
        let options = SearchOptions { nodes: Some(nodes), ..options };
        player.solve(Task::new(Turn { game, id }, options)).unwrap().findings
    };
    let mut later = start.clone();
    search(&start, 1, 1000).lines[0].moves[..2].iter().for_each(|&legal| later.play(legal));
    // The depth is the logarithm of the visits.
    assert_eq!(search(&later, 2, 4).depth, 2);
    assert!(search(&later, 1, 4).depth >= 5);
    assert_eq!(search(&start, 1, 4).depth, 2);
}

#[test]
fn top_k_bounds_what_a_temperature_may_draw() {
    let start = Game::default();
    let turns: Vec<Turn> = (0..100).map(|id| Turn { game: &start, id }).collect();
    let player =
        built_in(SearchOptions { top_k: Some(3), temperature: 10.0, ..Default::default() });
    let chosen: std::collections::HashSet<_> =
        player.think(&turns).unwrap().iter().map(|opinion| opinion.choice).collect();
    assert_eq!(chosen.len(), 3);
}

#[test]
fn the_default_search_mates_with_a_rook_against_stockfish() {
    let sandbox = Sandbox::new();
    assert_eq!(Level::Max.options().search, Search::Mcts);
    sandbox.write("endings.epd", "8/8/8/3k4/8/8/8/K6R w - -\n7K/8/8/8/4k3/8/8/Q7 w - -");
    let report = sandbox.json("eval --level max --opponent stockfish --book endings.epd --games 4");
    assert_eq!([&report["wins"], &report["draws"]], [2, 0]);
}
