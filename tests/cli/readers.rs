//! Files as people and programs really write them.

use std::io::Write;

use chessformer::chess::{Label, Score, uci};
use serde_json::json;

use crate::sandbox::Sandbox;

const GAMES: &str = "[Event \"one\"]\n[Result \"1-0\"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. O-O 1-0\n\n\
                     [Event \"two\"]\n[Result \"*\"]\n\n1. d4 d5 *\n";
const MOVES: &str = "e2e4 e7e5 g1f3 b8c6 f1c4 f8c5 e1g1 d2d4 d7d5";

/// The labels, the report and the warnings that `tokenize` gives for a file.
pub fn read(bytes: impl AsRef<[u8]>) -> (Vec<Label>, serde_json::Value, String) {
    let sandbox = Sandbox::new();
    sandbox.write("input", bytes);
    let (report, warnings) = sandbox.succeed("--json tokenize input -o shards --validation 0", "");
    let [labels, _] = sandbox.shards("shards");
    (labels, serde_json::from_str(&report).unwrap(), warnings)
}

pub fn moves(labels: &[Label]) -> String {
    labels
        .iter()
        .filter_map(|label| Some(uci(label.best?).to_string()))
        .collect::<Vec<_>>()
        .join(" ")
}

fn zipped(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn compressed(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 3).unwrap()
}

fn all_of(mut encoder: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    all_of(flate2::read::GzEncoder::new(bytes.as_ref(), Default::default()))
}

fn bzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    all_of(bzip2::read::BzEncoder::new(bytes.as_ref(), Default::default()))
}

fn xzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    all_of(liblzma::read::XzEncoder::new(bytes.as_ref(), 1))
}

