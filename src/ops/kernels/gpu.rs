//! Memory, products and kernel launches on a CUDA card. All work goes to candle's one stream, in
//! order, and only a download waits for it.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytemuck::{NoUninit, Pod, Zeroable};
use candle_core::cuda::cudarc::cublas::{result as blas, sys as blas_sys};
use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, PinnedHostSlice, result as driver, sys,
};
use candle_core::cuda::{CudaDevice, CudaStorageSlice};
use candle_core::{DType, Device, Storage, Tensor};

/// cuBLAS takes longer to plan a product of a new shape than to compute it, and the number of
/// tokens changes with every batch. So matrices have spare rows, up to a multiple of this.
pub const ROW_STEP: usize = 64;
/// Uploads pass through this much page-locked memory. From other memory they would wait.
const STAGING_BYTES: usize = 32 << 20;
/// What a kernel may use without asking for more.
pub const USUAL_SHARED_BYTES: usize = 48 << 10;
pub const WARP: usize = 32;
const THREADS: usize = 256;

/// A row-major matrix on the card. Clones share their memory.
#[derive(Clone)]
pub struct Array {
    /// Flat, and with the spare rows.
    tensor: Tensor,
    pub address: u64,
    pub rows: usize,
    pub cols: usize,
}

impl Array {
    pub fn size(&self) -> usize {
        self.rows * self.cols
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    /// The rows that its memory holds.
    pub fn room(&self) -> usize {
        self.tensor.elem_count() / self.cols.max(1)
    }

    /// The matrix with which its memory begins.
    pub fn first_of(&self, (rows, cols): (usize, usize)) -> Self {
        assert!(rows * cols <= self.tensor.elem_count());
        Self { rows, cols, ..self.clone() }
    }

    /// The matrix that begins at number `first`.
    pub fn part(&self, first: usize, (rows, cols): (usize, usize)) -> Result<Self> {
        let address = self.address + (first * self.dtype().size_in_bytes()) as u64;
        Ok(Self { tensor: self.tensor.narrow(0, first, rows * cols)?, address, rows, cols })
    }

    pub fn tensor(&self) -> candle_core::Result<Tensor> {
        self.tensor.narrow(0, 0, self.size())?.reshape((self.rows, self.cols))
    }
}

/// One parameter of a kernel, as its bytes.
pub struct Argument([u64; 12]);

impl Argument {
    pub fn of<T: NoUninit>(value: T) -> Self {
        let mut words = [0; 12];
        bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&value));
        Self(words)
    }
}

/// A kernel that takes a pointer in place of an `Array` reads the first field alone.
impl From<&Array> for Argument {
    fn from(array: &Array) -> Self {
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        struct Described(u64, u32, u32);

        let is_real = array.dtype() != DType::F32;
        Self::of(Described(array.address, array.size() as u32, is_real.into()))
    }
}

impl<T: Into<Argument>> From<Option<T>> for Argument {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::of(0u8), Into::into)
    }
}

impl From<usize> for Argument {
    fn from(count: usize) -> Self {
        Self::of(count as u32)
    }
}

impl From<f32> for Argument {
    fn from(value: f32) -> Self {
        Self::of(value)
    }
}

/// How many threads run a kernel.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Grid {
    /// At least so many in all.
    pub fn of(threads: usize) -> Self {
        Self { blocks: threads.div_ceil(THREADS), threads: THREADS, shared_bytes: 0 }
    }
}

/// `launch!(gpu, name, grid, arguments...)`, with the arguments in the order of the `.cuh` file.
macro_rules! launch {
    ($gpu:expr, $name:expr, $grid:expr, $($argument:expr),+) => {
        $gpu.launch($name, $grid, &[$($argument.into()),+])
    };
}
pub(crate) use launch;

/// A matrix or its transpose, as a factor of a product.
#[derive(Clone, Copy)]
pub struct Factor<'a>(&'a Array, bool);

impl Array {
    pub fn n(&self) -> Factor<'_> {
        Factor(self, false)
    }

    pub fn t(&self) -> Factor<'_> {
        Factor(self, true)
    }
}

pub struct Gpu {
    device: Device,
    cuda: CudaDevice,
    stream: Arc<CudaStream>,
    /// The type in which matrices are multiplied, and in which most activations are kept.
    pub real: DType,
    allows_tf32: bool,
    pub shared_bytes: usize,
    staging: PinnedHostSlice<u8>,
    staged: usize,
}

impl Gpu {
    pub fn count() -> usize {
        CudaContext::device_count().unwrap_or(0) as usize
    }

