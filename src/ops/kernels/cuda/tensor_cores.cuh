// The three instructions that attention needs. All cards from the T4 on have these shapes.
#pragma once
#include "common.cuh"

#if defined(IN_BF16)
#define OPERANDS ".bf16.bf16"
#else
#define OPERANDS ".f16.f16"
#endif

// `[16, 8] += [16, 8] * [8, 8]`
INLINE void multiply_add(float *sum, uint upper, uint lower, uint b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32" OPERANDS ".f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(upper), "r"(lower), "r"(b));
}

// Four matrices of 8 x 8 from shared memory. Each lane names one of their rows.
INLINE uint4 load_quarters(const Real *row) {
    uint4 quarters;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(quarters.x), "=r"(quarters.y), "=r"(quarters.z), "=r"(quarters.w)
                 : "r"(uint(__cvta_generic_to_shared(row))));
    return quarters;
}

INLINE uint4 load_quarters_transposed(const Real *row) {
    uint4 quarters;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(quarters.x), "=r"(quarters.y), "=r"(quarters.z), "=r"(quarters.w)
                 : "r"(uint(__cvta_generic_to_shared(row))));
    return quarters;
}
