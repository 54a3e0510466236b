// Hashes of what an NVIDIA H200 gave for the probes in instructions_test.cpp. To record a new probe, run it on a Hopper
// GPU: its failure prints the line to add.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tegula {

inline const std::map<std::string, uint64_t> recorded_results{
    {"box load rows of 128", 0x911faf414041844},
    {"box load rows of 32", 0xecf44864cd529c1d},
    {"box load rows of 64", 0xa78a9bac0d069add},
    {"box store rows of 128", 0x3b683f8628b7a976},
    {"box store rows of 32", 0x3a49a498547be72d},
    {"box store rows of 64", 0xd0e36162370c8028},
    {"bulk reduce f16", 0xa48839491d93d986},
    {"bulk reduce f32", 0x8a6f87e91b6e729d},
    {"bulk reduce i32", 0x8a6f87e91b6e729d},
    {"cp.async with an mbarrier", 0xc055425e0b4654e6},
    {"ldmatrix", 0x64ef3d25298d16dd},
    {"ldmatrix.trans", 0x3355a04eb2be801f},
    {"mma bf16", 0xeace84a28db2e1c7},
    {"mma e4m3", 0x3bb6fbad38476726},
    {"mma e5m2", 0x3bb6fbad38476726},
    {"mma f16", 0xeace84a28db2e1c7},
    {"mma f32", 0xc9ce4d5f384e7fa9},
    {"mma f64", 0xd6dab47b6972241b},
    {"mma i8", 0x3bb6fbad38476726},
    {"stmatrix", 0xe62a3541a82a61ff},
    {"stmatrix.trans", 0xf3411a49122761d5},
    {"wgmma bf16 rows of 128 transposed from registers", 0x898e4d1ed1ef93f9},
    {"wgmma bf16 rows of 128", 0x5219e44b443f2c1d},
    {"wgmma bf16 rows of 32", 0xaac7ac1a23eb90a9},
    {"wgmma bf16 rows of 64", 0xdbed45b3e2ceb029},
    {"wgmma e4m3 rows of 128 from registers", 0xc9d7bef5a55d4de1},
    {"wgmma e5m2 rows of 64", 0xbc91ae5cc73a91e3},
    {"wgmma f16 rows of 128 transposed", 0xa24c8284d73ce54a},
    {"wgmma f16 rows of 32 transposed", 0x2225443c2017251b},
    {"wgmma f16 rows of 64 transposed", 0xdc4a8115c5388304},
    {"wgmma f32 rows of 128 from registers", 0xe602025218e1f041},
    {"wgmma i8 rows of 128", 0xb74cbc02b9d4db62},

};

}  // namespace tegula
