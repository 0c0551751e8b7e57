//! The report on positions, in words.

use crate::arena::positions::{Report, Summary};
use crate::chess::MoveClass;
use crate::support::progress::{count, counted};

/// A mean with its margin, in percent if it is a share.
fn figure(report: &Report, name: &str) -> Option<String> {
    let (mean, scale, digits) = match name {
        "top1" => (report.total.top1?, 100.0, 1),
        "regret" => (report.total.regret?, 100.0, 2),
        _ => (*report.losses.get(name)?, 1.0, 4),
    };
    let margin = report.margins.get(name).map(|margin| format!(" ±{:.digits$}", scale * margin));
    Some(format!("{:.digits$}{}", scale * mean, margin.unwrap_or_default()))
}

pub fn describe(reports: &[Report]) -> Vec<String> {
    if let [report] = reports {
        return in_detail(report);
    }
    let row = |report: &Report| {
        let figures = ["top1", "regret", "policy_loss", "value_error"]
            .map(|name| figure(report, name).unwrap_or("-".into()));
        [report.player.clone(), count(report.total.positions).to_string()]
            .into_iter()
            .chain(figures)
            .collect()
    };
    let header = ["player", "positions", "top-1 in %", "regret", "policy loss", "value error"];
    let mut lines = super::table(header, reports.iter().map(row));
    lines.push("\nEach ± is a 95% interval.".into());
    lines
}

fn in_detail(report: &Report) -> Vec<String> {
    let total = &report.total;
    let kind = if report.held_out { "held-out position" } else { "position" };
    let mut lines = vec![format!("{} on {}", report.player, counted(total.positions, kind))];
    lines.extend(report.partial.then(|| super::PARTIAL.into()));
    lines.extend(
        report.skipped.iter().map(|(reason, cases)| format!("  skipped {cases}: {reason}")),
    );
    lines.extend(
        report.left_out.iter().map(|(reason, cases)| format!("  left out {cases}: {reason}")),
    );
    lines.extend(
        report
            .losses
            .keys()
            .filter_map(|name| Some(format!("  {name}: {}", figure(report, name)?))),
    );
    lines.extend(total.points.zip(total.most_points).map(|(points, most)| {
        format!("  points: {points} of {most}, {:.1}%", 100.0 * points / most)
    }));
    lines.extend(total.free_captures_missed.map(|missed| {
        format!("  free captures missed: {:.1}% of {}", 100.0 * missed, count(total.free_captures))
    }));

    let mut header = format!("\n  {:<10} {:>9} {:>6}", "", "positions", "top-1");
    if total.regret.is_some() {
        header += "  regret";
        header.extend(
            MoveClass::ALL.map(|class| format!(" {:>10}", format!("{class:?}").to_lowercase())),
        );
    }
    let phases = report
        .by_phase
        .iter()
        .map(|(phase, summary)| (format!("{phase:?}").to_lowercase(), summary));
    lines.push(header);
    lines.extend(phases.chain([("all".into(), total)]).map(|(name, summary)| row(&name, summary)));
    lines.push(match total.regret {
        Some(_) => "\nRegret is the win probability given away by a move, in points.".into(),
        None => {
            "\nRegret and classes need a score for every move, as `annotate --lines 256` gives."
                .into()
        }
    });
    lines
}

fn row(name: &str, summary: &Summary) -> String {
    let top1 = summary.top1.map_or("-".into(), |top1| format!("{:.1}%", 100.0 * top1));
    let mut row = format!("  {name:<10} {:>9} {top1:>6}", summary.positions);
    if let Some(regret) = summary.regret {
        let share = |class| {
            *summary.classes.get(&class).unwrap_or(&0) as f64
                / summary.classes.values().sum::<u64>() as f64
        };
        row += &format!(" {:>7.2}", 100.0 * regret);
        row.extend(MoveClass::ALL.map(|class| format!(" {:>9.1}%", 100.0 * share(class))));
    }
    row
}
