use serde_json::{Value, json};
use shakmaty::{CastlingMode, Chess, EnPassantMode, Position, Role};

use super::*;
use crate::chess::{Label, parse_fen, random_labels, random_positions, uci};
use crate::ops::{Backend, Compute, relative_difference};

/// A model with random weights. A new one's biases are zero, which would hide mistakes in them.
fn loaded(keys: Value) -> (Box<dyn Model>, Box<dyn Backend>) {
    let model = serde_json::from_value::<ModelConfig>(keys).unwrap().build().unwrap();
    let mut weights = model.layout().initial_weights(1);
    for (at, weight) in
        weights.iter_mut().flatten().enumerate().filter(|(_, weight)| **weight == 0.0)
    {
        *weight = 0.3 * crate::support::random::fraction([at as u64]) as f32;
    }
    let backend = Compute::CPU.load(model.layout(), weights).unwrap();
    (model, backend)
}

#[test]
fn a_model_that_takes_the_movers_side_sees_no_difference_between_the_colours() {
    let cnn = json!({"architecture": "cnn", "filters": [8, 8], "flip": true, "heads": "both"});
    let resnet = json!({"architecture": "resnet", "filters": 8, "blocks": 1, "heads": "both"});
    // The planes that say whose turn it is, with the number of planes.
    for (keys, turn) in [(json!({}), None), (cnn, Some((8, 16))), (resnet, Some((0, 18)))] {
        let (model, backend) = loaded(keys);
        let mut weights = backend.read(crate::ops::Store::Weights).unwrap();
        if let Some((plane, planes)) = turn {
            weights[0].iter_mut().skip(plane).step_by(planes).for_each(|weight| *weight = 0.0);
        }
        let backend = Compute::CPU.load(model.layout(), weights).unwrap();
        for position in random_positions(300, 7) {
            let swapped = position.to_setup(EnPassantMode::Legal).into_mirrored();
            let swapped: Chess = swapped.position(CastlingMode::Standard).unwrap();
            let mut graph = Graph::new(model.layout(), None);
            let heads = model.forward(&mut graph, &[&position.into(), &swapped.into()]);
            heads.output(&mut graph);
            let outputs = backend.evaluate(&[graph]).unwrap().remove(0);
            let [own, other] = [0, 1].map(|side| {
                let (moves, logits) = heads.logits_of(side, &outputs).unwrap();
                let mut moves: Vec<_> = moves.iter().zip(logits).collect();
                moves.sort_by_key(|&(&m, _)| {
                    if side == 0 { uci(m) } else { uci(m).to_mirrored() }.to_string()
                });
                moves
                    .into_iter()
                    .map(|(_, &logit)| logit)
                    .chain(heads.value_of(side, &outputs))
                    .collect::<Vec<_>>()
            });
            assert!(relative_difference(&own, &other) < 1e-4);
        }
    }
}

#[test]
fn a_from_to_head_promotes_to_a_queen_and_can_learn_from_any_promotion() {
    let position = parse_fen("7k/p7/8/8/8/8/2Q1p1K1/8 b - - 0 1").unwrap().position;
    let best =
        position.legal_moves().into_iter().find(|legal| legal.promotion() == Some(Role::Knight));
    let label = Label { best, ..Label::blank(position) };
    for keys in [
        json!({"d_model": 16, "nhead": 2, "d_ff": 16}),
        json!({"architecture": "cnn", "filters": [8]}),
        json!({"architecture": "resnet", "filters": 8, "blocks": 0, "heads": "policy"}),
    ] {
        let (model, backend) = loaded(keys);
        let mut graph = Graph::new(model.layout(), None);
        let heads = model.forward(&mut graph, &[&label.situation]);
        heads.output(&mut graph);
        let outputs = backend.evaluate(&[graph]).unwrap().remove(0);
        let (moves, logits) = heads.logits_of(0, &outputs).unwrap();
        for (legal, &logit) in moves.iter().zip(logits) {
            assert_eq!(logit < -1000.0, legal.promotion().is_some_and(|role| role != Role::Queen));
        }
        let (batch, mut totals) =
            (Batch::new(&*model, vec![label.clone()], 1, 0.1, None), Totals::default());
        batch.measure(&*model, &backend.evaluate(&batch.graphs).unwrap(), &mut totals);
        assert!(totals.means()["loss"] < 20.0);
    }
}

