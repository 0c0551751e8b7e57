//! The reports as pictures.

use crate::arena::puzzles::{self, BAND_WIDTH};
use crate::arena::{MatchResult, Rating, ladder, matches, tournament};
use crate::formats::chart::{Estimate, intervals};

fn estimate(label: String, rating: Rating, offset: f64) -> Estimate {
    let [value, low, high] =
        [rating.elo, rating.elo_low, rating.elo_high].map(|elo| Some(elo? + offset));
    Estimate { label, value, interval: [low, high] }
}

pub fn of_matches(report: &matches::Report) -> String {
    let counted =
        report.matches.iter().filter(|played| report.relative || played.opponent_elo.is_some());
    let row = |played: &MatchResult| {
        let label = format!("{} against {}", played.results, played.opponent);
        let margin = played.opponent_elo.map_or(0.0, ladder::margin_of);
        estimate(label, played.difference.widened(margin), played.opponent_elo.unwrap_or(0.0))
    };
    let rows: Vec<_> =
        counted.map(row).chain([estimate("all of these".into(), report.rating, 0.0)]).collect();
    let unit = if report.relative { "Elo difference" } else { "rating on the ladder" };
    intervals(&report.player, &format!("{unit}, with 95% intervals"), &rows)
}

pub fn of_tournament(report: &tournament::Report) -> String {
    let rows: Vec<_> =
        report.standings.iter().map(|row| estimate(row.player.clone(), row.rating, 0.0)).collect();
    intervals(
        &format!("A tournament of {} games", report.games),
        "rating, with 95% intervals",
        &rows,
    )
}

pub fn of_puzzles(reports: &[puzzles::Report]) -> String {
    let row = |(name, group): (String, &puzzles::Solved)| Estimate {
        label: format!("{name} ({})", group.puzzles),
        value: Some(100.0 * group.accuracy),
        interval: group.interval().map(|share| Some(100.0 * share)),
    };
    let unit = "percent solved, with 95% intervals";
    let [report] = reports else {
        let rows = reports.iter().map(|report| row((report.player.clone(), &report.total)));
        return intervals("Puzzles", unit, &Vec::from_iter(rows));
    };
    let bands = report.by_rating.iter().map(|(low, band)| {
        (format!("rated {low} to {}", low.saturating_add(BAND_WIDTH - 1)), band)
    });
    let rows: Vec<_> = bands.chain([("all puzzles".into(), &report.total)]).map(row).collect();
    intervals(&report.player, unit, &rows)
}
