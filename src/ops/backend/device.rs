//! Choosing a device and a precision.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::{DType, Device, DeviceLocation};

use super::Backend;
use super::plain::Plain;
use super::scaled::Scaled;
use super::tuned::Tuned;
use crate::ops::kernels::{Format, Int8};
use crate::ops::{Layout, Weights};
#[cfg(feature = "cuda")]
use crate::ops::{cuda::Cuda, kernels::gpu::Gpu};
use crate::support::progress::note;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first CUDA device if there is one, else the CPU.
    Auto,
    Cpu,
    Cuda(usize),
    Metal,
}

impl DeviceChoice {
    /// The card for a process that has `earlier` ones beside it on its machine.
    pub fn after(self, earlier: usize) -> Self {
        #[cfg(feature = "cuda")]
        let cards = Gpu::count();
        #[cfg(not(feature = "cuda"))]
        let cards = 0;
        match self {
            Self::Auto if earlier > 0 && cards > 0 => Self::Cuda(earlier % cards),
            Self::Cuda(first) if first < cards => Self::Cuda((first + earlier) % cards),
            _ => self,
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "cuda" => Self::Cuda(0),
            "metal" => Self::Metal,
            other => {
                let ordinal = other.strip_prefix("cuda:").and_then(|number| number.parse().ok());
                Self::Cuda(ordinal.context("expected auto, cpu, cuda, cuda:N or metal")?)
            }
        })
    }
}

/// The type in which matrices are multiplied. Weights, sums and the residual stream stay f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// f32, until [`Compute::quickest`] or [`Compute::quantised`] settles it.
    Auto,
    F32,
    /// f32 with the factors cut to 10 bits, for a card's tensor cores.
    Tf32,
    Bf16,
    /// With dynamic loss scaling.
    F16,
    /// For the linear layers of inference on a CPU. Convolutions take bf16 if there is any.
    Int8,
}

impl FromStr for Precision {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "f32" => Self::F32,
            "tf32" => Self::Tf32,
            "bf16" => Self::Bf16,
            "f16" => Self::F16,
            "int8" => Self::Int8,
            _ => bail!("expected auto, f32, tf32, bf16, f16 or int8"),
        })
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A device that works, and the precision to use on it.
#[derive(Clone, Debug)]
pub struct Compute {
    /// candle's device, or `None` for the tuned CPU kernels.
    device: Option<Device>,
    precision: Precision,
    quickest: Precision,
    /// The precision is automatic, and the device has int8.
    may_quantise: bool,
}

impl Compute {
    /// The tuned CPU kernels in f32.
    pub const CPU: Self = Self {
        device: None,
        precision: Precision::F32,
        quickest: Precision::F32,
        may_quantise: false,
    };

    /// The plain definitions on the CPU: slow, and what all kernels are held to.
    pub const REFERENCE: Self = Self {
        device: Some(Device::Cpu),
        precision: Precision::F32,
        quickest: Precision::F32,
        may_quantise: false,
    };

    pub fn new(choice: DeviceChoice, asked: Precision) -> Result<Self> {
        use Precision::{Auto, Bf16, F16, F32};
        // Each device comes with its precisions, the quickest first.
        let cpu = || (None, if Format::bf16().is_some() { &[Bf16, F32][..] } else { &[F32] });
        let (device, precisions) = match choice {
            DeviceChoice::Cuda(ordinal) => open_cuda(ordinal)?,
            DeviceChoice::Auto if cfg!(feature = "cuda") => open_cuda(0)
                .inspect_err(|error| note(format_args!("Using the CPU: {error:#}")))
                .unwrap_or_else(|_| cpu()),
            DeviceChoice::Auto | DeviceChoice::Cpu => cpu(),
            DeviceChoice::Metal => {
                ensure!(
                    cfg!(feature = "metal"),
                    "this build has no Metal support; build with --features metal"
                );
                (
                    Some(Device::new_metal(0).map_err(|error| unusable("Metal", error))?),
                    &[F32, Bf16, F16][..],
                )
            }
        };
        let has_int8 = device.is_none() && Int8::detect().is_some();
        ensure!(
            asked == Auto || precisions.contains(&asked) || asked == Precision::Int8 && has_int8,
            "this {} has no {asked} products; use --precision {}",
            if device.is_some() { "card" } else { "processor" },
            precisions[0]
        );
        let [precision, quickest] = if asked == Auto { [F32, precisions[0]] } else { [asked; 2] };
        Ok(Self { device, precision, quickest, may_quantise: has_int8 && asked == Auto })
    }

