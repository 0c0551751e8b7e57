//! Help, completions, colours and what is suggested next.

use crate::sandbox::{MATE_IN_ONE, Sandbox};

#[test]
fn every_command_has_examples_in_its_help_and_a_completion() {
    let sandbox = Sandbox::new();
    let (help, completions) =
        (sandbox.succeed("--help", "").0, sandbox.succeed("completions bash", "").0);
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.len() > 10);
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = sandbox.succeed(&format!("{command} --help"), "").0;
        assert!(
            help.split_once("Examples:").unwrap().1.contains(&format!("chessformer {command}"))
        );
        assert!(completions.contains(&format!("chessformer,{command})")), "{command}");
    }
}

#[test]
fn the_board_has_figures_only_in_colour_and_unless_letters_are_asked_for() {
    let sandbox = Sandbox::new();
    let board = |option: &str, variable: &str| {
        let mut command = sandbox.command(&format!("analyse {option} {MATE_IN_ONE}"));
        let text = String::from_utf8(
            command.env_remove("NO_COLOR").env(variable, "1").output().unwrap().stdout,
        )
        .unwrap();
        (text.contains('\u{1b}'), text.is_ascii())
    };
    assert_eq!(board("", "CLICOLOR_FORCE"), (true, false));
    assert_eq!(board("--ascii", "CLICOLOR_FORCE"), (true, true));
    assert_eq!(board("", "NO_COLOR"), (false, true));
}

#[test]
fn a_command_names_the_one_that_comes_next() {
    let sandbox = Sandbox::new();
    for (command, next) in [
        ("play --level easy --pgn 'my games.pgn'", "analyse 'my games.pgn'"),
        ("eval --opponent random --games 2", "play"),
        ("learn 1 --level easy", "play --opponent classic"),
    ] {
        assert!(
            sandbox.succeed(command, "").1.ends_with(&format!("Next: chessformer {next}\n")),
            "{command}"
        );
    }
}
