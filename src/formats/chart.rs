//! Charts as SVG that needs no other file, and follows a dark or light page.

const COLOURS: [&str; 8] =
    ["#3b82c4", "#e0802b", "#3f9e57", "#cf4a4a", "#8e6bc1", "#2aa7a7", "#c7569f", "#8a8a3a"];
const STYLE: &str = "text{font:12px system-ui,sans-serif;fill:#555}.title{font-size:14px;font-weight:600;fill:#222}\
    .paper{fill:#fff}.grid{stroke:#8883}@media(prefers-color-scheme:dark){text{fill:#aaa}.title{fill:#ddd}.paper{fill:#262421}}";
/// About the width of one character of a label.
const CHARACTER: f64 = 6.4;
/// More points than this on a line are not marked.
const MOST_MARKS: usize = 40;

/// Makes any text safe inside an element or a quoted attribute.
pub fn escaped(text: &str) -> String {
    crate::support::text::printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub fn colour(index: usize) -> &'static str {
    COLOURS[index % COLOURS.len()]
}

/// Four significant digits at most, with thousands as `k` and millions as `M`.
pub fn short(number: f64) -> String {
    let (scale, unit) = [(1e9, "G"), (1e6, "M"), (1e4, "k")]
        .into_iter()
        .find(|(least, _)| number.abs() >= *least)
        .unwrap_or((1.0, ""));
    let scaled = number / if unit == "k" { 1e3 } else { scale };
    format!("{}{unit}", format!("{scaled:.3e}").parse().unwrap_or(scaled) + 0.0)
}

/// Maps numbers onto a stretch of the picture, between round ends.
struct Axis {
    ticks: Vec<f64>,
    pixels: [f64; 2],
}

impl Axis {
    fn new(numbers: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let finite = numbers.filter(|number| number.is_finite());
        let (low, high) = finite
            .map(|x| (x, x))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((0.0, 1.0));
        let rough = (high - low).max(high.abs().max(1e-6) / 100.0) / 5.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = power
            * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        let first = (low / step).floor() as i64;
        let ticks =
            (first..=((high / step).ceil() as i64).max(first + 1)).map(|tick| tick as f64 * step);
        Self { ticks: ticks.collect(), pixels }
    }

    fn at(&self, number: f64) -> f64 {
        let share = (number - self.ticks[0]) / (self.ticks[self.ticks.len() - 1] - self.ticks[0]);
        ((self.pixels[0] + share * (self.pixels[1] - self.pixels[0])) * 10.0).round() / 10.0
    }

    /// Upright grid lines from `top` to `bottom`, with their numbers below.
    fn across(&self, top: f64, bottom: f64) -> String {
        let mark = |&tick: &f64| {
            let x = self.at(tick);
            format!(r#"<path class="grid" d="M{x} {top}V{bottom}"/>"#)
                + &text(x, bottom + 16.0, "middle", &short(tick))
        };
        self.ticks.iter().map(mark).collect()
    }
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{}</text>"#, escaped(words))
}

fn picture(title: &str, [width, height]: [f64; 2], body: &str) -> String {
    let title = escaped(title);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" aria-label="{title}"><style>{STYLE}</style><rect class="paper" width="100%" height="100%" rx="6"/><text class="title" x="14" y="24">{title}</text>{body}</svg>"#
    )
}

pub struct Series {
    pub name: String,
    pub colour: &'static str,
    pub is_dashed: bool,
    pub points: Vec<[f64; 2]>,
}

