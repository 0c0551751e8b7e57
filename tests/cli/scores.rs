//! Scores as other programs write them. Every expected score is the mover's.

use chessformer::chess::{Label, Score, fen, material_lead, random_positions, uci};
use serde_json::json;
use shakmaty::Position;

use crate::readers::{moves, read};
use crate::sandbox::Sandbox;

const AFTER_E4: &str = "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq -";
/// White has two legal moves: the king takes the rook, or steps to b1.
const HANGING_ROOK: &str = "6k1/8/8/8/8/8/r6P/K7 w - -";

fn scores(labels: &[Label]) -> String {
    let text = |label: &Label| match label.score {
        Some(Score::Cp(cp)) => cp.to_string(),
        Some(Score::Mate(moves)) => format!("#{moves}"),
        None => "-".into(),
    };
    labels.iter().map(text).collect::<Vec<_>>().join(" ")
}

fn read_with(text: &str, options: &str) -> Vec<Label> {
    let sandbox = Sandbox::new();
    sandbox.write("input", text);
    sandbox.json(&format!("tokenize input -o shards --validation 0 {options}"));
    let [labels, _] = sandbox.shards("shards");
    labels
}

fn refused(text: &str, options: &str, complaint: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("input", text);
    sandbox.fail(&format!("tokenize input -o shards {options}"), complaint);
}

#[test]
fn comments_give_the_movers_score_in_every_form() {
    for (comments, expected) in [
        (["+0.30/9 1.5s", "-0.35/9 2s", "-M2/5 0.1s", "+M1/5 0.1s, Black mates"], "30 -35 #-1 #1"),
        (["d=9, wv=0.30,", "d=9, wv=0.35,", "d=9, wv=-M4,", "d=9, wv=-M3,"], "30 -35 #-2 #2"),
        (["ev=0.30, d=9", "ev=0.35, d=9", "ev=-#1, d=9", "ev=-#1, d=9"], "30 -35 #-1 #1"),
        // These two forms have no side of their own, so the engines' agreement shows it.
        (["(e4) +0.30/9 2", "(e5) -0.35/9 2", "-9.00/9 2", "+9.10/9 2"], "30 -35 -900 910"),
        (["0.30/9 2", "0.\n35/\n9 2 (d5)", "-9.00/9 2", "-9.10/9 2"], "30 -35 -900 910"),
        (["+0.30/9 1s", "+0.35/9 1s", "-9.00/9 1s", "-9.10/9 1s"], "30 -35 -900 910"),
        (["[%eval 30,20]", "[%eval -35,20]", "[%eval -900,9]", ""], "- -30 -35 900"),
        (["[%eval 1,20]", "[%eval -0.35,20]", "[%eval #-1]", ""], "- -100 -35 #1"),
        (["It went 2.5/3", "since 2019/20", "1/2 a pawn", "e=mc2"], "- - - -"),
    ] {
        let [a, b, c, d] = comments;
        let (labels, report, _) =
            read(format!("1. f3 {{{a}}} e5 {{{b}}} 2. g4 {{{c}}} Qh4# {{{d}}} 0-1"));
        assert_eq!((&*scores(&labels), &report["left_out"]), (expected, &json!({})), "{a}");
    }
}

#[test]
fn a_score_that_is_not_kept_is_reported_with_its_cure() {
    for (game, reason, cure, cured) in [
        ("1. e4 {0.30/9 2} e5 {0.35/9 2}", "side is in doubt", "--scores white", "30 -35"),
        (
            "1. e4 {[%eval 1]} e5 {[%eval 2]}",
            "unit is in doubt",
            "--score-unit pawns",
            "- -100 200",
        ),
        ("1. e4 {[%eval 0,25]} e5 {[%eval 0,31]}", "unit is in doubt", "", "- -"),
        ("1. e4 {Stockfish: +0.30} e5", "form that is not known", "", "- -"),
        ("1. e4 (1. d4 {[%eval 0.2]}) e5", "outside the main line", "", "- -"),
        ("1. e4 {+0.30/9 1s} e5 {0.00/1 0s}", "did not search", "", "30 -"),
    ] {
        let (_, report, warnings) = read(game);
        assert!(
            report["left_out"].to_string().contains(reason) && warnings.contains(reason),
            "{game}: {report}"
        );
        assert_eq!(scores(&read_with(game, cure)), cured, "{game}");
    }
}

