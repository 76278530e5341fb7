// What ten times the batch, the tape or the file costs in time and in memory.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>

#include "../problems.hpp"
#include "../process.hpp"
#include "subjects.hpp"

namespace bench {
namespace {

/// Readies some work at `scale` times its least size.
using Scalable = std::function<std::function<void()>(int scale)>;

struct Expense {
  double seconds = std::numeric_limits<double>::infinity();  ///< of the quickest call
  double bytes = 0;                                          ///< how far the calls raised the resident memory
};

Expense expense_of(const std::function<void()>& work) {
  release_cached_memory();
  malloc_trim(0);
  reset_peak_resident_bytes();
  const double before = peak_resident_bytes();
  Expense expense;
  double spent = 0;
  for (int call = 0; call < 4 || spent < 0.1; ++call) {
    const double seconds = seconds_of(work);
    expense.seconds = std::min(expense.seconds, seconds);
    spent += seconds;
  }
  expense.bytes = peak_resident_bytes() - before;
  return expense;
}

void compare_scales(std::string_view what, const Scalable& make) {
  const Expense one = expense_of(make(1));
  const Expense ten = expense_of(make(10));
  // Under a megabyte, the ratio would show only how pages happen to fall.
  const std::string memory = one.bytes < 1e6 ? "" : fmt::format("{:.1f}x", ten.bytes / one.bytes);
  fmt::print("| {:<20} | {:>8.2f} | {:>8.2f} | {:>5.1f}x | {:>6.1f} | {:>6.1f} | {:>6} |\n", what,
             one.seconds * 1e3, ten.seconds * 1e3, ten.seconds / one.seconds, one.bytes / 1e6,
             ten.bytes / 1e6, memory);
  std::fflush(stdout);
}

void scale_batch(const char* name, int first_scale = 1) {
  compare_scales(fmt::format("batch of {}{}", name, first_scale == 1 ? "" : ", again"), [&](int scale) {
    const auto problem = std::make_shared<Problem>(make_problem(name));
    for (Tensors* batches : {&problem->x, &problem->y})
      *batches = {concat(Tensors(first_scale, concat(Tensors(batches->begin(), batches->begin() + scale))))};
    return compile([problem] { problem->step(0); });
  });
}

void scale_tape() {
  const auto chain_of = [](int scale) { return [scale] { chain_step(30'000 * scale); }; };
  compare_scales("tape", chain_of);
  compare_scales("tape, compiled", [&](int scale) { return compile(chain_of(scale)); });
}

void scale_files(const std::filesystem::path& folder) {
  const auto subjects_at = [&](int scale) {
    return file_subjects({{2 * scale, 499, 501}, DType::float32, folder});
  };
  const std::vector<Subject> all = subjects_at(1);
  for (std::size_t i = 0; i < all.size(); ++i) {
    compare_scales(all[i].name, [&](int scale) {
      const Subject subject = subjects_at(scale)[i];
      const Tensors operands = subject.inputs(DType::float32);
      if (subject.prepare) subject.prepare(operands);
      return [=] { subject.f(operands); };
    });
  }
  // What the caches alone do to the ratio, at the sizes of those files.
  compare_scales("memcpy, to compare", [](int scale) {
    const std::size_t bytes = std::size_t{2'000'000} * static_cast<std::size_t>(scale);
    return [from = std::string(bytes, 'a'), to = std::string(bytes, 'b')]() mutable { to.assign(from); };
  });
}

}  // namespace
}  // namespace bench

int main() try {
  using namespace bench;
  fmt::print("The target for each ratio is at most 12x.\n\n");
  fmt::print("| {:<20} | {:>8} | {:>8} | {:>6} | {:>6} | {:>6} | {:>6} |\n", "ten times the", "ms", "then",
             "ratio", "MB", "then", "ratio");
  fmt::print("|{0:-<22}|{0:-<10}|{0:-<10}|{0:-<8}|{0:-<8}|{0:-<8}|{0:-<8}|\n", "");
  for (const char* name : {"mlp", "cnn", "lstm", "gpt"}) scale_batch(name);
  scale_batch("cnn", 8);  // from a batch that has outgrown the cache
  scale_tape();
  std::string folder = std::filesystem::temp_directory_path() / "gradtape_scaling_XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw Error(fmt::format("cannot create {}", folder));
  scale_files(folder);
  std::filesystem::remove_all(folder);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