/// Lines over an axis of `unit` that starts at zero.
pub fn lines(title: &str, unit: &str, series: &[Series]) -> String {
    let ([left, right], [top, bottom]) = ([58.0, 420.0], [42.0, 228.0]);
    let coordinates =
        |axis: usize| series.iter().flat_map(|line| &line.points).map(move |point| point[axis]);
    let (xs, ys) = (
        Axis::new(coordinates(0).chain([0.0]), [left, right]),
        Axis::new(coordinates(1), [bottom, top]),
    );
    let mut body = xs.across(top, bottom) + &text(right, bottom + 33.0, "end", unit);
    for &tick in &ys.ticks {
        body += &format!(r#"<path class="grid" d="M{left} {}H{right}"/>"#, ys.at(tick));
        body += &text(left - 7.0, ys.at(tick) + 4.0, "end", &short(tick));
    }
    for Series { name, colour, is_dashed, points } in series {
        let path: Vec<String> =
            points.iter().map(|&[x, y]| format!("{},{}", xs.at(x), ys.at(y))).collect();
        let (dashes, opacity) = if *is_dashed { ("5 4", 0.6) } else { ("none", 1.0) };
        body += &format!(
            r#"<g opacity="{opacity}" fill="{colour}"><polyline points="{}" fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>"#,
            path.join(" ")
        );
        for &[x, y] in points.iter().filter(|_| points.len() <= MOST_MARKS) {
            let tip = escaped(&format!("{name}: {} at {} {unit}", short(y), short(x)));
            body += &format!(
                r#"<circle cx="{}" cy="{}" r="3"><title>{tip}</title></circle>"#,
                xs.at(x),
                ys.at(y)
            );
        }
        body += "</g>";
    }
    picture(title, [440.0, 272.0], &body)
}

/// A measurement and its interval, which may be open at one end.
pub struct Estimate {
    pub label: String,
    pub value: Option<f64>,
    pub interval: [Option<f64>; 2],
}

/// A row for each estimate, along an axis of `unit`.
pub fn intervals(title: &str, unit: &str, rows: &[Estimate]) -> String {
    const ROW: f64 = 26.0;
    let longest = rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0);
    let (left, top) = (30.0 + CHARACTER * longest as f64, 42.0);
    let (right, bottom) =
        ((left + 400.0).max(7.6 * title.chars().count() as f64), top + ROW * rows.len() as f64);
    let axis = Axis::new(
        rows.iter().flat_map(|row| row.interval.into_iter().chain([row.value]).flatten()),
        [left, right],
    );
    let (mut body, colour) =
        (axis.across(top, bottom) + &text(right, bottom + 34.0, "end", unit), colour(0));
    for (Estimate { label, value, interval }, place) in rows.iter().zip(0u32..) {
        let y = top + ROW * (f64::from(place) + 0.5);
        body += &text(left - 12.0, y + 4.0, "end", label);
        if interval.iter().any(Option::is_some) {
            let [from, to] = [(interval[0], left), (interval[1], right)]
                .map(|(end, edge)| end.map_or(edge, |end| axis.at(end)));
            let dashes = if value.is_some() { "none" } else { "4 4" };
            body += &format!(
                r#"<path d="M{from} {y}H{to}" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>"#
            );
        }
        if let Some(value) = *value {
            body +=
                &format!(r#"<circle cx="{}" cy="{y}" r="4.5" fill="{colour}"/>"#, axis.at(value));
            body += &text(right + 14.0, y + 4.0, "start", &format!("{value:.0}"));
        }
    }
    picture(title, [right + 60.0, bottom + 46.0], &body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_a_few_round_ticks_around_any_numbers() {
        for numbers in [
            &[][..],
            &[0.0],
            &[2.5, 2.5],
            &[-130.0, 2210.0],
            &[1e-5, 3e-4],
            &[f64::NAN, 3e6, f64::INFINITY],
        ] {
            let axis = Axis::new(numbers.iter().copied(), [0.0, 100.0]);
            assert!((2..=8).contains(&axis.ticks.len()), "{numbers:?}");
            assert!(
                numbers
                    .iter()
                    .filter(|x| x.is_finite())
                    .all(|&x| (0.0..=100.0).contains(&axis.at(x)))
            );
        }
        assert_eq!(
            [0.1 + 0.2, 1500.0, 25_000.0, 1_200_000.0, -0.0].map(short),
            ["0.3", "1500", "25k", "1.2M", "0"]
        );
    }
}