fn tarred(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, *bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

#[test]
fn every_way_of_saving_games_gives_the_same_moves() {
    let (first, second) = GAMES.split_at(GAMES.rfind("[Event").unwrap());
    let texts = [
        GAMES.to_owned(),
        GAMES.replace('\n', "\r\n"),
        GAMES.replace('\n', "\r"),
        GAMES.replace("\n\n", "\n"),
        GAMES.replace('\n', "\n\n").replace(" 3.", "\n \n\n3."),
        format!("\u{feff}My games, 2024\n\n{first}Round 2\n\n\u{feff}{second}"),
        GAMES.replace("O-O", "0-0").replace(". ", "."),
        GAMES.replace("Nf3", "g1f3").replace("O-O", "e1g1"),
        GAMES.replace("Nc6", "Nc6!? $5 {a ) and\n[%clk 0:01:00]\n\n1-0\n} (2... d6 (2... f6 {[%eval 1]}) 3. d4) ; (x\n"),
        GAMES.replace("O-O", "O-O -- 5. d3"),
        GAMES.to_lowercase(),
        GAMES.replace("O-O", "0\u{2013}0").replace("1-0", "1\u{2013}0").replace(". ", ".\u{a0}"),
        GAMES.replace("O-O", "O\u{2011}O\u{200b}").replace(" e5", " 1\u{2026} e5").replace('"', "”"),
        GAMES.replace("Nf3", "Nf3± [2. f4 exf4] N").replace("O-O 1-0", "O-O Black resigns 1:0"),
        GAMES.replace("1. d4 d5", "1. d4 2. d5").replace("1. e4 e5 2.", "1) e4 e5 2)"),
        GAMES.replace('N', "♘").replace("e4", "e2-e4 +=").replace("d5", "d5$1"),
        GAMES.replace("]\n[", "] [").replace("]\n\n", "] ").replace("one", "a \"b\" [c] d4"),
        GAMES.lines().filter(|line| !line.starts_with('[')).collect::<Vec<_>>().join("\n"),
    ];
    let latin_1 = GAMES
        .replace("one", "~")
        .bytes()
        .map(|byte| if byte == b'~' { 0xe9 } else { byte })
        .collect();
    let packed = [
        latin_1,
        format!("\u{feff}{GAMES}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [compressed(first), compressed(second)].concat(),
        zipped(&[("a.PGN", first), ("readme.txt", "Enjoy."), ("b.pgn", second)]),
        [gzipped(first), gzipped(second)].concat(),
        [bzipped(first), bzipped(second)].concat(),
        [xzipped(first), xzipped(second)].concat(),
        xzipped(tarred(&[("a.pgn.gz", &gzipped(first)), ("._b", b"\0"), ("b", second.as_bytes())])),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(packed) {
        let (labels, report, _) = read(&bytes);
        assert_eq!(
            (&*moves(&labels), &report["games"]),
            (MOVES, &json!(2)),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
        assert!(labels.iter().all(|label| label.score.is_none()));
    }
}

#[test]
fn a_long_file_is_read_in_order_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let broken = GAMES.replace("d5", "d4");
    let games = (0..4000).map(|at| if at % 1000 == 999 { &broken[..] } else { GAMES });
    sandbox.write("GAMES.PGN.ZST", compressed(&games.collect::<Vec<_>>().join("\n")));
    for threads in [1, 5] {
        let command = format!(
            "--threads {threads} tokenize GAMES.PGN.ZST -o shards --overwrite --validation 0"
        );
        let warnings = sandbox.succeed(&command, "").1;
        let named = warnings
            .lines()
            .filter_map(|line| line.split_once("skipped game ")?.1.split(',').next());
        assert_eq!(named.collect::<Vec<_>>(), ["2000", "4000", "6000", "8000"]);
        let kept = |at| if at % 1000 == 999 { MOVES.trim_end_matches(" d2d4 d7d5") } else { MOVES };
        assert!(
            moves(&sandbox.shards("shards")[0])
                == (0..4000).map(kept).collect::<Vec<_>>().join(" ")
        );
    }
}

#[test]
fn a_game_or_row_that_runs_on_is_named_and_costs_no_other() {
    let joined =
        "1. e4 e5 1-0 1. d4 d5 0-1\n\n[Site \"a\"]\n1. e4 {open\n\n[Site \"b\"]\n1. c4 c5 *";
    let rows = "white,moves,black\na,\"1. c4\n\nc5 {so, \"\"x\"\"}\n\",b\n\"c,1. e4,d\ne,1. d4,f\ng,\"1. e4";
    for (text, kept, complaints) in [
        (
            joined,
            "c2c4 c7c5",
            ["line 1: skipped game 1, it goes on after", "line 3: skipped game 2, a comment"],
        ),
        (rows, "c2c4 c7c5 d2d4", ["line 6: skipped, a quote", "line 8: skipped, a quote"]),
    ] {
        let (labels, _, warnings) = read(text);
        assert_eq!(moves(&labels), kept);
        assert!(
            warnings.lines().count() == 2 && complaints.iter().all(|each| warnings.contains(each)),
            "{warnings}"
        );
    }
}

#[test]
fn games_are_added_to_plain_pgn_alone() {
    let sandbox = Sandbox::new();
    for bytes in [compressed(GAMES), b"{\"fen\":\"\"}".to_vec()] {
        sandbox.write("earlier", &bytes);
        sandbox.fail("eval --opponent random --games 2 --pgn earlier", "is not plain PGN");
        assert_eq!(sandbox.read("earlier"), bytes);
    }
}

#[test]
fn standard_input_may_be_compressed_too() {
    for bytes in [GAMES.into(), compressed(GAMES), zipped(&[("games.pgn", GAMES)])] {
        let sandbox = Sandbox::new();
        sandbox.succeed("tokenize - -o shards --validation 0", bytes);
        assert_eq!(moves(&sandbox.shards("shards")[0]), MOVES);
    }
}

#[test]
fn an_eval_belongs_to_the_position_after_its_move_and_to_its_mover() {
    let (labels, ..) =
        read("1. e4 {[%eval 0.3]} f6 {[%clk 0:01:00] [%eval 1.15,20]} 2. d4 g5 {[%eval #1]} *");
    let scores: Vec<_> = labels.iter().map(|label| label.score).collect();
    assert_eq!(
        scores,
        [None, Some(Score::Cp(-30)), Some(Score::Cp(115)), None, Some(Score::Mate(1))]
    );
    assert_eq!(labels[4].best, None);
}

#[test]
fn a_bad_game_is_named_and_the_rest_are_kept() {
    let bad = "[Variant \"Crazyhouse\"]\n\n1. c4 *\n\n[Event \"?\"]\n\n1. c4 c5 2. Ke2 *\n\n\
               [Event \"?\"]\n\n1. c4 { never closed\n\n";
    let (labels, report, warnings) = read(format!("{bad}{GAMES}"));
    assert_eq!(moves(&labels), MOVES);
    assert_eq!(report["skipped"], json!({"variant": 1, "illegal move": 1, "unreadable game": 1}));
    assert!(warnings.contains("input, line 5: skipped game 2, 2. Ke2 is not legal"), "{warnings}");
}

#[test]
fn a_move_in_another_language_is_not_passed_over() {
    let (labels, _, warnings) = read(format!("1. e4 e5 2. Sf3 Sc6 3. d4 *\n\n{GAMES}"));
    assert_eq!(moves(&labels), MOVES);
    assert!(warnings.contains("2. Sf3 is not legal"), "{warnings}");
}

#[test]
fn a_download_that_was_stopped_keeps_its_whole_games() {
    let rest = compressed("c5 2. Nc3 *");
    let (labels, _, warnings) =
        read([&compressed(&format!("{GAMES}\n[Event \"cut\"]\n\n1. c4\n")), &rest[..9]].concat());
    assert_eq!(moves(&labels), MOVES);
    assert!(warnings.contains("cut short"));
}

#[test]
fn puzzles_from_any_spreadsheet_give_the_solvers_moves() {
    let (fen, line) = ("r2k4/8/8/3N4/8/8/7P/7K b - - 0 1", "d8e8 d5c7 e8d8 c7a8");
    for text in [
        format!("PuzzleId,FEN,Moves,Rating\nx,{fen},{line},900\n"),
        format!("x,{fen},{line},900"),
        format!(
            "My puzzles;;\r\n;;\r\n\"moves\";\"note\";\"fen\"\r\n\"{line}\";\"a;b\";\"{fen}\"\r\n;;\r\n"
        ),
        format!("\u{feff}FEN\tMOVES\n{fen}\t{}\n", line.to_uppercase()),
    ] {
        assert_eq!(moves(&read(&text).0), "d5c7 c7a8", "{text}");
    }
}

#[test]
fn input_that_yields_nothing_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "1. Buy milk\n");
    sandbox.fail("tokenize notes.txt -o shards", "notes.txt holds no PGN");
    sandbox.write("endless.txt", compressed(&"x".repeat(17 << 20)));
    sandbox.fail("tokenize endless.txt -o shards", "longer than 16 MB");
    sandbox.write("list.fen", crate::sandbox::MATE_IN_ONE);
    sandbox.fail("tokenize list.fen -o shards", "annotate it first");
    sandbox.write("games.pgn", GAMES);
    sandbox.fail(
        "tokenize games.pgn -o shards --min-elo 1000",
        "skipped 2: game that states no rating",
    );
    sandbox.fail("tokenize absent.pgn -o shards", "absent.pgn");
    assert!(!sandbox.path("shards").exists());
}

#[test]
fn no_word_of_the_moves_is_passed_over() {
    for (game, complaint) in [
        ("1. e4 e5 2. Nf Nc 3. d4 d6 *", "2. Nf is not a move"),
        ("1. e4 e5 2. N f3 d6 *", "2. N is not a move"),
        ("1. e4 e5 2. d4&nbsp;d6 *", "2. d4&nbsp is not legal"),
        ("1. e4 e5 3. d4 d6 *", "the number 3 stands at move 2"),
        ("1. e4 e5 2. Nf3 +0.31 Nc6 *", "2... +0 is not a move"),
        ("1. e4 e5 2. d4 ) d6 *", "never opened"),
        ("1. e4 d5 2. d3 a6 3. Dd4 *", "not English ones"),
        // The French for Nxd4 is not cxd4.
        ("1. e4 c5 2. d4 Cxd4 *", "not English ones"),
        ("1. d4 d5 2. Nf3 Nf6 3. Nd2 *", "3. Nd2 could be more than one move"),
    ] {
        let (labels, report, warnings) = read(format!("{game}\n\n{GAMES}"));
        assert_eq!((&*moves(&labels), &report["games"]), (MOVES, &json!(2)), "{game}");
        assert!(warnings.contains(complaint), "{game}: {warnings}");
    }
    let warnings = read(format!("{GAMES}\nc4 c5 Nc3 *")).2;
    assert!(warnings.contains("line 11: skipped, moves that follow a result"), "{warnings}");
}

#[test]
fn a_name_in_latin_1_keeps_its_letters() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "old.pgn",
        b"[White \"J\xf6rg\"]\n[Black \"N\xfa\xf1ez\"]\n\n1. e4 e5 2. Nf3 1\x960",
    );
    sandbox.json("tokenize old.pgn -o shards --player NÚÑEZ");
    assert_eq!(moves(&sandbox.shards("shards")[0]), "e7e5");
}

