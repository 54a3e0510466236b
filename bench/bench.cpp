#include "bench.h"

#include <algorithm>
#include <cstdlib>
#include <ostream>

#include "call_costs.h"
#include "cases.h"
#include "compile_time.h"
#include "measure.h"
#include "products.h"
#include "reference.h"
#include "support/text.h"
#include "tegula/stream.h"

namespace tegula::bench {
namespace {

constexpr std::string_view calls_name = "call costs", compile_name = "compile time";
constexpr int naive_block = 256;
constexpr size_t name_width = 36, column_width = 11;

void check_result(const Case& each, const Arrays& arrays, const char* who) {
  for (double position : {0.0, 0.37, 1.0}) {
    Arrays part = each.sample(arrays, position);
    double error = reference::error_of(part.back(), each.reference(part));
    // The naive kernels add thousands of terms in a row.
    if (error > 4 * reference::tolerance(each.dtype))
      fail(who, " is wrong for ", each.name, ": its error is ", fixed(error, 6));
  }
}

Speed measure(const Case& each) {
  Arrays arrays;
  int64_t bytes = 0;
  for (const Shape& shape : each.shapes) {
    bytes += arrays.emplace_back(random_array(shape, each.dtype, arrays.size())).element_count() * size_of(each.dtype);
  }
  int64_t free_before = free_device_bytes();
  each.run(arrays);
  check_result(each, arrays, "Tegula");
  int64_t extra_bytes = free_before - free_device_bytes();

  arrays.back() = random_array(each.shapes.back(), each.dtype, 0);
  auto naive = load_cuda(
      cat(R"(extern "C" __global__ void entry(const T* a, const T* b, const T* c, T* out, long long rows, long long cols) {
    long long n = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (n >= )",
          each.naive_threads, ") return;\n", each.naive, "\n}"),
      each.dtype, naive_block);
  std::array pointers{arrays[0].data(), arrays[1].data(), arrays.end()[-2].data(), arrays.back().data()};
  int64_t rows = arrays.back().size(0), cols = arrays.back().size(-1);
  std::array<void*, 6> parameters{pointers.data(), &pointers[1], &pointers[2], &pointers[3], &rows, &cols};
  auto run_naive = [&] { naive->launch(ceil_div(each.naive_threads, naive_block), parameters.data(), nullptr); };
  run_naive();
  check_result(each, arrays, "the naive kernel");

  Array from = random_array({bytes / 8}, f32, 9), to = Array::empty({bytes / 8}, f32, Device::cuda());

  std::vector<double> times = time_on_gpu({[&] { each.run(arrays); }, [&] { copy(from, to); }, run_naive});
  return {each.name, bytes, times[0], times[1], times[2], extra_bytes};
}

void print_row(std::ostream& out, const std::string& name, const std::vector<std::string>& cells) {
  out << padded(name, name_width);
  for (size_t i = 0; i < cells.size(); ++i) out << padded(cells[i], i + 1 < cells.size() ? column_width : 0);
  out << std::endl;
}

std::string billions_a_second(int64_t count, double microseconds) {
  return fixed(static_cast<double>(count) / microseconds / 1e3, 0);
}

}  // namespace

Results run(const std::string& filter, std::ostream& progress) {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [&](const Case& each) { return each.name.find(filter) == std::string::npos; });
  std::vector<ProductCase> products = product_cases();
  std::erase_if(products, [&](const ProductCase& each) { return each.name.find(filter) == std::string::npos; });
  bool measures_calls = calls_name.find(filter) != std::string::npos;
  bool needs_gpu = !cases.empty() || !products.empty() || measures_calls;
  if (compile_name.find(filter) != std::string::npos) {
    progress << cat("from tracing to CUDA: ", fixed(compile_milliseconds(1), 1), " ms for attention, ",
                    fixed(compile_milliseconds(10), 1), " ms for ten times its steps\n");
    if (!needs_gpu) return {};
  }
  if (!needs_gpu)
    fail("no benchmark's name contains '", filter, "'; try an operation, a type, '", calls_name, "' or '", compile_name,
         '\'');
  // The driver keeps NVRTC's results too, which would make the first call look faster than it is.
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  const cuda::Gpu& gpu = cuda::Gpu::get(0);
  cuda::UsingGpu scope(gpu);
  Results results{gpu.name, {}, {}};
  progress << gpu.name << '\n';
  if (measures_calls) {
    const CallCosts& calls = results.calls.emplace(measure_call_costs());
    progress << cat("first call with an empty cache: ", fixed(calls.cold_first_call_ms, 0), " ms\nlater calls: Kernel ",
                    fixed(calls.kernel_us, 2), " us, ops::add ", fixed(calls.operation_us, 2), " us, cuLaunchKernel ",
                    fixed(calls.bare_launch_us, 2), " us\n");
  }
  if (!cases.empty()) print_row(progress, "", {"us", "GB/s", "copy GB/s", "of copy", "naive", "extra bytes"});
  for (const Case& each : cases) {
    const Speed& speed = results.speeds.emplace_back(measure(each));
    print_row(progress, speed.name,
              {fixed(speed.tegula_us, 1), billions_a_second(speed.bytes, speed.tegula_us),
               billions_a_second(speed.bytes, speed.copy_us), fixed(speed.copy_us / speed.tegula_us, 3),
               fixed(speed.copy_us / speed.naive_us, 3), cat(speed.extra_bytes)});
  }
  if (!products.empty()) print_row(progress, "", {"us", "TFLOP/s", "cuBLAS", "of cuBLAS"});
  for (const ProductCase& each : products) {
    const auto& [name, flops, tegula_us, peer_us] = results.products.emplace_back(each.measure());
    print_row(progress, name,
              {fixed(tegula_us, 1), billions_a_second(flops / 1000, tegula_us),
               billions_a_second(flops / 1000, peer_us), fixed(peer_us / tegula_us, 3)});
  }
  return results;
}

std::string to_json(const Results& results) {
  auto field = [](const char* name, double value) { return cat('"', name, "\": ", fixed(value, 3)); };
  std::vector<std::string> speeds;
  for (const Speed& speed : results.speeds) {
    speeds.push_back(cat("\n    {\"name\": \"", speed.name, "\", \"bytes\": ", speed.bytes, ", ",
                         field("tegula_us", speed.tegula_us), ", ", field("copy_us", speed.copy_us), ", ",
                         field("naive_us", speed.naive_us), ", \"extra_bytes\": ", speed.extra_bytes, '}'));
  }
  std::vector<std::string> products;
  for (const ProductSpeed& speed : results.products) {
    products.push_back(cat("\n    {\"name\": \"", speed.name, "\", \"flops\": ", speed.flops, ", ",
                           field("tegula_us", speed.tegula_us), ", ", field("cublas_us", speed.peer_us), '}'));
  }
  std::string calls = "null";
  if (const auto& costs = results.calls) {
    calls = cat('{', field("cold_first_call_ms", costs->cold_first_call_ms), ", ", field("kernel_us", costs->kernel_us),
                ", ", field("operation_us", costs->operation_us), ", ", field("bare_launch_us", costs->bare_launch_us),
                '}');
  }
  return cat("{\n  \"card\": \"", results.card, "\",\n  \"calls\": ", calls, ",\n  \"speeds\": [", joined(speeds, ","),
             "\n  ],\n  \"products\": [", joined(products, ","), "\n  ]\n}\n");
}

}  // namespace tegula::bench
