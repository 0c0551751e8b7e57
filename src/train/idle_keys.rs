//! Which keys of a config each kind of run reads.

use anyhow::{Result, ensure};
use toml::Value;

use super::Config;
use super::rl::{Mode, RlConfig};
use super::schedule::Schedule;

/// A key that the run would not read must have its default, or its value in `recorded`.
pub fn refuse_idle_keys(config: &Config, recorded: Option<&Config>) -> Result<()> {
    let (schedule, mode) = (config.train.schedule, config.rl.as_ref().map(|rl| rl.mode));
    let is_other_than = |wanted: &[Mode]| mode.is_some_and(|mode| !wanted.contains(&mode));
    let idle = [
        (
            "train.schedule",
            mode.is_some() && schedule == Schedule::Plateau,
            "train-sl, if it is plateau",
        ),
        ("train.decay", schedule != Schedule::Linear, "the linear schedule"),
        (
            "train.plateau_factor train.plateau_patience",
            schedule != Schedule::Plateau,
            "the plateau schedule",
        ),
        ("train.warmup", config.train.warmup_steps.is_some(), "a run without train.warmup_steps"),
        (
            "train.patience train.keep train.imitates data.validation data.validation_positions data.children",
            mode.is_some(),
            "train-sl",
        ),
        ("rl.nodes", is_other_than(&[Mode::Search]), "the search mode"),
        ("rl.depth rl.sample", is_other_than(&[Mode::Stockfish]), "the stockfish mode"),
        ("rl.clip", is_other_than(&[Mode::Ppo]), "the ppo mode"),
        (
            "rl.gamma rl.lambda rl.target_kl rl.value_weight rl.entropy_weight rl.anchor_weight rl.value_warmup",
            is_other_than(&[Mode::Ppo, Mode::Search]),
            "the ppo and search modes",
        ),
    ];
    let default = Config { rl: Some(RlConfig::default()), ..Config::default() };
    let [own, default, recorded] =
        [config, &default, recorded.unwrap_or(&default)].map(Value::try_from);
    let tables = [own?, default?, recorded?];
    for (names, _, reader) in idle.into_iter().filter(|(_, is_idle, _)| *is_idle) {
        for name in names.split(' ') {
            let [own, default, recorded] =
                tables.each_ref().map(|all| name.split('.').try_fold(all, Value::get));
            ensure!(own == default || own == recorded, "{name} is only for {reader}; remove it");
        }
    }
    Ok(())
}