#[test]
fn label_smoothing_mixes_in_the_loss_of_a_uniform_target() {
    let (model, backend) = loaded(json!({}));
    let label = random_labels(20, 1).into_iter().rfind(|label| label.best.is_some()).unwrap();
    let loss = |best, smoothing| {
        let label = Label { best: Some(best), ..Label::blank(label.situation.clone()) };
        let (batch, mut totals) =
            (Batch::new(&*model, vec![label], 1, smoothing, None), Totals::default());
        batch.measure(&*model, &backend.evaluate(&batch.graphs).unwrap(), &mut totals);
        totals.means()[Loss::POLICY]
    };
    let moves = label.situation.position.legal_moves();
    let uniform = moves.iter().map(|&legal| loss(legal, 0.0)).sum::<f64>() / moves.len() as f64;
    assert!((loss(moves[0], 0.25) - (0.75 * loss(moves[0], 0.0) + 0.25 * uniform)).abs() < 1e-5);
}

/// Cross-entropy is linear in its target, so a policy's loss is the mean of its moves' losses.
#[test]
fn every_architecture_learns_a_whole_policy() {
    let position = parse_fen("3r3k/4P3/8/8/8/8/8/K5N1 w - - 0 1").unwrap().position;
    let shares = [("e7d8q", 0.5), ("e7d8r", 0.2), ("g1f3", 0.3)];
    let policy =
        shares.map(|(text, share)| (crate::chess::parse_uci(&position, text).unwrap(), share));
    for config in ModelConfig::small_examples() {
        let (model, backend) = loaded(serde_json::to_value(&config).unwrap());
        let loss = |policy: &[_]| {
            let label = Label::of_policy(position.clone().into(), policy.to_vec());
            let (batch, mut totals) =
                (Batch::new(&*model, vec![label], 1, 0.0, None), Totals::default());
            batch.measure(&*model, &backend.evaluate(&batch.graphs).unwrap(), &mut totals);
            totals.means()["loss"]
        };
        let mean: f64 = policy.iter().map(|&each| f64::from(each.1) * loss(&[each])).sum();
        assert!((loss(&policy) - mean).abs() < 1e-5, "{}", config.architecture());
        assert!((loss(&policy[..1]) - mean).abs() > 1e-4, "{}", config.architecture());
    }
}

#[test]
fn concatenated_embeddings_use_every_row_for_one_thing() {
    use crate::encode::fen_tokens::{rows_to_add, rows_to_join};

    let keys =
        json!({"num_blocks": 1, "hidden_size": 16, "num_heads": 2, "embeddings": "concatenated"});
    let table = loaded(keys).0.layout().parameters()[0].node;
    let mut meanings = std::collections::HashMap::new();
    for label in random_labels(3000, 2) {
        let situation = [&label.situation];
        for (added, joined) in
            rows_to_add(&situation).chunks(2).zip(rows_to_join(&situation).chunks(2))
        {
            for (half, &row) in
                joined.iter().enumerate().filter(|(_, row)| **row != crate::ops::NO_ROW)
            {
                let id = if added[half] == crate::ops::NO_ROW { added[0] } else { added[half] };
                assert_eq!(*meanings.entry(row).or_insert((id, half)), (id, half));
            }
        }
    }
    assert_eq!((table.cols, meanings.keys().max()), (8, Some(&(table.rows as u32 - 1))));
}

#[test]
fn a_checkpoint_comes_back_whole_and_damage_is_named() {
    for config in ModelConfig::small_examples() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Checkpoint::open(folder.path().to_str().unwrap());
        let error = || format!("{:#}", open().err().unwrap());
        let weights = config.build().unwrap().layout().initial_weights(3);
        let saved = Checkpoint { config, weights, has_untrained_value: true, imitates: true };
        saved.save(&folder.path().join(LATEST)).unwrap();
        let opened = open().unwrap();
        assert!(
            opened.config == saved.config
                && opened.weights == saved.weights
                && opened.has_untrained_value
                && opened.imitates
        );

        let config_path = folder.path().join("latest/config.json");
        let text = std::fs::read_to_string(&config_path).unwrap();
        for (old, new, complaint) in
            [("64", "32", "the model needs"), ("version\": 1", "version\": 2", "later version")]
        {
            std::fs::write(&config_path, text.replace(old, new)).unwrap();
            assert!(error().contains(complaint), "{}", error());
        }
        std::fs::write(&config_path, text).unwrap();
        std::fs::write(folder.path().join("latest/model.safetensors"), b"cut").unwrap();
        assert!(error().contains("damaged"));
    }
}
