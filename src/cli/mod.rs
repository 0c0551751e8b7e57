//! The command line: a file for each subcommand, with its options and one call into the library.

mod analyse;
mod annotate;
mod average;
mod check_device;
mod completions;
mod encode;
mod eval;
mod hub;
mod inspect;
mod learn;
mod options;
mod output;
mod play;
mod serve;
mod tokenize;
mod train_rl;
mod train_sl;
mod training;
mod uci;

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::support::interrupt;
use crate::support::progress::note;
use crate::support::text::printable;

/// From chess games to a trained neural player and an honest rating.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  chessformer play
  chessformer serve
  chessformer annotate games.pgn -o labels.jsonl.zst --limit 100000
  chessformer tokenize labels.jsonl.zst -o shards
  chessformer train-sl --config quickstart --data shards -o runs/first
  chessformer eval --model runs/first"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: options::Global,
}

#[derive(Subcommand)]
enum Command {
    Annotate(annotate::Args),
    Tokenize(tokenize::Args),
    Inspect(inspect::Args),
    TrainSl(train_sl::Args),
    TrainRl(train_rl::Args),
    Average(average::Args),
    Play(play::Args),
    Serve(serve::Args),
    Learn(learn::Args),
    Eval(eval::Args),
    #[command(alias = "analyze")]
    Analyse(analyse::Args),
    Uci(uci::Args),
    Hub(hub::Args),
    Encode(encode::Args),
    CheckDevice(check_device::Args),
    Completions(completions::Args),
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let mut arguments = Vec::from_iter(std::env::args_os());
    // A GUI starts an engine without arguments, and speaks to it through a pipe.
    if arguments.len() == 1 && !std::io::stdin().is_terminal() {
        arguments.push("uci".into());
    }
    let matches =
        Cli::command().mut_subcommand("eval", eval::hide_refused).get_matches_from(arguments);
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(()) if interrupt::requested() => ExitCode::from(interrupt::EXIT_CODE),
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let label = console::style("error:").for_stderr().red().bold();
            note(format_args!("{label} {}", printable(&format!("{error:#}")).trim_end()));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    // With this thread in the pool, a small job such as one move never changes threads.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(global.threads()).use_current_thread();
    pool.build_global()?;
    match command {
        Command::Annotate(args) => args.run(&global),
        Command::Tokenize(args) => args.run(&global),
        Command::Inspect(args) => args.run(&global),
        Command::TrainSl(args) => args.run(&global),
        Command::TrainRl(args) => args.run(&global),
        Command::Average(args) => args.run(&global),
        Command::Play(args) => args.run(&global),
        Command::Eval(args) => args.run(&global),
        Command::Analyse(args) => args.run(&global),
        Command::Learn(args) => args.run(&global),
        Command::Uci(args) => args.run(&global),
        Command::Serve(args) => args.run(&global),
        Command::Completions(args) => global.refuse_json("completions").and_then(|()| args.run()),
        Command::Hub(args) => args.run(&global),
        Command::Encode(args) => args.run(),
        Command::CheckDevice(args) => args.run(&global),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_command_in_the_manual_is_accepted() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut commands = 0;
        for page in pages.filter(|path| path.is_file()).chain([root.join("README.md")]) {
            let text = std::fs::read_to_string(&page).unwrap().replace("\\\n", " ");
            // A shell would expand braces.
            for line in
                text.lines().filter(|line| line.starts_with("chessformer ") && !line.contains('{'))
            {
                let words = shlex::split(line).unwrap().into_iter();
                let parsed = Cli::try_parse_from(
                    words.take_while(|word| !["<", ">", "|"].contains(&&word[..])),
                );
                assert!(parsed.is_ok(), "{}: {line}", page.display());
                commands += 1;
            }
        }
        assert!(commands > 50);
    }
}
