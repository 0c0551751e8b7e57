//! Means by name, with their 95% intervals.

use std::collections::BTreeMap;

use super::rating::Z_95;
use crate::model::Figures;

/// The count, the sum and the sum of squares of each figure.
#[derive(Default)]
pub struct Means(BTreeMap<&'static str, [f64; 3]>);

impl Means {
    pub fn add(&mut self, name: &'static str, figure: Option<f32>) {
        if let Some(figure) = figure.map(f64::from) {
            let [count, sum, squares] = self.0.entry(name).or_default();
            (*count, *sum, *squares) = (*count + 1.0, *sum + figure, *squares + figure * figure);
        }
    }

    pub fn means(&self) -> Figures {
        self.0.iter().map(|(&name, [count, sum, _])| (name.into(), sum / count)).collect()
    }

    /// How far each interval reaches to either side, if the samples are independent.
    pub fn margins(&self) -> Figures {
        let margin = |(&name, [count, sum, squares]): (&&str, &[f64; 3])| {
            let variance = (squares - sum * sum / count).max(0.0) / (count - 1.0);
            (*count > 1.0).then(|| (name.into(), Z_95 * (variance / count).sqrt()))
        };
        self.0.iter().filter_map(margin).collect()
    }
}
