//! Dynamic loss scaling, which keeps gradients within the narrow range of f16.

use anyhow::Result;

use super::{Backend, Outputs, Store};
use crate::ops::{Graph, Layout, Update, Weights};

const FIRST_SCALE: f32 = 65_536.0;
const SMALLEST_SCALE: f32 = 1.0 / 65_536.0;
/// The scale doubles after this many steps without an overflow.
const CALM_STEPS: u32 = 500;

/// A backend whose loss is multiplied by as much as its gradients bear. Callers see true gradients.
/// A batch that overflows is run again, so no step is lost and a resume has nothing to restore.
pub struct Scaled {
    inner: Box<dyn Backend>,
    scale: f32,
    calm_steps: u32,
}

impl Scaled {
    pub fn new(mut inner: Box<dyn Backend>) -> Result<Self> {
        inner.scale_loss(FIRST_SCALE)?;
        Ok(Self { inner, scale: FIRST_SCALE, calm_steps: 0 })
    }

    /// What the inner backend's numbers are too large by.
    fn factor(&self, store: Store, parameter: usize) -> f32 {
        let is_learned = self.layout().parameters()[parameter].is_learned();
        if matches!(store, Store::Gradients) && is_learned { self.scale } else { 1.0 }
    }
}

impl Backend for Scaled {
    fn slice_len(&self, cache_sized: usize) -> usize {
        self.inner.slice_len(cache_sized)
    }

    fn evaluate(&self, graphs: &[Graph]) -> Result<Vec<Outputs>> {
        self.inner.evaluate(graphs)
    }

    fn accumulate(&mut self, graphs: &[Graph], at_once: usize) -> Result<Vec<Outputs>> {
        loop {
            let outputs = self.inner.accumulate(graphs, at_once)?;
            // No scale mends the forward pass.
            let is_hopeless = self.scale <= SMALLEST_SCALE
                || !outputs.iter().flatten().flatten().all(|value| value.is_finite());
            if is_hopeless || self.inner.gradient_norm()?.is_finite() {
                return Ok(outputs);
            }
            self.scale_loss(self.scale / 2.0)?;
        }
    }

    fn scale_loss(&mut self, scale: f32) -> Result<()> {
        (self.scale, self.calm_steps) = (scale, 0);
        self.inner.scale_loss(scale)
    }

    fn gradient_norm(&self) -> Result<f32> {
        Ok(self.inner.gradient_norm()? / self.scale)
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        let gradient_scale = update.gradient_scale / self.scale;
        self.inner.update(&Update { gradient_scale, ..*update })?;
        self.calm_steps += 1;
        if self.calm_steps == CALM_STEPS {
            self.scale_loss(self.scale * 2.0)?;
        }
        Ok(())
    }

    fn read_one(&self, store: Store, parameter: usize) -> Result<Vec<f32>> {
        let (values, factor) =
            (self.inner.read_one(store, parameter)?, self.factor(store, parameter));
        Ok(values.into_iter().map(|value| value / factor).collect())
    }

    fn write(&mut self, store: Store, mut values: Weights) -> Result<()> {
        for (parameter, values) in values.iter_mut().enumerate() {
            let factor = self.factor(store, parameter);
            values.iter_mut().for_each(|value| *value *= factor);
        }
        self.inner.write(store, values)
    }

    fn layout(&self) -> &Layout {
        self.inner.layout()
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::super::plain::Plain;
    use super::*;
    use crate::ops::{Compute, Init, Input, Linear, Role, relative_difference};

    const STILL: Update = Update {
        step: 1,
        rate: 0.0,
        betas: [0.9, 0.9],
        weight_decay: 0.0,
        uses_muon: false,
        gradient_scale: 1.0,
    };

    /// A product, whose gradient is `weight` times `input`, and a backend in f16 for it.
    fn product(input: f32, weight: f32) -> ([Graph; 1], Box<dyn Backend>) {
        let mut layout = Layout::default();
        let matrix = layout.add("", &[1, 2], Role::Hidden, Init::Constant(0.5));
        let mut graph = Graph::new(&layout, None);
        let x = graph.apply(Input { values: vec![input; 2], cols: 2 });
        let y = graph.apply(Linear { x, weight: matrix, bias: None, onto: None });
        graph.output(y);
        graph.minimise(y, weight);
        let backend = Plain::new(&layout, layout.initial_weights(0), &Device::Cpu, DType::F16);
        ([graph], Box::new(backend.unwrap()))
    }

    #[test]
    fn gradients_that_f16_would_lose_or_overflow_come_out_right() {
        for weight in [1e-8, 1e6] {
            let (graphs, mut bare) = product(3.0, weight);
            let error = |backend: &mut dyn Backend| {
                backend.accumulate(&graphs, 1).unwrap();
                relative_difference(
                    &[backend.read(Store::Gradients).unwrap()[0][0] / weight],
                    &[3.0],
                )
            };
            assert!(error(&mut *bare) > 0.9);
            let mut scaled = Scaled::new(bare).unwrap();
            assert!(error(&mut scaled) < 1e-3);
            assert!((scaled.gradient_norm().unwrap() / weight - 18f32.sqrt()).abs() < 0.01);
        }
    }

    #[test]
    fn the_scale_settles_below_overflow_and_the_optimizer_sees_true_gradients() {
        let (graphs, bare) = product(3.0, 100.0);
        let mut exact =
            Compute::CPU.load(bare.layout(), bare.read(Store::Weights).unwrap()).unwrap();
        let (mut scaled, mut scales) = (Scaled::new(bare).unwrap(), Vec::new());
        for _ in 0..=CALM_STEPS {
            for backend in [&mut scaled, &mut *exact] {
                backend.accumulate(&graphs, 1).unwrap();
                backend.update(&STILL).unwrap();
            }
            scales.push(scaled.scale);
        }
        // 300 * 128 fits in f16, and 300 * 256 does not.
        scales.dedup();
        assert_eq!(scales, [128.0, 256.0, 128.0]);
        let [found, expected] =
            [&scaled, &*exact].map(|b| b.read_one(Store::Moment(0), 0).unwrap());
        assert!(relative_difference(&found, &expected) < 1e-3);
    }

    #[test]
    fn an_overflow_in_the_forward_pass_is_handed_on() {
        let (graphs, bare) = product(1e9, 1.0);
        let mut scaled = Scaled::new(bare).unwrap();
        assert!(scaled.accumulate(&graphs, 1).unwrap()[0][0][0].is_infinite());
        assert_eq!(scaled.scale, FIRST_SCALE);
    }
}