    /// Opens a card, and returns it with its major compute capability.
    pub fn open(ordinal: usize) -> Result<(Device, i32)> {
        // candle's other constructor gives each thread a stream of its own, and these would race.
        let device = Device::new_cuda_with_stream(ordinal)?;
        let stream = device.as_cuda_device()?.cuda_stream();
        let mut everything = u64::MAX;
        // SAFETY: with one stream there is nothing for events to order. The attribute is a `u64`.
        unsafe {
            stream.context().disable_event_tracking();
            // Otherwise freed memory goes back to the driver at every wait.
            let kept = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            driver::mem_pool::set_attribute(pool(&stream)?, kept, (&raw mut everything).cast())?;
        }
        Ok((device, stream.context().compute_capability()?.0))
    }

    /// The most memory that this process has taken for arrays on a card.
    pub fn peak_bytes(device: &Device) -> Result<u64> {
        let (pool, mut bytes) = (pool(&device.as_cuda_device()?.cuda_stream())?, 0u64);
        let peak = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
        // SAFETY: the attribute is a `u64`.
        unsafe { driver::mem_pool::get_attribute(pool, peak, (&raw mut bytes).cast())? };
        Ok(bytes)
    }

    pub fn new(device: &Device, real: DType, allows_tf32: bool) -> Result<Self> {
        let cuda = device.as_cuda_device()?.clone();
        let stream = cuda.cuda_stream();
        let most = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        Ok(Self {
            device: device.clone(),
            real,
            allows_tf32,
            shared_bytes: stream.context().attribute(most)? as usize,
            // SAFETY: each part of it is written before the card reads it.
            staging: unsafe { stream.context().alloc_pinned(STAGING_BYTES)? },
            staged: 0,
            cuda,
            stream,
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A thread calls this before it uses the card.
    pub fn bind(&self) -> Result<()> {
        Ok(self.stream.context().bind_to_thread()?)
    }

    /// Shares the memory of a matrix of candle's.
    pub fn adopt(&self, tensor: &Tensor) -> Result<Array> {
        fn start<T>(slice: &CudaSlice<T>) -> u64 {
            slice.device_ptr(slice.stream()).0
        }
        let ((rows, cols), tensor) = (tensor.dims2()?, tensor.detach().flatten_all()?);
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(on_card) = &*storage else { bail!("a tensor is not on the card") };
        let address = match &on_card.slice {
            CudaStorageSlice::F32(slice) => start(slice),
            CudaStorageSlice::F16(slice) => start(slice),
            CudaStorageSlice::BF16(slice) => start(slice),
            _ => bail!("a tensor does not hold real numbers"),
        };
        let address = address + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64;
        Ok(Array { tensor: tensor.clone(), address, rows, cols })
    }

    /// An array with whatever its memory's last user left in it.
    pub fn dirty(&self, (rows, cols): (usize, usize), dtype: DType) -> Result<Array> {
        let room = if rows > ROW_STEP { rows.next_multiple_of(ROW_STEP) } else { rows };
        // Kernels count in 32 bits.
        ensure!(room * cols < 1 << 31, "out of memory: a matrix has over 2^31 numbers");
        // SAFETY: any bits are a number.
        let tensor = unsafe { Tensor::empty((room.max(1), cols.max(1)), dtype, &self.device)? };
        Ok(Array { rows, cols, ..self.adopt(&tensor)? })
    }

    pub fn zeros(&self, shape: (usize, usize), dtype: DType) -> Result<Array> {
        let array = self.dirty(shape, dtype)?;
        self.clear(&array).map(|()| array)
    }

    pub fn clear(&self, array: &Array) -> Result<()> {
        let bytes = array.size() * array.dtype().size_in_bytes();
        // SAFETY: the bytes are the array's own.
        unsafe { driver::memset_d8_async(array.address, 0, bytes, self.stream.cu_stream())? };
        Ok(())
    }

    /// One row that holds the bytes of `values`.
    pub fn upload<T: NoUninit>(&mut self, values: &[T]) -> Result<Array> {
        let array = self.dirty((1, size_of_val(values).div_ceil(4)), DType::F32)?;
        self.write(&array, values).map(|()| array)
    }

    pub fn write<T: NoUninit>(&mut self, array: &Array, values: &[T]) -> Result<()> {
        assert!(size_of_val(values) <= array.size() * array.dtype().size_in_bytes());
        let mut address = array.address;
        for bytes in bytemuck::cast_slice::<T, u8>(values).chunks(STAGING_BYTES) {
            if self.staged + bytes.len() > STAGING_BYTES {
                self.wait()?;
            }
            let staged = &mut self.staging.as_mut_slice()?[self.staged..][..bytes.len()];
            staged.copy_from_slice(bytes);
            // SAFETY: the bytes fit the array, and their place is not used again before a wait.
            unsafe { driver::memcpy_htod_async(address, staged, self.stream.cu_stream())? };
            self.staged = (self.staged + bytes.len()).next_multiple_of(256).min(STAGING_BYTES);
            address += bytes.len() as u64;
        }
        Ok(())
    }

    /// The numbers of an array in f32, once all work so far is done.
    pub fn download(&mut self, array: &Array) -> Result<Vec<f32>> {
        assert_eq!(array.dtype(), DType::F32);
        let mut values = vec![0.0; array.size()];
        // SAFETY: the two are equally long, and the wait ends the copy.
        unsafe { driver::memcpy_dtoh_async(&mut values, array.address, self.stream.cu_stream())? };
        self.wait().map(|()| values)
    }

    fn wait(&mut self) -> Result<()> {
        self.staged = 0;
        Ok(self.stream.synchronize()?)
    }

    /// Its callers are the host's halves of the kernels, and answer for the arguments.
    pub fn launch(&self, name: &str, grid: Grid, arguments: &[Argument]) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let code = match self.real {
            DType::BF16 => include_str!(concat!(env!("OUT_DIR"), "/BF16.ptx")),
            DType::F16 => include_str!(concat!(env!("OUT_DIR"), "/F16.ptx")),
            _ => include_str!(concat!(env!("OUT_DIR"), "/F32.ptx")),
        };
        let kernel = self.cuda.get_or_load_custom_func(name, self.real.as_str(), code)?;
        if grid.shared_bytes > USUAL_SHARED_BYTES {
            use sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as MOST;
            kernel.set_attribute(MOST, self.shared_bytes as i32)?;
        }
        let mut pointers: Vec<_> =
            arguments.iter().map(|argument| argument.0.as_ptr().cast_mut().cast()).collect();
        let (blocks, threads) = ((grid.blocks as u32, 1, 1), (grid.threads as u32, 1, 1));
        let (shared, stream) = (grid.shared_bytes as u32, self.stream.cu_stream());
        // SAFETY: an array is freed on this stream, so after the kernel. Each kernel keeps
        // within its arrays, which running the tests under compute-sanitizer checks.
        unsafe {
            driver::launch_kernel(
                kernel.cu_function(),
                blocks,
                threads,
                shared,
                stream,
                &mut pointers,
            )?
        };
        Ok(())
    }

    /// `c = a * b`, or `c += a * b`, with sums in f32.
    pub fn multiply(&self, c: &Array, a: Factor, b: Factor, adds: bool) -> Result<()> {
        self.multiply_each(c, a, b, adds, (1, [0; 3]))
    }

    /// The same for `count` products. Each array is the first of its matrices, which begin
    /// `strides` apart.
    pub fn multiply_each(
        &self,
        c: &Array,
        a: Factor,
        b: Factor,
        adds: bool,
        (count, strides): (usize, [usize; 3]),
    ) -> Result<()> {
        use blas_sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
        use blas_sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        use blas_sys::cudaDataType::{CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F};

        let shape =
            |Factor(x, is_turned)| if is_turned { (x.cols, x.rows) } else { (x.rows, x.cols) };
        let (inner, operation) =
            (shape(a).1, |is_turned| if is_turned { CUBLAS_OP_T } else { CUBLAS_OP_N });
        assert_eq!((shape(a), shape(b)), ((c.rows, inner), (inner, c.cols)));
        for (x, stride) in [c, a.0, b.0].into_iter().zip(strides) {
            assert!((count - 1) * stride + x.size() <= x.tensor.elem_count());
        }
        let kind = |x: &Array| match x.dtype() {
            DType::BF16 => CUDA_R_16BF,
            DType::F16 => CUDA_R_16F,
            _ => CUDA_R_32F,
        };
        let (one, kept) = (1f32, f32::from(adds));
        // SAFETY: the shapes were checked above. cuBLAS is column-major, so it gets `b^T * a^T`.
        unsafe {
            blas::gemm_strided_batched_ex(
                *self.cuda.cublas_handle().handle(),
                operation(b.1),
                operation(a.1),
                c.cols as i32,
                c.rows as i32,
                inner as i32,
                (&raw const one).cast(),
                b.0.address as _,
                kind(b.0),
                b.0.cols as i32,
                strides[2] as i64,
                a.0.address as _,
                kind(a.0),
                a.0.cols as i32,
                strides[1] as i64,
                (&raw const kept).cast(),
                c.address as _,
                kind(c),
                c.cols as i32,
                strides[0] as i64,
                count as i32,
                if self.allows_tf32 { CUBLAS_COMPUTE_32F_FAST_TF32 } else { CUBLAS_COMPUTE_32F },
                blas_sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )?
        };
        Ok(())
    }
}

fn pool(stream: &CudaStream) -> Result<sys::CUmemoryPool> {
    // SAFETY: the context keeps its device open.
    Ok(unsafe { driver::device::get_mem_pool(stream.context().cu_device())? })
}