    /// Settles an automatic precision as training and searches want it.
    pub fn quickest(self) -> Self {
        Self { precision: self.quickest, ..self }
    }

    /// Settles an automatic precision for a model that is known to lose nothing by int8.
    pub fn quantised(self) -> Self {
        if self.may_quantise {
            Self { precision: Precision::Int8, ..self }
        } else {
            self.quickest()
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.device.as_ref().is_some_and(|device| !device.is_cpu())
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The most memory that arrays have taken on a CUDA card so far, in bytes.
    pub fn peak_gpu_memory(&self) -> Option<u64> {
        match &self.device {
            #[cfg(feature = "cuda")]
            Some(device) => Gpu::peak_bytes(device).ok(),
            _ => None,
        }
    }

    pub fn load(&self, layout: &Layout, weights: Weights) -> Result<Box<dyn Backend>> {
        let product_type = match self.precision {
            Precision::Bf16 => DType::BF16,
            Precision::F16 => DType::F16,
            _ => DType::F32,
        };
        let backend: Box<dyn Backend> = match &self.device {
            None => {
                let format = Format::bf16().filter(|_| self.precision != Precision::F32);
                let int8 = Int8::detect().filter(|_| self.precision == Precision::Int8);
                Box::new(Tuned::new(layout, weights, format.unwrap_or(Format::F32), int8))
            }
            #[cfg(feature = "cuda")]
            Some(device @ Device::Cuda(_)) => {
                let gpu = Gpu::new(device, product_type, self.precision == Precision::Tf32)?;
                Box::new(Cuda::new(layout, weights, gpu)?)
            }
            Some(device) => Box::new(Plain::new(layout, weights, device, product_type)?),
        };
        Ok(if product_type == DType::F16 { Box::new(Scaled::new(backend)?) } else { backend })
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = self.precision;
        match self.device.as_ref().map(Device::location) {
            None => write!(f, "the CPU ({} threads, {precision})", rayon::current_num_threads()),
            Some(DeviceLocation::Cuda { gpu_id }) => write!(f, "cuda:{gpu_id} ({precision})"),
            Some(DeviceLocation::Metal { .. }) => write!(f, "Metal ({precision})"),
            Some(DeviceLocation::Cpu) => write!(f, "plain candle on the CPU ({precision})"),
        }
    }
}

fn unusable(name: &str, error: impl fmt::Display) -> anyhow::Error {
    // candle adds a backtrace below the first line.
    anyhow!("{name} cannot be used ({})", error.to_string().lines().take(1).collect::<String>())
}

#[cfg(feature = "cuda")]
fn open_cuda(ordinal: usize) -> Result<(Option<Device>, &'static [Precision])> {
    use Precision::{Bf16, F16, F32, Tf32};
    const AMPERE: i32 = 8;
    let (device, generation) =
        Gpu::open(ordinal).map_err(|error| unusable(&format!("CUDA device {ordinal}"), error))?;
    Ok((Some(device), if generation >= AMPERE { &[Bf16, F16, Tf32, F32] } else { &[F16, F32] }))
}

#[cfg(not(feature = "cuda"))]
fn open_cuda(_: usize) -> Result<(Option<Device>, &'static [Precision])> {
    bail!("this build has no CUDA support; build with --features cuda")
}