#[test]
fn any_archive_that_is_cut_short_keeps_its_whole_games_and_says_so() {
    let many: String = (0..3000).map(|round| format!("[Round \"{round}\"]\n{GAMES}\n")).collect();
    let parts = [&many[..], &many];
    let tar = tarred(&[("a", many.as_bytes()), ("b", many.as_bytes())]);
    for whole in [
        parts.map(gzipped).concat(),
        parts.map(bzipped).concat(),
        parts.map(xzipped).concat(),
        gzipped(&tar),
        tar,
    ] {
        let (labels, report, _) = read(&whole[..whole.len() * 3 / 4]);
        assert!(report["skipped"]["file cut short"].is_u64(), "{report}");
        assert!(labels.len() >= 27_000 && [0, 7].contains(&(labels.len() % 9)), "{}", labels.len());
    }
}

#[test]
fn no_kind_of_compression_lifts_the_limit_on_expansion() {
    let (sandbox, lines) = (Sandbox::new(), format!("%{}\n", " ".repeat(1 << 20)));
    let bombs: [fn(String) -> Vec<u8>; 3] = [gzipped, bzipped, xzipped];
    for pack in bombs {
        let bomb = [pack(GAMES.into()), pack(lines.clone()).repeat(100)].concat();
        sandbox.write("bomb", tarred(&[("inner", &bomb)]));
        sandbox.fail("tokenize bomb -o shards", "expands to more than 200 times");
    }
    sandbox.write("onion", (0..12).fold(GAMES.into(), |inner, _| gzipped(inner)));
    sandbox.fail("tokenize onion -o shards", "layers");
}

