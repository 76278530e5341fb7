#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <gradtape/creation.hpp>
#include <gradtape/detail/input_file.hpp>
#include <gradtape/format.hpp>
#include <limits>
#include <system_error>

#include "cpu/threads.hpp"

namespace gradtape::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read straight into tensors");

constexpr std::size_t read_chunk_bytes = 1 << 16;
constexpr Index least_bytes_per_thread = 1 << 17;

float from_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13U;
  // In a float's fields the exponent is 112 too small, for subnormals as well.
  const float value = (bits & 0x7C00U) == 0x7C00U ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                  : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

template <class T>
std::span<char> raw_bytes(std::span<T> values) {
  return {reinterpret_cast<char*>(values.data()), values.size_bytes()};
}

template <class T>
T byte_swapped(T value) {
  auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

/// Reads on from a regular file's position with several threads, since copying from the system's cache takes
/// one of them longer than the memory needs. Returns how many bytes came without a gap: 0 on any failure.
std::size_t read_in_shares(int descriptor, std::span<char> out, int team) {
  const off_t start = ::lseek(descriptor, 0, SEEK_CUR);
  if (start < 0) return 0;
  std::vector<Index> gaps(static_cast<std::size_t>(team), std::ssize(out));
  cpu::in_parallel(team, [&](int thread, int threads) {
    const Range own = cpu::share_of(std::ssize(out), 4096, thread, threads);
    const ssize_t count = ::pread(descriptor, out.data() + own.begin, own.end - own.begin, start + own.begin);
    if (count < own.end - own.begin) gaps[thread] = own.begin + std::max<Index>(count, 0);
  });
  const Index count = *std::min_element(gaps.begin(), gaps.end());
  return ::lseek(descriptor, start + count, SEEK_SET) < 0 ? 0 : static_cast<std::size_t>(count);
}

}  // namespace

StoredType stored_type(DType dtype) {
  if (dtype == DType::boolean) return {StoredType::boolean, 1};
  if (dtype == DType::uint8) return {StoredType::unsigned_integer, 1};
  return {is_floating(dtype) ? StoredType::floating : StoredType::signed_integer, size_of(dtype)};
}

InputFile::InputFile(std::string_view call, const std::filesystem::path& path)
    : prefix_(fmt::format("{}: {}", call, path.string())),
      descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot open it: " + std::generic_category().message(errno));
  struct stat status {};
  if (::fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::fail(std::string_view problem) const { throw Error(fmt::format("{}: {}", prefix_, problem)); }

std::uint64_t InputFile::remaining() const {
  if (size_ < 0) fail("it is not a regular file");
  const auto size = static_cast<std::uint64_t>(size_);
  return size - std::min(size, position_);
}

void InputFile::require(std::uint64_t bytes, std::string_view what) const {
  if (bytes <= remaining()) return;
  fail(fmt::format("{} needs {} bytes but the file ends after {}", what, bytes, remaining()));
}

std::uint64_t InputFile::bytes_of(const Shape& shape, StoredType type, std::string_view what) const {
  auto bytes = static_cast<std::int64_t>(type.bytes);
  bool empty = false;
  for (const std::int64_t size : shape) {
    empty = empty || size == 0;
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      fail(fmt::format("{} has the impossible shape {}", what, shape));
    }
  }
  return empty ? 0 : static_cast<std::uint64_t>(bytes);
}

std::size_t InputFile::read_some(std::span<char> out) {
  const auto bytes = static_cast<double>(out.size());
  const int team = size_ < 0 ? 1 : cpu::threads_for(bytes / 16, std::ssize(out) / least_bytes_per_thread);
  if (const std::size_t count = team > 1 ? read_in_shares(descriptor_, out, team) : 0) return count;
  while (true) {
    const ssize_t count = ::read(descriptor_, out.data(), out.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) fail("cannot read it: " + std::generic_category().message(errno));
  }
}