#[test]
fn a_book_move_is_no_engines_choice() {
    for book in ["{book}", "{book, mb=+0+0+0+0+0,}", "{ev=0.00, d=1, mt=00:00:00}", ""] {
        let (labels, report, _) =
            read(format!("1. e4 {book} e5 {book} 2. Nf3 {{+0.30/9 1s}} Nc6 {{-0.20/9 1s}} *"));
        assert_eq!((&*moves(&labels), &report["skipped"]), ("g1f3 b8c6", &json!({"book move": 2})));
    }
}

/// A table of positions whose scores follow the pieces, as `write` spells them from White's and the
/// mover's centipawns, and the scores that it should give.
fn table(header: &str, write: impl Fn(f64, f64) -> String) -> (String, Vec<i32>) {
    let (mut text, mut expected) = (format!("{header}\n"), Vec::new());
    for position in random_positions(1500, 5).iter().step_by(5) {
        let cp = (material_lead(position) + 7).clamp(-1200, 1200);
        text += &format!(
            "{};{}\n",
            fen(position),
            write(position.turn().fold_wb(cp, -cp).into(), cp.into())
        );
        expected.push(cp);
    }
    (text, expected)
}

#[test]
fn a_tables_side_and_unit_are_found_from_its_positions() {
    let value = |cp: f64| (f64::from(Score::SLOPE) * cp / 2.0).tanh();
    let grouped =
        |cp: f64| if cp.abs() < 1000.0 { cp.to_string() } else { format!("{:.3}", cp / 1000.0) };
    for (text, expected) in [
        table("fen;eval", |white, _| format!("{white:+}")),
        table("FEN;Evaluation", |_, mover| mover.to_string()),
        table("fen;score", |white, _| format!("{:.2}", white / 100.0).replace('.', ",")),
        table("fen;score", |_, mover| (mover / 100.0).to_string()),
        table("fen;cp", |white, _| grouped(white)),
        table("fen;value", |white, _| value(white).to_string()),
        table("fen;win_prob", |_, mover| (50.0 + 50.0 * value(mover)).to_string()),
    ] {
        let found: Vec<_> =
            read(&text).0.iter().map(|label| label.score.unwrap().centipawns()).collect();
        assert_eq!(found, expected, "{}", &text[..200]);
    }
}

#[test]
fn a_table_in_doubt_asks_and_then_obeys() {
    let level = format!("fen,sf\n{AFTER_E4},35\n");
    refused(&level, "--column score=sf", "line 2: it has a score whose side is in doubt (--scores");
    assert_eq!(scores(&read_with(&level, "--column score=sf --scores white")), "-35");
    assert_eq!(scores(&read_with(&level, "--column cp=SF --scores mover")), "35");
    refused(&level, "--column cp=sf15", "--column names sf15");

    let small = format!("fen,eval\n{AFTER_E4},0.4\n");
    refused(&small, "--scores white", "--score-unit");
    assert_eq!(scores(&read_with(&small, "--scores white --score-unit pawns")), "-40");
    refused(&table("fen;eval", |_, mover| (-mover).to_string()).0, "", "side is in doubt");
    refused(
        &table("fen;win_prob", |white, _| (0.5 + white / 2500.0).to_string()).0,
        "",
        "side is in doubt",
    );
    refused(&format!("fen {AFTER_E4}\nscore 9\ne"), "--scores white", "drop --scores");
    assert!(read(format!("fen,cp\n{HANGING_ROOK},5\n{HANGING_ROOK},0,5")).2.contains("more cells"));
}

#[test]
fn lines_of_json_take_the_columns_of_a_table() {
    let lines = [
        json!({"fen": AFTER_E4, "evaluation": 0.35, "best_move": "c5"}),
        json!({"fen": HANGING_ROOK, "evaluation": 2.5, "best_move": "Kxa2", "note": "x"}),
        json!({"fen": "r5k1/8/8/8/8/8/5PPP/6K1 b - -", "mate": -1}),
    ];
    let labels = read(lines.map(|line| line.to_string()).join("\n")).0;
    assert_eq!((&*moves(&labels), &*scores(&labels)), ("c7c5 a1a2", "-35 250 #1"));
    let game = json!({"moves": "e4 e5", "speed": "blitz", "white_elo": 900}).to_string();
    assert_eq!(read_with(&game, "--speed blitz")[0].rating, Some(900));
    assert_eq!(
        moves(&read_with("id,text\n1,\";1.e4 e5;2.d4\"", "--column moves=text")),
        "e2e4 e7e5 d2d4"
    );
}

