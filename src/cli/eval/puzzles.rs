//! The report on puzzles, in words.

use crate::arena::puzzles::{BAND_WIDTH, Report, Solved};
use crate::support::progress::{count, counted};

/// The commonest themes are shown; `--json` has them all.
const THEMES_SHOWN: usize = 20;

fn interval(Report { interval: [low, high], .. }: &Report) -> String {
    format!("95% interval {:.1} to {:.1}", 100.0 * low, 100.0 * high)
}

pub fn describe(reports: &[Report]) -> Vec<String> {
    if let [report] = reports {
        return in_detail(report);
    }
    let row = |report: &Report| {
        let Solved { puzzles, solved, accuracy } = report.total;
        let share = format!("{:.1}% ({})", 100.0 * accuracy, interval(report));
        vec![report.player.clone(), format!("{} of {}", count(solved), count(puzzles)), share]
    };
    super::table(["player", "solved", "accuracy"], reports.iter().map(row))
}

fn in_detail(report: &Report) -> Vec<String> {
    let row = |name: &str, group: &Solved| {
        format!(
            "  {name:<20} {:>5.1}%  {:>7} of {}",
            100.0 * group.accuracy,
            group.solved,
            group.puzzles
        )
    };
    let Solved { puzzles, solved, accuracy } = report.total;
    let (player, percent) = (&report.player, 100.0 * accuracy);
    let mut lines = vec![format!(
        "{player} solved {} of {}: {percent:.1}% ({}).",
        count(solved),
        counted(puzzles, "puzzle"),
        interval(report)
    )];
    lines.extend(report.partial.then(|| super::PARTIAL.into()));
    lines.extend(
        report.skipped.iter().map(|(reason, cases)| format!("  skipped {cases}: {reason}")),
    );
    lines.extend((!report.by_rating.is_empty()).then(|| "By rating".into()));
    lines.extend(report.by_rating.iter().map(|(low, group)| {
        row(&format!("{low} to {}", low.saturating_add(BAND_WIDTH - 1)), group)
    }));
    let mut themes: Vec<_> = report.by_theme.iter().collect();
    themes.sort_by_key(|(_, group)| std::cmp::Reverse(group.puzzles));
    lines.extend((!themes.is_empty()).then(|| "By theme, commonest first".into()));
    lines.extend(themes.into_iter().take(THEMES_SHOWN).map(|(theme, group)| row(theme, group)));
    lines
}
