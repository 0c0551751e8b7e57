//! The backend for CUDA cards, and the host's half of each kernel in `kernels/cuda`.
//!
//! An operation that is [`Fused`] runs its kernels. Any other runs its plain candle definition, as
//! does a fused one at a size that its kernels do not take.

mod attention;
mod elementwise;
mod gather;
mod linear;
mod loss;
mod norm;
mod parameters;
mod pass;
mod unfused;

use std::any::Any;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;

use self::parameters::Parameters;
use self::pass::Pass;
use super::graph::Op;
use super::kernels::gpu::{Array, Gpu};
use super::*;

/// A slice's activations grow with the model, so large models get short slices.
const WEIGHTS_TIMES_POSITIONS: usize = 20_000_000_000;
const LONGEST_SLICE: usize = 4096;

/// What a forward pass keeps for the backward pass.
type Memo = Vec<Array>;

trait Fused {
    fn fits(&self, _: &Gpu) -> bool {
        true
    }

    fn forward(&self, pass: &mut Pass, memo: &mut Memo) -> Result<Array>;

    /// Adds to the gradients of the inputs. It may overwrite `dy`, or pass it on.
    fn backward(&self, pass: &mut Pass, memo: &[Array], dy: Array) -> Result<()>;
}

fn fused<'a>(op: &'a dyn Op, gpu: &Gpu) -> Option<&'a dyn Fused> {
    fn cast<T: Fused + Any>(op: &dyn Any) -> Option<&dyn Fused> {
        Some(op.downcast_ref::<T>()?)
    }
    let casts = [
        cast::<Linear>,
        cast::<RmsNorm>,
        cast::<LayerNorm>,
        cast::<Attention>,
        cast::<Gather>,
        cast::<Pick>,
        cast::<Pool>,
        cast::<Convolution>,
        cast::<Input>,
        cast::<Dropout>,
        cast::<Relu>,
        cast::<Gelu>,
        cast::<SwiGlu>,
        cast::<PolicyLoss>,
        cast::<ValueLoss>,
    ];
    casts.iter().find_map(|cast| cast(op)).filter(|fused| fused.fits(gpu))
}

pub struct Cuda {
    layout: Layout,
    gpu: Mutex<Gpu>,
    parameters: Parameters,
    loss_scale: f32,
}

impl Cuda {
    pub fn new(layout: &Layout, weights: Weights, gpu: Gpu) -> Result<Self> {
        let parameters = Parameters::new(layout, &gpu)?;
        let mut backend =
            Self { layout: layout.clone(), gpu: gpu.into(), parameters, loss_scale: 1.0 };
        backend.write(Store::Weights, weights).map(|()| backend)
    }

    /// Runs every graph, and only then waits for their outputs.
    fn run(&self, graphs: &[Graph], loss_scale: Option<f32>) -> Result<Vec<Outputs>> {
        let gpu = &mut *bound(&self.gpu)?;
        let run = |graph| Pass::new(gpu, &self.parameters).run(graph, loss_scale);
        let outputs = graphs.iter().map(run).collect::<Result<Vec<_>>>()?;
        outputs.iter().map(|arrays| arrays.iter().map(|x| gpu.download(x)).collect()).collect()
    }
}

fn bound(gpu: &Mutex<Gpu>) -> Result<MutexGuard<'_, Gpu>> {
    let gpu = gpu.lock().expect("an earlier pass panicked");
    gpu.bind().map(|()| gpu)
}

impl Backend for Cuda {
    fn slice_len(&self, _: usize) -> usize {
        (WEIGHTS_TIMES_POSITIONS / self.layout.size()).clamp(1, LONGEST_SLICE)
    }

    fn evaluate(&self, graphs: &[Graph]) -> Result<Vec<Outputs>> {
        self.run(graphs, None)
    }

    fn accumulate(&mut self, graphs: &[Graph], _: usize) -> Result<Vec<Outputs>> {
        self.parameters.prepare_training(&*bound(&self.gpu)?)?;
        self.run(graphs, Some(self.loss_scale))
    }

    fn scale_loss(&mut self, scale: f32) -> Result<()> {
        self.loss_scale = scale;
        self.parameters.clear_gradients(&*bound(&self.gpu)?)
    }

    fn gradient_norm(&self) -> Result<f32> {
        self.parameters.gradient_norm(&mut *bound(&self.gpu)?)
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        self.parameters.update(&*bound(&self.gpu)?, update)
    }

    fn read_one(&self, store: Store, parameter: usize) -> Result<Vec<f32>> {
        bound(&self.gpu)?.download(self.parameters.get(store, parameter))
    }

    fn write(&mut self, store: Store, values: Weights) -> Result<()> {
        self.parameters.write(&mut *bound(&self.gpu)?, store, values)
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }
}
