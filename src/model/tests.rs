use shakmaty::{CastlingMode, EnPassantMode, Position};

use super::*;
use crate::chess::{random_positions, uci};
use crate::ops::{Compute, relative_difference};

#[test]
fn the_full_chessformer_has_the_originals_size() {
    let full = ModelConfig::Chessformer(Default::default()).build().unwrap();
    assert_eq!(full.layout().size(), 100_728_370);
}

#[test]
fn moveformer_sees_no_difference_between_the_colours() {
    let model = ModelConfig::default().build().unwrap();
    let backend = Compute::CPU.load(model.layout(), with_random_biases(model.layout())).unwrap();
    for position in random_positions(300, 7) {
        let swapped = position.to_setup(EnPassantMode::Legal).into_mirrored();
        let swapped: shakmaty::Chess = swapped.position(CastlingMode::Standard).unwrap();
        let mut graph = Graph::new(model.layout(), None);
        let heads = model.forward(&mut graph, &[&position.into(), &swapped.into()]);
        graph.output(heads.logits);
        graph.output(heads.value);
        let outputs = backend.evaluate(&[graph]).unwrap().remove(0);
        let [own, other] = [0, 1].map(|side| {
            let mut moves: Vec<_> = heads.legal.with_logits(side, &outputs[0]).collect();
            moves.sort_by_key(|&(m, _)| {
                if side == 0 { uci(m) } else { uci(m).to_mirrored() }.to_string()
            });
            moves.into_iter().map(|(_, logit)| logit).chain([outputs[1][side]]).collect::<Vec<_>>()
        });
        assert!(relative_difference(&own, &other) < 1e-4);
    }
}

/// A new model's attention bias is zero, which would hide a mistake in the geometry.
fn with_random_biases(layout: &Layout) -> crate::ops::Weights {
    let mut weights = layout.initial_weights(1);
    for (at, weight) in
        weights.iter_mut().flatten().enumerate().filter(|(_, weight)| **weight == 0.0)
    {
        *weight = crate::support::random::fraction([at as u64]) as f32;
    }
    weights
}

#[test]
fn a_checkpoint_comes_back_whole_and_damage_is_named() {
    for config in ModelConfig::small_examples() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Checkpoint::open(folder.path().to_str().unwrap());
        let error = || format!("{:#}", open().err().unwrap());
        let weights = config.build().unwrap().layout().initial_weights(3);
        let saved = Checkpoint { config, weights };
        saved.save(&folder.path().join(LATEST)).unwrap();
        let opened = open().unwrap();
        assert!(opened.config == saved.config && opened.weights == saved.weights);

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
