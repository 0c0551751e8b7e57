//! The report on puzzles, in words.

use crate::arena::puzzles::{BAND_WIDTH, Report, Solved};
use crate::support::progress::count;

/// The commonest themes are shown; `--json` has them all.
const THEMES_SHOWN: usize = 20;

pub fn describe(report: &Report) -> Vec<String> {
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
        "{player} solved {} of {} puzzles: {percent:.1}%.",
        count(solved),
        count(puzzles)
    )];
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