#[test]
fn a_row_for_each_move_never_makes_a_blunder_the_best() {
    let rows = [
        format!("{HANGING_ROOK},a1b1,0.1"),
        format!("{AFTER_E4},f7f5,0.3"),
        format!("{HANGING_ROOK},a1a2,0.6"),
    ];
    let labels = read(format!("fen,move,win_prob\n{}", rows.join("\n"))).0;
    assert_eq!((&*moves(&labels), &*scores(&labels)), ("a1a2", "110 230"));
    // Of the position with one move in twenty, only what follows that move is known.
    assert!(fen(&labels[1].situation.position).contains("5p2/4P3") && labels[0].ranked.len() == 2);

    let in_cp = format!("fen,move,cp\n{HANGING_ROOK},a1b1,-600\n{HANGING_ROOK},a1a2,110");
    let chances = json!({"fen": HANGING_ROOK, "moves": {"a1b1": 0.1, "a1a2": 0.6}}).to_string();
    for text in [in_cp, chances] {
        let labels = read(text).0;
        assert_eq!((&*moves(&labels), &*scores(&labels)), ("a1a2", "110"));
    }
    let counted = read(format!("fen,next_move,count\n{AFTER_E4},e7e5,2\n{AFTER_E4},c5,8")).0;
    let policy: Vec<_> =
        counted[0].policy.iter().map(|&(legal, share)| (uci(legal).to_string(), share)).collect();
    assert_eq!(policy, [("c7c5".into(), 0.8), ("e7e5".into(), 0.2)]);
}

#[test]
fn epd_and_engines_text_give_their_scores() {
    for (text, expected) in [
        (
            format!("{AFTER_E4} bm c5; ce -30; c0 \"a; ce 9\";\n{HANGING_ROOK} 0 9 ce 32762;"),
            "-30 #3",
        ),
        (format!("{AFTER_E4} 0 1 | 30 | 0.5\n{HANGING_ROOK} 0 9 | 250 | 1.0"), "-30 250"),
        (
            format!("fen {AFTER_E4}\nmove c7c5\nscore -104\ne\nfen {HANGING_ROOK}\nscore 31995\ne"),
            "-50 #3",
        ),
    ] {
        assert_eq!(scores(&read(text).0), expected);
    }
    let warnings = read(format!("{AFTER_E4} bm c5;\n{HANGING_ROOK},650")).2;
    assert!(warnings.contains("line 2: left out a column after a position"), "{warnings}");
}

#[test]
fn any_move_but_the_one_to_avoid_counts() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "suite.epd",
        format!("{HANGING_ROOK} am Kb1;\n{HANGING_ROOK} am Kxa2;\n{AFTER_E4} am f5 h5;"),
    );
    let report = sandbox.json("eval positions suite.epd");
    assert_eq!((&report["positions"], &report["points"]), (&json!(3), &json!(20.0)));
}

#[test]
fn a_binpack_gives_its_games_without_their_placeholders() {
    use sfbinpack::chess::{coords::Square, r#move::Move, position::Position};
    use sfbinpack::{CompressedTrainingDataEntryWriter, TrainingDataEntry};

    let (sandbox, mut pos) = (Sandbox::new(), Position::new());
    let file = std::fs::File::create(sandbox.path("data")).unwrap();
    let mut writer = CompressedTrainingDataEntryWriter::new(file).unwrap();
    let game = [
        (Move::normal(Square::new(12), Square::new(28)), 0),
        (Move::normal(Square::new(48), Square::new(40)), -416),
        (Move::normal(Square::new(28), Square::new(36)), 0),
        (Move::normal(Square::new(51), Square::new(35)), 32_002),
        (Move::en_passant(Square::new(36), Square::new(43)), 31_997),
    ];
    for ((mv, score), ply) in game.into_iter().zip(0..) {
        let result = if ply % 2 == 0 { 1 } else { -1 };
        writer.write_entry(&TrainingDataEntry { pos, mv, score, ply, result }).unwrap();
        pos.do_move(mv);
    }
    drop(writer);
    let whole = sandbox.read("data");
    let (labels, report, _) = read(&whole);
    assert_eq!(
        (&*moves(&labels), &*scores(&labels)),
        ("e2e4 a7a6 e4e5 d7d5 e5d6", "0 -200 - - #2")
    );
    assert_eq!((&report["games"], labels[4].last_moves[0]), (&json!(1), labels[3].best.map(uci)));

    for at in 4..whole.len() {
        let mut altered = whole.clone();
        altered[at] ^= 0xff;
        sandbox.write("altered", altered);
        let output = sandbox.run("inspect altered", "");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(0 | 1)) && !stderr.contains("panicked"),
            "{stderr}"
        );
    }
}
