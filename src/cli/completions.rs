use std::io::{Write, stdout};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print the script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(chessformer completions bash)
  chessformer completions fish > ~/.config/fish/completions/chessformer.fish")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<()> {
        // Written whole, since the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "chessformer", &mut script);
        Ok(stdout().write_all(&script)?)
    }
}
