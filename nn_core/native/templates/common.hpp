// What the headers of all models share. A change here needs a new number in the guard and the namespace.
#ifndef HLTML_COMMON_1
#define HLTML_COMMON_1

#include <algorithm>
#include <array>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace hltml {
inline namespace common_1 {

// A variable that was never set is NaN, and not a plausible zero.
inline constexpr float missing = std::numeric_limits<float>::quiet_NaN();

// A call was refused.
struct Error : std::runtime_error {
  Error(int number, const std::string& message) : std::runtime_error(message), status(number) {}
  int status;
};

// Items that lie side by side and belong to the caller: a std::vector, an array, an RVec or a pointer's.
template <class T>
class Span {
 public:
  Span() = default;
  template <class P, class = std::enable_if_t<std::is_convertible_v<P, const T*>>>
  Span(P first, size_t count) : data_(first), size_(count) {}
  Span(const std::initializer_list<T>& items) : data_(std::data(items)), size_(items.size()) {}
  template <class C, class = std::enable_if_t<std::is_convertible_v<decltype(std::data(std::declval<const C&>())), const T*>>>
  Span(const C& items) : data_(std::data(items)), size_(std::size(items)) {}

  const T* data() const { return data_; }
  size_t size() const { return size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t index) const { return data_[index]; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

// A row from one number for each of Row::variables, in that order.
template <class Row, class... Numbers>
Row row(const Numbers&... numbers) {
  static_assert(sizeof...(Numbers) == Row::variables.size(), "give one value for each variable");
  return {static_cast<float>(numbers)...};
}

// Rows from one column for each of Row::variables, as a ROOT tree holds them.
template <class Row, class First, class... Others>
std::vector<Row> rows(const First& first, const Others&... others) {
  if (((std::size(others) != std::size(first)) || ...)) throw Error(HLTML_BAD_SHAPE, "the columns differ in length");
  std::vector<Row> made(std::size(first));
  for (size_t i = 0; i < made.size(); ++i) made[i] = row<Row>(first[i], others[i]...);
  return made;
}

// Values with the last axis innermost, and their shape.
template <class Values, size_t Rank>
struct Tensor {
  Values values;
  std::array<int64_t, Rank> shape{};
};

// Memory for one thread. It is not initialised, so only the pages that are used take room.
class Workspace {
 public:
  explicit Workspace(size_t bytes) : memory_(new char[bytes]) {}
  void* get() const { return memory_.get(); }

 private:
  std::unique_ptr<char[]> memory_;
};

namespace detail {
inline int64_t least(int64_t a, int64_t b) { return std::max<int64_t>(std::min(a, b), 0); }
inline int64_t quotient(int64_t a, int64_t b) { return a > 0 && b > 0 ? a / b : 0; }

template <class T>
float* floats(T* rows) { return reinterpret_cast<float*>(rows); }

// How many steps of an object the model uses. A limit of 0 is none.
inline size_t used(int64_t steps, int64_t limit) { return static_cast<size_t>(limit ? std::min(steps, limit) : steps); }

// The number of values of a shape, as a double, which cannot overflow.
template <size_t Rank>
double count(const std::array<int64_t, Rank>& shape) {
  double product = 1;
  for (const int64_t length : shape) product *= static_cast<double>(std::max<int64_t>(length, 0));
  return product;
}

template <class T, size_t Rank>
hltml_input input(const Tensor<Span<T>, Rank>& tensor, const char* name) {
  if (count(tensor.shape) != static_cast<double>(tensor.values.size()))
    throw Error(HLTML_BAD_SHAPE, std::string("the shape of ") + name + " does not fit its number of values");
  return {tensor.values.data(), nullptr, Rank ? tensor.shape.data() : nullptr};
}

template <size_t Rank>
float* output(Tensor<std::vector<float>, Rank>& tensor, const std::array<int64_t, Rank>& shape) {
  if (count(shape) > 1e12) throw Error(HLTML_TOO_LONG, "an output would be absurdly large");
  tensor.shape = shape;
  tensor.values.resize(static_cast<size_t>(count(shape)));
  return tensor.values.data();
}
}  // namespace detail

}  // namespace common_1
}  // namespace hltml
#endif
