//! The learning rate, as a pure function of how far the run has come and how it has validated.

use serde::{Deserialize, Serialize};

use super::config::TrainConfig;

/// What the rate does after its warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    Constant,
    /// Holds, then falls over the last `train.decay` of the run.
    Linear,
    Cosine,
    /// Falls as one over the root of the step.
    InverseSqrt,
    /// Is cut whenever the validation loss stops falling.
    Plateau,
}

#[derive(Clone, Copy)]
pub struct Stage {
    /// Counted from 1.
    pub step: u64,
    /// Of the run, from 0 to 1.
    pub share: f64,
}

/// After each of the validation `losses`, how many have come since the best so far.
pub fn waits(losses: impl Iterator<Item = f64>) -> impl Iterator<Item = usize> {
    losses.scan((f64::INFINITY, 0), |(best, waited), loss| {
        (*best, *waited) = if loss < *best { (loss, 0) } else { (*best, *waited + 1) };
        Some(*waited)
    })
}

pub fn rate(
    config: &TrainConfig,
    Stage { step, share }: Stage,
    losses: impl Iterator<Item = f64>,
) -> f64 {
    let share = share.clamp(0.0, 1.0);
    // 1 at the end of the warm-up. `min` and `max` ignore the NaN of 0 / 0, which one of zero gives.
    let warmed =
        config.warmup_steps.map_or(share / config.warmup, |steps| step as f64 / steps as f64);
    let left = match config.schedule {
        Schedule::Constant => 1.0,
        Schedule::Linear => ((1.0 - share) / config.decay).min(1.0),
        Schedule::Cosine => {
            let warmup = (share / warmed).min(share);
            0.5 + 0.5 * (std::f64::consts::PI * ((share - warmup) / (1.0 - warmup)).max(0.0)).cos()
        }
        Schedule::InverseSqrt => warmed.sqrt().recip().min(1.0),
        Schedule::Plateau => {
            let is_cut = |&waited: &usize| waited > 0 && waited % config.plateau_patience == 0;
            config.plateau_factor.powi(waits(losses).filter(is_cut).count() as i32)
        }
    };
    let (peak, floor) = (config.learning_rate, config.min_learning_rate.min(config.learning_rate));
    let falling = match config.schedule {
        Schedule::Linear | Schedule::Cosine => floor + (peak - floor) * left,
        _ => floor.max(peak * left),
    };
    falling.min(peak * warmed.min(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(schedule: Schedule, warmup: f64) -> TrainConfig {
        TrainConfig { schedule, warmup, decay: 0.5, learning_rate: 2.0, ..Default::default() }
    }

    #[test]
    fn each_schedule_has_its_shape() {
        let floored = TrainConfig { min_learning_rate: 1.0, ..config(Schedule::Cosine, 0.2) };
        let in_steps = TrainConfig { warmup_steps: Some(20), ..config(Schedule::Cosine, 0.9) };
        for (config, expected) in [
            (config(Schedule::Constant, 0.0), [2.0, 2.0, 2.0, 2.0, 2.0]),
            (config(Schedule::Linear, 0.2), [0.0, 1.0, 2.0, 1.6, 0.0]),
            (config(Schedule::Cosine, 0.2), [0.0, 1.0, 2.0, 1.0, 0.0]),
            (floored, [0.0, 1.0, 2.0, 1.5, 1.0]),
            (in_steps, [0.0, 1.0, 2.0, 1.0, 0.0]),
        ] {
            for (step, expected) in [0, 10, 20, 60, 100].into_iter().zip(expected) {
                let found =
                    rate(&config, Stage { step, share: step as f64 / 100.0 }, [].into_iter());
                assert!((found - expected).abs() < 1e-12, "{:?} at {step}", config.schedule);
            }
        }
    }

    #[test]
    fn inverse_sqrt_is_the_schedule_of_attention_is_all_you_need() {
        let learning_rate = (512.0f64 * 4000.0).powf(-0.5);
        let config = TrainConfig {
            learning_rate,
            warmup_steps: Some(4000),
            ..config(Schedule::InverseSqrt, 0.0)
        };
        for step in [1.0f64, 999.0, 4000.0, 62_176.0] {
            let expected = 512f64.powf(-0.5) * step.powf(-0.5).min(step * 4000f64.powf(-1.5));
            let found = rate(&config, Stage { step: step as u64, share: 0.5 }, [].into_iter());
            assert!((found / expected - 1.0).abs() < 1e-12, "step {step}");
        }
    }

    #[test]
    fn plateau_cuts_after_each_wait_and_stops_at_the_floor() {
        let config = TrainConfig {
            plateau_patience: 2,
            min_learning_rate: 0.4,
            ..config(Schedule::Plateau, 0.0)
        };
        let losses = [5.0, 6.0, 4.0, 4.0, 4.5, 4.1, 4.2, 3.0, 3.1, 3.2];
        let stage = Stage { step: 1, share: 0.5 };
        let rates = (1..=10).map(|seen| rate(&config, stage, losses.into_iter().take(seen)));
        assert_eq!(rates.collect::<Vec<_>>(), [2.0, 2.0, 2.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.4]);
    }
}
