//! The learning rate, as a pure function of how far the run has come.

use serde::{Deserialize, Serialize};

use super::config::TrainConfig;

/// What the rate does after its warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    Constant,
    /// Holds, then falls to zero over the last `train.decay` of the run.
    Linear,
    Cosine,
}

/// The rate at `share` of the run, from 0 to 1.
pub fn rate(config: &TrainConfig, share: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    // `min` ignores the NaN of 0 / 0, which a warm-up or decay of zero gives.
    let rising = (share / config.warmup).min(1.0);
    let falling = match config.schedule {
        Schedule::Constant => 1.0,
        Schedule::Linear => ((1.0 - share) / config.decay).min(1.0),
        Schedule::Cosine => {
            let after_warmup = ((share - config.warmup) / (1.0 - config.warmup)).max(0.0);
            0.5 + 0.5 * (std::f64::consts::PI * after_warmup).cos()
        }
    };
    config.learning_rate * rising.min(falling)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedule_has_its_shape() {
        for (schedule, warmup, expected) in [
            (Schedule::Constant, 0.0, [2.0, 2.0, 2.0, 2.0, 2.0]),
            (Schedule::Linear, 0.2, [0.0, 1.0, 2.0, 1.6, 0.0]),
            (Schedule::Cosine, 0.2, [0.0, 1.0, 2.0, 1.0, 0.0]),
        ] {
            let config = TrainConfig {
                schedule,
                warmup,
                decay: 0.5,
                learning_rate: 2.0,
                ..Default::default()
            };
            for (share, expected) in [0.0, 0.1, 0.2, 0.6, 1.0].into_iter().zip(expected) {
                assert!((rate(&config, share) - expected).abs() < 1e-12, "{schedule:?} at {share}");
            }
        }
    }
}
