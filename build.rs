//! With the `cuda` feature, compiles the CUDA kernels once for each type of product.

fn main() {
    println!("cargo::rerun-if-changed=src/ops/kernels/cuda");
    #[cfg(feature = "cuda")]
    {
        let nvcc = cudaforge::CudaToolkit::detect().expect("CUDA needs nvcc").nvcc_path;
        let folder = std::env::var("OUT_DIR").expect("cargo sets it");
        // Code for the oldest card that has the type. The driver compiles it for the card in hand,
        // so every card runs the same instructions.
        for (name, capability) in [("F32", 75), ("F16", 75), ("BF16", 80)] {
            let status = std::process::Command::new(&nvcc)
                .args(["-std=c++17", "-O3", "-ptx", "src/ops/kernels/cuda/all.cu", "-o"])
                .arg(format!("{folder}/{name}.ptx"))
                .args([format!("-DIN_{name}"), format!("-arch=compute_{capability}")])
                .status();
            assert!(status.is_ok_and(|status| status.success()), "nvcc failed on the kernels");
        }
    }
}
