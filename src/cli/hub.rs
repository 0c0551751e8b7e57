use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::options::Global;
use super::output::{print, quoted, suggest};
use crate::fetch::Hub;
use crate::model::Checkpoint;
use crate::support::files;
use crate::train::History;

/// Upload a model to the Hugging Face Hub, or download one
///
/// The token is HF_TOKEN, or else the one that `hf auth login` saved.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  chessformer hub push runs/first OWNER/NAME --public
  chessformer hub pull OWNER/NAME -o model")]
pub struct Args {
    #[command(subcommand)]
    direction: Direction,
}

#[derive(clap::Subcommand)]
enum Direction {
    /// Upload a checkpoint with a model card
    Push {
        /// A checkpoint folder, or a run folder for its best checkpoint
        #[arg(value_name = "M")]
        model: String,
        #[arg(value_name = "OWNER/NAME")]
        name: String,
        /// Let everyone see a new model [default: private]
        #[arg(long)]
        public: bool,
        /// Add a commit to a model that exists
        #[arg(long)]
        update: bool,
        /// Upload this as README.md, instead of a generated card
        #[arg(long, value_name = "FILE")]
        card: Option<PathBuf>,
    },
    /// Download a model's newest version into the cache
    Pull {
        #[arg(value_name = "OWNER/NAME[@REVISION]")]
        name: String,
        /// Also write it to this folder, as a checkpoint
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

impl Args {
    pub fn run(self, global: &Global) -> Result<()> {
        let hub = Hub::from_environment()?;
        match self.direction {
            Direction::Push { model, name, public, update, card } => {
                let name = name.trim_start_matches("hf:");
                // Written afresh, so that nothing else in its folder leaves this machine.
                let (checkpoint, staged) = (Checkpoint::open(&model)?, tempfile::tempdir()?);
                let card = match card {
                    Some(path) => files::read(&path)?,
                    None => {
                        let run = History::read(Path::new(&model));
                        let best = run.as_ref().and_then(History::best);
                        checkpoint
                            .card(name, best.map(|best| (best.positions, &best.validation)))?
                            .into()
                    }
                };
                checkpoint.save(staged.path())?;
                files::write_atomically(&staged.path().join("README.md"), &card)?;
                // A token for this one model may not ask to create it.
                let is_new = !hub.has_model(name)?;
                ensure!(
                    is_new || update,
                    "{name} exists; add --update to replace its weights and card"
                );
                ensure!(
                    is_new || !public,
                    "{name} exists, and --public is for a new model; change who sees it on its page"
                );
                if is_new {
                    hub.create_model(name, public)?;
                }
                let url = hub
                    .upload(name, staged.path())
                    .context("the upload failed; add --update to try again")?;
                let privacy = if is_new && !public { " It is private." } else { "" };
                print(global, &json!({"url": url}), vec![format!("Uploaded to {url}.{privacy}")])?;
                suggest(global, &format!("hub pull {name}"));
            }
            Direction::Pull { name, output } => {
                let name = name.trim_start_matches("hf:");
                if let Some(folder) = output.as_deref().filter(|folder| Checkpoint::is_in(folder)) {
                    anyhow::bail!(
                        "{} already holds a model; choose another folder",
                        folder.display()
                    );
                }
                let checkpoint = Checkpoint::from_hub(&hub.refreshing(), name)?;
                output.iter().try_for_each(|folder| checkpoint.save(folder))?;
                let model = output.as_deref().map_or(format!("hf:{name}"), quoted);
                let architecture = checkpoint.config.architecture();
                let result = json!({"model": output.unwrap_or(format!("hf:{name}").into()), "architecture": architecture});
                print(global, &result, vec![format!("{name}, a {architecture}, is ready.")])?;
                suggest(global, &format!("play --model {model}"));
            }
        }
        Ok(())
    }
}
