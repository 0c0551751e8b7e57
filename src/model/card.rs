//! The model card that goes to the Hub with a checkpoint.

use anyhow::Result;

use super::{Checkpoint, Figures};
use crate::support::progress::count;

impl Checkpoint {
    /// A `README.md` for the repository `name`. `training` is the positions seen and the validation
    /// figures, where they are known. It names no path of this machine.
    pub fn card(&self, name: &str, training: Option<(u64, &Figures)>) -> Result<String> {
        let (model, architecture) = (self.config.build()?, self.config.architecture());
        let heads = match model.heads() {
            (true, true) if self.has_untrained_value => "a policy head and an untrained value head",
            (true, true) => "policy and value heads",
            (true, false) => "a policy head",
            (false, _) => "a value head",
        };
        let parameters = count(model.layout().size() as u64);
        let mut card = format!(
            "---\nlibrary_name: chessformer\ntags:\n- chess\n- {architecture}\n---\n\n# {name}\n\n\
             A chess network for chessformer: a `{architecture}` of {parameters} parameters, with {heads}.\n\n\
             ```sh\nchessformer play --model hf:{name}\nchessformer eval --model hf:{name}\n```\n\n\
             ## Settings\n\n```toml\n{}```\n",
            toml::to_string(&self.config)?
        );
        if let Some((positions, validation)) = training {
            card += &format!("\n## Training\n\nIts run had seen {} positions.\n", count(positions));
            card += if validation.is_empty() { "" } else { "\n| validation | |\n| --- | ---: |\n" };
            card.extend(
                validation.iter().map(|(name, figure)| format!("| `{name}` | {figure:.4} |\n")),
            );
        }
        Ok(card)
    }
}
