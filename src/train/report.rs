//! The histories of runs as one HTML page that needs no other file.

use std::collections::BTreeSet;

use super::run_folder::{History, Record};
use crate::formats::chart::{self, Series, colour, escaped, short};
use crate::support::progress::{count, duration};

/// A run's own report, in its folder.
pub const FILE: &str = "report.html";
const STYLE: &str = include_str!("../../assets/report.css");
/// These figures come first. All others follow by name.
const HEADLINES: [&str; 3] = ["elo", "loss", "top1"];

/// A figure of the best checkpoint, its heading, and how it is written.
type Column = (&'static str, &'static str, fn(f64) -> String);
const COLUMNS: [Column; 3] = [
    ("loss", "best loss", short),
    ("top1", "its top-1", |top1| format!("{:.1}%", 100.0 * top1)),
    ("elo", "best Elo over the start", |elo| format!("{elo:+.0}")),
];

/// `header` is HTML that goes under the title.
pub fn page(title: &str, header: &str, runs: &[History]) -> String {
    let records = runs.iter().flat_map(|run| &run.records);
    let names: BTreeSet<&str> = records
        .flat_map(|r| r.train.keys().chain(r.validation.keys()))
        .map(|name| &name[..])
        .collect();
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| {
        HEADLINES.iter().position(|headline| headline == name).unwrap_or(usize::MAX)
    });
    let mut charts: String = names.iter().map(|name| figure_chart(runs, name)).collect();
    if !names.is_empty() {
        charts +=
            &chart_of(runs, "learning rate", &[("", &|_, record| Some(record.learning_rate))]);
        charts += &chart_of(
            runs,
            "positions a second",
            &[("", &|earlier, record| Some(record.speed_since(earlier)))],
        );
    }
    let columns: Vec<_> = COLUMNS.into_iter().filter(|(name, ..)| names.contains(name)).collect();
    let best: String = columns.iter().map(|(_, heading, _)| format!("<th>{heading}")).collect();
    let rows: String = runs.iter().enumerate().map(|run| summary_row(run, &columns)).collect();
    let configs = runs.iter().map(|run| {
        let open = if runs.len() == 1 { " open" } else { "" };
        format!(
            "<details{open}><summary>Settings of {}</summary><pre>{}</pre></details>",
            escaped(&run.name),
            escaped(&run.config)
        )
    });
    let (title, configs) = (escaped(title), configs.collect::<String>());
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<link rel="icon" href="data:,"><title>{title}</title><style>{STYLE}</style>
<h1>{title}</h1>{header}
<div class="wide"><table><tr><th>run<th>steps<th>positions<th>time{best}<th>at step</tr>{rows}</table></div>
<p>Solid lines are validation, and dashed lines are training. There is a point for each checkpoint.</p>
<div class="charts">{charts}</div>{configs}
</html>
"#
    )
}

fn summary_row((index, run): (usize, &History), columns: &[Column]) -> String {
    let (last, best) = (run.records.last(), run.best());
    let validated = |name: &str| best.and_then(|record| record.validation.get(name).copied());
    let cells = [
        last.map(|record| count(record.step).to_string()),
        last.map(|record| count(record.positions).to_string()),
        last.map(|record| duration(record.seconds)),
    ];
    let figures = columns.iter().map(|(name, _, written)| validated(name).map(written));
    let cells =
        cells.into_iter().chain(figures).chain([best.map(|record| count(record.step).to_string())]);
    let cells: String =
        cells.map(|cell| format!("<td>{}", cell.as_deref().unwrap_or("-"))).collect();
    format!(
        r#"<tr><td><i style="background:{}"></i>{}{cells}</tr>"#,
        colour(index),
        escaped(&run.name)
    )
}

/// Reads a number from a record, given the one before it.
type Reading<'a> = &'a dyn Fn(Option<&Record>, &Record) -> Option<f64>;

fn figure_chart(runs: &[History], name: &str) -> String {
    let title = name
        .replace("top1", "top-1 accuracy")
        .replace("elo", "Elo over the start")
        .replace("kl", "KL")
        .replace('_', " ");
    let train: Reading = &|_, record| record.train.get(name).copied();
    chart_of(
        runs,
        &title,
        &[("training", train), ("validation", &|_, record| record.validation.get(name).copied())],
    )
}

fn chart_of(runs: &[History], title: &str, readings: &[(&str, Reading)]) -> String {
    let mut series = Vec::new();
    for (index, History { name, records, .. }) in runs.iter().enumerate() {
        for (kind, read) in readings {
            let earlier = [None].into_iter().chain(records.iter().map(Some));
            let points = earlier.zip(records).filter_map(|(earlier, record)| {
                Some([record.positions as f64, read(earlier, record)?])
            });
            let name = format!("{name} {kind}");
            series.push(Series {
                name,
                colour: colour(index),
                is_dashed: *kind == "training",
                points: points.collect(),
            });
        }
    }
    chart::lines(title, "positions", &series)
}
