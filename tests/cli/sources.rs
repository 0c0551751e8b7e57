//! The Lichess evaluation database, and choosing among labels and players.

use chessformer::chess::{Label, Score, fen, random_positions, uci};
use serde_json::json;
use shakmaty::Position;

use crate::sandbox::Sandbox;

const CASTLES: &str = "r3k2r/8/8/8/8/8/8/R3K2R b KQkq -";
const ROOK: &str = "4k3/8/8/8/8/8/6K1/4R2r b - -";

fn lines(label: &Label) -> Vec<(String, Score)> {
    label.ranked.iter().map(|&(legal, score)| (uci(legal).to_string(), score)).collect()
}

fn labels(sandbox: &Sandbox, arguments: &str) -> Vec<Label> {
    sandbox.json(&format!("tokenize {arguments} -o shards --overwrite --validation 0"));
    sandbox.shards("shards")[0].clone()
}

#[test]
fn the_evaluation_database_gives_the_deepest_search_from_the_movers_side() {
    let sandbox = Sandbox::new();
    let rows = [
        json!({"fen": CASTLES, "evals": [
            {"depth": 20, "pvs": [{"cp": -5, "line": "a8a1"}, {"cp": 7, "line": "h8h1"}, {"cp": 9, "line": "e8e7"}]},
            {"depth": 31, "pvs": [{"mate": -9, "line": "h8h1 e1e2"}, {"cp": 40, "line": "e8h8 a1a8"}]},
            {"depth": 25, "pvs": [{"cp": 0, "line": "e8d8"}]},
        ]}),
        json!({"fen": ROOK, "evals": [{"depth": 12, "pvs": [{"cp": -700, "line": "h1e1"}]}]}),
    ];
    sandbox.write("db.jsonl", rows.map(|row| row.to_string()).join("\n"));
    let table = format!(
        "fen,line,depth,knodes,cp,mate\n{CASTLES},a8a1,20,1,-5.0,\n{CASTLES},e8h8 a1a8,31,1,40.0,\n\
         {CASTLES},h8h1 e1e2,31,1,,-9.0\n{CASTLES},e8d8,25,1,0.0,\n{ROOK},h1e1,12,1,-700.0,"
    );
    sandbox.write("db.csv", &table);
    let saved = table
        .replace(',', ";")
        .replace(".0", ",0")
        .replace("fen;line", "FEN;Line")
        .replace('\n', "\r\n;;;;;\r\n");
    sandbox.write("saved.csv", format!("\u{feff}Evaluations\r\n{saved}"));
    for file in ["db.jsonl", "db.csv", "saved.csv"] {
        let found = labels(&sandbox, file);
        let expected = [
            vec![("h8h1".into(), Score::Mate(9)), ("e8g8".into(), Score::Cp(-40))],
            vec![("h1e1".into(), Score::Cp(700))],
        ];
        assert_eq!(found.iter().map(lines).collect::<Vec<_>>(), expected, "{file}");
        assert_eq!(labels(&sandbox, &format!("{file} --min-depth 24")), found[..1]);
    }
}

#[test]
fn balance_keeps_every_level_position_and_as_many_decisive_ones_from_all_over() {
    let sandbox = Sandbox::new();
    let positions = random_positions(3000, 5);
    let row = |(at, position): (usize, &shakmaty::Chess)| {
        // The level positions all come last, when the decisive ones have gone by.
        let cp = if at < 2700 {
            [151, -151][at % 2] * (1 + at as i32 / 1350)
        } else {
            [150, -150][at % 2]
        };
        let best = uci(position.legal_moves()[0]).to_string();
        json!({"fen": fen(position), "uci": best, "moves": [{"uci": best, "cp": cp}]}).to_string()
            + "\n"
    };
    sandbox.write("labels.jsonl", positions.iter().enumerate().map(row).collect::<String>());
    let count = |labels: &[Label], cp| {
        labels.iter().filter(|label| label.score.unwrap().centipawns().abs() == cp).count()
    };
    let (all, kept) =
        (labels(&sandbox, "labels.jsonl"), labels(&sandbox, "labels.jsonl --balance"));
    let level = count(&all, 150);
    assert_eq!((count(&kept, 150), kept.len()), (level, 2 * level));
    assert!((level * 2 / 5..level * 3 / 5).contains(&count(&kept, 151)));
}

#[test]
fn one_players_moves_are_taken_from_either_side_of_the_board() {
    let sandbox = Sandbox::new();
    let game =
        |white, black, moves| format!("[White \"{white}\"]\n[Black \"{black}\"]\n\n{moves} *\n\n");
    let games = [
        game("Émile", "b", "1. e4 e5 2. Nf3"),
        game("a", "ÉMILE", "1. d4 d5"),
        game("Émile2", "c", "1. c4"),
    ];
    sandbox.write("games.pgn", games.concat());
    let played: Vec<_> = labels(&sandbox, "games.pgn --player émile")
        .iter()
        .map(|label| uci(label.best.unwrap()).to_string())
        .collect();
    assert_eq!(played, ["e2e4", "g1f3", "d7d5"]);
    sandbox.fail("tokenize games.pgn -o none --player nobody", "3: game without the player");
}
