use crate::sandbox::{MATE_IN_ONE, Sandbox};

const START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";

#[test]
fn a_game_with_mistakes_an_undo_and_a_resignation() {
    let sandbox = Sandbox::new();
    let typed = "undo\ne5\nwhat\nhint\nd2d4\nundo\nfen\nnf3\nresign\ne4\nquit\n";
    let (screen, _) = sandbox.succeed("play --pgn games.pgn --seed 1", typed);
    let mut rest = &screen[..];
    for expected in [
        " 1  R  N  B  Q  K  B  N  R    You",
        "There is nothing to take back.",
        "e5 is not legal here. That piece can play e3, e4.",
        "Type help for the commands.",
        "Try ",
        "1. d4 ",
        "Taken back.",
        START,
        "1. Nf3 ",
        "Black wins by resignation. 0-1",
        "The game is over.",
    ] {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("{expected} is missing from {screen}"))
            .1;
    }
    let pgn = sandbox.text("games.pgn");
    assert!(
        pgn.contains("[White \"You\"]")
            && pgn.contains("\n1. Nf3 ")
            && pgn.ends_with("resignation} 0-1\n"),
        "{pgn}"
    );
}

#[test]
fn the_network_mates_and_each_game_is_saved_once() {
    let sandbox = Sandbox::new();
    let arguments =
        format!("play --color black --fen '{MATE_IN_ONE}' --pgn games.pgn --temperature 0");
    let (screen, _) = sandbox.succeed(&arguments, "save\nnew\nsave other.pgn\n");
    assert!(
        screen.contains("played Ra8#.") && screen.contains("White wins by checkmate. 1-0"),
        "{screen}"
    );
    assert!(screen.contains("    h  g  f  e  d  c  b  a"));
    let games =
        |name: &str| sandbox.text(name).matches(&format!("[FEN \"{MATE_IN_ONE}\"]")).count();
    assert_eq!([games("games.pgn"), games("other.pgn")], [2, 1]);
}

#[test]
fn a_game_left_at_the_end_of_input_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.succeed("play --opponent stockfish:depth=1 --pgn games.pgn", "e4\n");
    let pgn = sandbox.text("games.pgn");
    assert!(pgn.contains("[Black \"Stockfish") && pgn.ends_with(" *\n"), "{pgn}");
}
