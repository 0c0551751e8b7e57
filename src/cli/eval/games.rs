//! The reports on matches and tournaments, in words.

use crate::arena::{MatchResult, Verdict, ladder, matches, tournament};
use crate::support::progress::counted;

const PARTIAL: &str =
    "Partial: it was stopped, and counts its games up to the first unfinished one.";

pub fn describe_matches(report: &matches::Report) -> Vec<String> {
    let mut lines = vec![report.player.clone()];
    lines.extend(report.matches.iter().flat_map(describe_match));
    lines.extend(report.sprt.map(describe_verdict));
    if !report.relative {
        let rated = report.matches.iter().filter(|played| played.opponent_elo.is_some());
        let games = counted(rated.map(|played| played.results.games()).sum(), "game");
        lines.push(format!("Rating {} from {games}.", report.rating));
        lines.push(format!(
            "The interval includes the ladder's own error.\n\
             The scale puts Stockfish's level 0 at {}. It is not a human rating.",
            ladder::ANCHOR
        ));
    }
    lines.extend(report.partial.then(|| PARTIAL.into()));
    lines.extend(report.inexact.then(other_stockfish));
    lines.push(format!("Illegal moves: {}.", report.fallbacks));
    lines
}

fn other_stockfish() -> String {
    let fitted = ladder::FITTED_ENGINE;
    format!("The ladder was fitted with {fitted}. Other versions differ, so this is inexact.")
}

fn describe_match(played: &MatchResult) -> Vec<String> {
    let Some(score) = played.results.score() else { return Vec::new() };
    let rated = played.opponent_elo.map(|elo| format!(", rated {elo}")).unwrap_or_default();
    let mut lines = vec![
        format!("  against {}{rated}", played.opponent),
        format!(
            "    {}: {}, {:.1}%, Elo difference {:+}",
            counted(played.results.games(), "game"),
            played.results,
            100.0 * score,
            played.difference
        ),
    ];
    let illegal = "illegal moves by the opponent, replaced by random ones";
    lines.extend(oddities(std::slice::from_ref(played), "    "));
    lines.extend(remark(
        played.opponent_losses_on_time.into(),
        "of those, by the opponent",
        "    ",
    ));
    lines.extend(remark(played.opponent_fallbacks.into(), illegal, "    "));
    lines
}

fn oddities(matches: &[MatchResult], indent: &str) -> impl Iterator<Item = String> {
    let total = |cases: fn(&MatchResult) -> u64| matches.iter().map(cases).sum();
    let remarks = [
        (total(|played| played.repeats), "games that repeated an earlier one, not counted"),
        (
            total(|played| played.forfeits.into()),
            "games forfeited by a crash or a hang, which widen the interval",
        ),
        (
            total(|played| played.cut_short.into()),
            "games cut short by --max-plies, which widen the interval",
        ),
        (
            total(|played| (played.losses_on_time + played.opponent_losses_on_time).into()),
            "games lost on time",
        ),
    ];
    remarks.into_iter().filter_map(move |(cases, what)| remark(cases, what, indent))
}

fn remark(cases: u64, what: &str, indent: &str) -> Option<String> {
    (cases > 0).then(|| format!("{indent}{what}: {cases}"))
}

fn describe_verdict(Verdict { test, llr, bound, accepted }: Verdict) -> String {
    let outcome = match accepted {
        Some(elo) => format!("accepts {elo:+}"),
        None => "is undecided".to_owned(),
    };
    let (elo0, elo1) = (test.elo0, test.elo1);
    format!(
        "The test of {elo0:+} against {elo1:+} Elo {outcome} (LLR {llr:.2}, bounds ±{bound:.2})."
    )
}

pub fn describe_tournament(report: &tournament::Report) -> Vec<String> {
    let standings = || (1..).zip(&report.standings);
    let width = standings().map(|(_, row)| row.player.chars().count()).max().unwrap_or(0).max(6);
    let mut lines = vec![format!("  # {:<width$}  games  score  illegal  rating", "player")];
    for (place, row) in standings() {
        let is_anchor = row.rating.elo.is_some() && row.rating.elo_low == row.rating.elo_high;
        lines.push(format!(
            "{place:>3} {:<width$} {:>6} {:>5.1}% {:>8}  {}",
            row.player,
            row.results.games(),
            100.0 * row.results.score().unwrap_or(0.0),
            row.fallbacks,
            if is_anchor {
                format!("{} (fixed)", report.anchor_elo)
            } else {
                row.rating.to_string()
            }
        ));
    }
    lines.push("\nEach row's score against each column, in percent".into());
    lines.push(standings().fold("   ".into(), |line, (place, _)| format!("{line}{place:>5}")));
    for (place, row) in standings() {
        let cells = row.against.iter().map(|results| match results.score() {
            Some(score) => format!("{:>5.0}", 100.0 * score),
            None => "    .".into(),
        });
        lines.push(format!("{place:>3}{}", cells.collect::<String>()));
    }
    lines.push(format!("\n{}. The ratings are not human ratings.", counted(report.games, "game")));
    lines.extend(report.partial.then(|| PARTIAL.into()));
    lines.extend(report.inexact.then(other_stockfish));
    lines.extend(oddities(&report.matches, ""));
    lines
}