void InputFile::fill(std::span<char> out, std::string_view what) {
  constexpr std::size_t most_at_once = 1 << 30;
  while (!out.empty()) {
    const std::size_t count = read_some(out.first(std::min(out.size(), most_at_once)));
    if (count == 0) fail(fmt::format("the file ends in the middle of {}, after {} bytes", what, position_));
    position_ += count;
    out = out.subspan(count);
  }
}

std::string InputFile::read_bytes(std::uint64_t count, std::string_view what) {
  require(count, what);
  std::string bytes(count, '\0');
  fill(bytes, what);
  return bytes;
}

std::uint64_t InputFile::read_unsigned(std::size_t bytes, std::string_view what) {
  require(bytes, what);
  std::uint64_t value = 0;
  fill(raw_bytes(std::span<std::uint64_t>(&value, 1)).first(bytes), what);
  return value;
}

std::string InputFile::read_rest(std::uint64_t limit) {
  const auto check = [&](std::uint64_t bytes) {
    if (bytes > limit) fail(fmt::format("the file is over the limit of {} bytes", limit));
  };
  std::string bytes;
  if (size_ >= 0) {
    check(remaining());
    bytes = read_bytes(remaining(), "the text");
  }
  std::string chunk(read_chunk_bytes, '\0');
  while (const std::size_t count = read_some(chunk)) {
    check(bytes.size() + count);
    bytes.append(chunk, 0, count);
  }
  return bytes;
}

template <class Bits, class Convert>
Tensor InputFile::read_converted(const Shape& shape, bool big_endian, std::string_view what,
                                 Convert convert) {
  using T = decltype(convert(Bits{}));
  return generate<T>(shape, [&](std::span<T> out) {
    std::vector<Bits> chunk;
    for (; !out.empty(); out = out.subspan(chunk.size())) {
      chunk.resize(std::min(out.size(), read_chunk_bytes / sizeof(Bits)));
      fill(raw_bytes(std::span(chunk)), what);
      if (big_endian) std::transform(chunk.begin(), chunk.end(), chunk.begin(), byte_swapped<Bits>);
      std::transform(chunk.begin(), chunk.end(), out.begin(), convert);
    }
  });
}

Tensor InputFile::read_tensor(const Shape& shape, StoredType type, std::string_view what) {
  require(bytes_of(shape, type, what), what);
  const auto converted = [&]<class Bits>(Bits /*tag*/, auto convert) {
    return read_converted<Bits>(shape, type.big_endian, what, convert);
  };
  const auto widened = [&]<class Bits>(Bits tag) {
    return converted(tag, [](Bits value) { return std::int64_t{value}; });
  };
  const auto unchanged = [&]<class T>(T tag) {
    if (type.big_endian && sizeof(T) > 1) return converted(tag, [](T value) { return value; });
    return generate<T>(shape, [&](std::span<T> out) { fill(raw_bytes(out), what); });
  };

  switch (type.kind) {
    case StoredType::boolean: return converted(std::uint8_t{}, [](std::uint8_t byte) { return byte != 0; });
    case StoredType::bfloat: return converted(std::uint16_t{}, from_bfloat16);
    case StoredType::floating:
      if (type.bytes == 2) return converted(std::uint16_t{}, from_float16);
      return type.bytes == 4 ? unchanged(float{}) : unchanged(double{});
    case StoredType::signed_integer:
      if (type.bytes == 1) return widened(std::int8_t{});
      if (type.bytes == 2) return widened(std::int16_t{});
      return type.bytes == 4 ? widened(std::int32_t{}) : unchanged(std::int64_t{});
    case StoredType::unsigned_integer: break;
  }
  if (type.bytes == 1) return unchanged(std::uint8_t{});
  if (type.bytes == 2) return widened(std::uint16_t{});
  if (type.bytes == 4) return widened(std::uint32_t{});
  return converted(std::uint64_t{}, [&](std::uint64_t value) {
    if (value > std::uint64_t{std::numeric_limits<std::int64_t>::max()}) {
      fail(fmt::format("{} holds {}, which is too large for int64", what, value));
    }
    return static_cast<std::int64_t>(value);
  });
}

}  // namespace gradtape::detail
