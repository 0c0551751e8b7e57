//! Choosing a device and a precision.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device};

use super::Backend;
use super::plain::Plain;
use super::tuned::Tuned;
use crate::ops::kernels::has_bf16;
use crate::ops::{Layout, Weights};
use crate::support::progress::note;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first CUDA device if there is one, else the CPU.
    Auto,
    Cpu,
    Cuda(usize),
}

impl FromStr for DeviceChoice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "cuda" => Self::Cuda(0),
            "metal" => bail!("this build has no Metal support; use cpu"),
            other => {
                let ordinal = other.strip_prefix("cuda:").and_then(|number| number.parse().ok());
                Self::Cuda(ordinal.context("expected auto, cpu, cuda or cuda:N")?)
            }
        })
    }
}

/// The type in which the matrices of linear layers are multiplied. All else is always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// bf16 for training on a CPU that has it, and otherwise f32.
    Auto,
    F32,
    Bf16,
}

impl FromStr for Precision {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "f32" => Self::F32,
            "bf16" => Self::Bf16,
            "f16" => bail!("f16 needs loss scaling, which this version lacks; use f32 or bf16"),
            _ => bail!("expected auto, f32 or bf16"),
        })
    }
}

/// A device that works, and the precision to use on it.
#[derive(Clone, Debug)]
pub struct Compute {
    /// The device of the plain backend, or `None` for the tuned CPU kernels.
    plain_device: Option<Device>,
    precision: Precision,
}

impl Compute {
    /// The tuned CPU kernels in f32.
    pub const CPU: Self = Self { plain_device: None, precision: Precision::F32 };

    /// The plain definitions on the CPU: slow, but the very code that a GPU runs.
    pub const REFERENCE: Self = Self { plain_device: Some(Device::Cpu), precision: Precision::F32 };

    pub fn new(choice: DeviceChoice, precision: Precision) -> Result<Self> {
        let plain_device = match choice {
            DeviceChoice::Cuda(ordinal) => Some(open_cuda(ordinal)?),
            DeviceChoice::Auto if cfg!(feature = "cuda") => open_cuda(0)
                .inspect_err(|error| note(format_args!("Using the CPU: {error:#}")))
                .ok(),
            DeviceChoice::Auto | DeviceChoice::Cpu => None,
        };
        ensure!(
            precision != Precision::Bf16 || plain_device.is_some() || has_bf16(),
            "this processor has no bf16 products (AVX-512 BF16); use --precision f32"
        );
        Ok(Self { plain_device, precision })
    }

    /// Settles an automatic precision as training wants it.
    pub fn for_training(mut self) -> Self {
        if self.precision == Precision::Auto && self.plain_device.is_none() && has_bf16() {
            self.precision = Precision::Bf16;
        }
        self
    }

    pub fn is_gpu(&self) -> bool {
        self.plain_device.as_ref().is_some_and(|device| !device.is_cpu())
    }

    pub fn is_bf16(&self) -> bool {
        self.precision == Precision::Bf16
    }

    pub fn load(&self, layout: &Layout, weights: Weights) -> Result<Box<dyn Backend>> {
        Ok(match &self.plain_device {
            None => Box::new(Tuned::new(layout, weights, self.is_bf16())),
            Some(device) => {
                let product_type = if self.is_bf16() { DType::BF16 } else { DType::F32 };
                Box::new(Plain::new(layout, weights, device, product_type)?)
            }
        })
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = if self.is_bf16() { "bf16" } else { "f32" };
        match self.plain_device.as_ref().map(Device::location) {
            None => write!(f, "the CPU ({} threads, {precision})", rayon::current_num_threads()),
            Some(candle_core::DeviceLocation::Cuda { gpu_id }) => {
                write!(f, "cuda:{gpu_id} ({precision})")
            }
            Some(_) => write!(f, "plain candle on the CPU ({precision})"),
        }
    }
}

fn open_cuda(ordinal: usize) -> Result<Device> {
    ensure!(cfg!(feature = "cuda"), "this build has no CUDA support; build with --features cuda");
    // candle adds a backtrace below the first line.
    let first_line =
        |error: candle_core::Error| error.to_string().lines().take(1).collect::<String>();
    Device::new_cuda(ordinal).map_err(|error| {
        anyhow::anyhow!("CUDA device {ordinal} cannot be used ({})", first_line(error))
    })
}