#[test]
fn annotating_gives_back_all_that_the_author_wrote_and_replaces_its_own() {
    let sandbox = Sandbox::new();
    let kept = [
        "[Annotator \"Someone\"]",
        "e4! $14",
        "[%clk 0:05:00]",
        "[%eval 0.77]",
        "a line comment",
        "f6?!",
        "(2... Nc6 {main} (2... d6) 3. Bb5 $1)",
        "Z0 4. Nc3 {notes} a6",
    ];
    let [tag, first, clock, eval, comment, judged, variation, rest] = kept;
    sandbox.write("mine.pgn", format!("{tag}\n\n1. {first} {{{clock}}} e5 {{{eval}}} ; {comment}\n2. Nf3 {judged} {variation} 3. Ng5 {{\x1b[2J\u{9b}}} {rest} *"));
    let once = sandbox.succeed("analyse mine.pgn --nodes 50", "").0;
    assert!(kept.iter().all(|part| once.contains(part)), "{once}");
    assert!(once.contains("Ng5 $4") && once.matches("%eval").count() == 5, "{once}");
    assert!(!once.contains(['\x1b', '\u{9b}']));
    sandbox.write("once.pgn", &once);
    assert_eq!(sandbox.succeed("analyse once.pgn --nodes 50", "").0, once);
}

#[test]
fn no_escape_code_in_a_file_reaches_the_terminal() {
    let sandbox = Sandbox::new();
    let puzzle = "r2k4/8/8/3N4/8/8/7P/7K b - - 0 1,d8e8 d5c7";
    sandbox.write(
        "puzzles.csv",
        format!("FEN,Moves,Themes,\x1b[1m\n{puzzle},fork\x1b[2J\n{puzzle}\x07,\n"),
    );
    for command in ["eval puzzles puzzles.csv", "inspect puzzles.csv"] {
        let (output, warnings) = sandbox.succeed(command, "");
        assert!(!(output + &warnings).contains(['\x1b', '\x07']), "{command}");
    }
}
