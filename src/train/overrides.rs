//! `--set TABLE.KEY=VALUE`.

use anyhow::{Context, Result};
use toml::{Table, Value};

const LENGTH_KEYS: [&str; 3] = ["steps", "epochs", "minutes"];
/// Keys on which others depend, and those others, which a change clears. `None` is the whole table.
const CHOICES: [(&str, Option<&str>); 2] = [
    ("model.architecture", None),
    ("train.schedule", Some("decay plateau_factor plateau_patience")),
];

pub fn apply(table: &mut Table, settings: &[String]) -> Result<()> {
    // A choice clears the keys that depend on it, so it must not come after those.
    let mut settings = Vec::from_iter(settings);
    settings.sort_by_key(|setting| !CHOICES.iter().any(|(name, _)| setting.starts_with(name)));
    settings
        .into_iter()
        .try_for_each(|each| set(table, each).with_context(|| format!("--set {each}")))
}

fn set(config: &mut Table, setting: &str) -> Result<()> {
    let parts = setting
        .split_once('=')
        .and_then(|(name, text)| Some((name.trim().split_once('.')?, text.trim())));
    let ((table_name, key), text) =
        parts.context("expected TABLE.KEY=VALUE, as in train.steps=1000")?;
    // A word or a path needs no quotes.
    let value = text.parse::<Value>().unwrap_or_else(|_| text.into());
    let table = config.entry(table_name).or_insert(Table::new().into());
    let table = table.as_table_mut().with_context(|| format!("{table_name} is not a table"))?;
    if table_name == "train" && LENGTH_KEYS.contains(&key) {
        table.retain(|key, _| !LENGTH_KEYS.contains(&key));
    }
    if table_name == "train" && key == "warmup" {
        table.remove("warmup_steps");
    }
    if table_name == "train" && key == "warmup_steps" {
        table.remove("warmup");
    }
    let choice = CHOICES.iter().find(|(name, _)| *name == format!("{table_name}.{key}"));
    if let Some((_, cleared)) = choice.filter(|_| table.get(key) != Some(&value)) {
        table.retain(|key, _| cleared.is_some_and(|keys| keys.split(' ').all(|each| each != key)));
    }
    table.insert(key.to_owned(), value);
    Ok(())
}
