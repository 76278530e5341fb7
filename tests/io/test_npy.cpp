#include "file_bytes.hpp"
#include "testing.hpp"

using namespace gradtape;
using namespace gradtape::testing;

namespace {

std::string npy_bytes(int version, const std::string& header, const std::string& data) {
  const std::string length = bytes_of<std::uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + static_cast<char>(version) + '\0' + length + header + data;
}

Tensor load_array(std::string_view descr, std::string_view shape, const std::string& data,
                  bool fortran = false, int version = 1) {
  const TempDir folder;
  const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", descr,
                                         fortran ? "True" : "False", shape);
  return load_npy(folder.write("x.npy", npy_bytes(version, header, data)));
}

}  // namespace

TEST_CASE("save_npy writes the bytes that NumPy writes") {
  const TempDir folder;
  save_npy(folder / "x.npy", transpose(tensor({{1, 2, 3}, {4, 5, 6}})));
  const std::string header =
      fmt::format("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }");
  CHECK(file_contents(folder / "x.npy") == npy_bytes(1, header, bytes_of<float>({1, 4, 2, 5, 3, 6})));
}

TEST_CASE("npy keeps every dtype and shape") {
  const TempDir folder;
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int64, DType::float32, DType::float64}) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 4}}) {
      const Tensor x = astype(rand(shape) * 200, dtype);
      save_npy(folder / "x.npy", x);
      CHECK_SAME_BITS(load_npy(folder / "x.npy"), x);
    }
  }
}

TEST_CASE("load_npy reads each version, byte order and axis order") {
  for (const int version : {1, 2, 3}) {
    CHECK_SAME_BITS(load_array("'<f8'", "()", bytes_of<double>({0.1}), false, version),
                    tensor(0.1, DType::float64));
  }
  CHECK_SAME_BITS(load_array("'>f4'", "(2,)", bytes_of<float>({1.5, -2}, true)), tensor({1.5, -2}));
  CHECK_SAME_BITS(load_array("'>i2'", "(1L, 1L)", bytes_of<std::int16_t>({-300}, true)),
                  tensor({{-300}}, DType::int64));
  CHECK_SAME_BITS(load_array("\"<f2\"", "()", bytes_of<std::uint16_t>({0x3E00})), tensor(1.5));
  CHECK_CLOSE(load_array("'|u1'", "(2, 3)", "\1\4\2\5\3\6", true), {{1, 2, 3}, {4, 5, 6}});
  CHECK_CLOSE(load_array("'|u1'", "(2, 2, 2)", "\1\2\3\4\5\6\7\10", true),
              {{{1, 5}, {3, 7}}, {{2, 6}, {4, 8}}});
}

TEST_CASE("load_npy refuses what is not an array of numbers") {
  CHECK_ERROR(load_array("'|O'", "(1,)", "pickle"), "Python objects");
  CHECK_ERROR(load_array("[('a', '<f4')]", "(1,)", "1234"), "records");
  CHECK_ERROR(load_array("'<c8'", "()", "12345678"), "'<c8' is not supported");
  CHECK_ERROR(load_array("'<f16'", "()", ""), "'<f16' is not supported");
  CHECK_ERROR(load_array("'<f4'", "(1000000, 1000000)", "1234"),
              "needs 4000000000000 bytes but the file ends after 4");
  CHECK_ERROR(load_array("'<f4'", "(-1,)", ""), "impossible shape");
  CHECK_ERROR(load_array("'<f4'", "(2 3)", ""), "no valid 'shape'");
  CHECK_ERROR(load_array("'<f4'", "()", "1234", false, 4), "version 4.0");
  const TempDir folder;
  CHECK_ERROR(load_npy(folder.write("x.npz", "PK\3\4 and more")), "zip archive");
  CHECK_ERROR(load_npy(folder.write("x.npy", "1,2,3,4,5")), "not an npy file");
}

TEST_CASE("threads share the reading of a large file, and leave it at the right place") {
  const TempDir folder;
  const NamedTensors saved{{"a", rand({300'001})}, {"b", rand({7})}, {"c", rand({200'003})}};
  save(folder / "x.safetensors", saved);
  save_npy(folder / "x.npy", saved.at("a"));
  const int usual = num_threads();
  set_num_threads(3);
  CHECK_SAME_BITS(load_npy(folder / "x.npy"), saved.at("a"));
  for (const auto& [name, x] : load(folder / "x.safetensors")) CHECK_SAME_BITS(x, saved.at(name));
  set_num_threads(usual);
}
