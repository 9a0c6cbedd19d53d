// SmallVector, a vector that needs no allocation while it is short. Shapes and lists of operands are made of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <type_traits>

namespace hb {

// The subset of std::vector that graphs use, with up to kInline items stored inline. A language model makes a graph for
// every token, and with std::vector half of that time went to allocating shapes and lists of operands.
//
// Unlike with std::vector, a move or a swap invalidates pointers to the items.
template <class T, size_t kInline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t count, T item = T()) { resize(count, item); }
  template <std::forward_iterator From>
  SmallVector(From first, From last) {
    assign(first, last);
  }
  SmallVector(std::initializer_list<T> items) : SmallVector(items.begin(), items.end()) {}
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { Take(other); }
  ~SmallVector() { Release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (is_inline() && other.is_inline()) {
      std::memcpy(room_, other.room_, sizeof room_);
      size_ = other.size_;
    } else {
      assign(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    Release();
    Take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& at(size_t index) { return data_[Checked(index)]; }
  const T& at(size_t index) const { return data_[Checked(index)]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) Grow(capacity);
  }
  void clear() { size_ = 0; }
  void resize(size_t count, T item = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = item;
    size_ = count;
  }
  void assign(size_t count, T item) {
    clear();
    resize(count, item);
  }
  template <std::forward_iterator From>
  void assign(From first, From last) {
    reserve(std::distance(first, last));
    for (size_ = 0; first != last; ++first) data_[size_++] = static_cast<T>(*first);
  }

  void push_back(T item) { emplace_back(item); }
  T& emplace_back(T item = T()) {
    reserve(size_ + 1);
    return data_[size_++] = item;
  }
  void pop_back() { --size_; }
  T* insert(const T* place, size_t count, T item) {
    T* gap = OpenGap(place, count);
    std::fill_n(gap, count, item);
    return gap;
  }
  T* insert(const T* place, T item) { return insert(place, 1, item); }
  T* insert(const T* place, std::initializer_list<T> items) { return insert(place, items.begin(), items.end()); }
  // The inserted range must not lie in this vector.
  template <std::forward_iterator From>
  T* insert(const T* place, From first, From last) {
    T* gap = OpenGap(place, std::distance(first, last));
    std::copy(first, last, gap);
    return gap;
  }
  T* erase(const T* first, const T* last) {
    T* gap = data_ + (first - data_);
    std::memmove(gap, last, (end() - last) * sizeof(T));
    size_ -= last - first;
    return gap;
  }
  T* erase(const T* place) { return erase(place, place + 1); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator<(const SmallVector& a, const SmallVector& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }
  template <class Predicate>
  friend void EraseIf(SmallVector& items, const Predicate& unwanted) {
    items.erase(std::remove_if(items.begin(), items.end(), unwanted), items.end());
  }

 private:
  T* room() { return reinterpret_cast<T*>(room_); }
  bool is_inline() const { return capacity_ == kInline; }
  size_t Checked(size_t index) const {
    if (index >= size_) throw std::out_of_range("an index is beyond the end of a list");
    return index;
  }
  void Release() {
    if (!is_inline()) std::allocator<T>().deallocate(data_, capacity_);
  }
  void Take(SmallVector& other) {
    std::memcpy(room_, other.room_, sizeof room_);
    data_ = other.is_inline() ? room() : other.data_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.data_ = other.room();
    other.size_ = 0;
    other.capacity_ = kInline;
  }
  [[gnu::noinline]] void Grow(size_t needed) {
    const size_t capacity = std::max(needed, 2 * size_);
    T* larger = std::allocator<T>().allocate(capacity);
    std::memcpy(larger, data_, size_ * sizeof(T));
    Release();
    data_ = larger;
    capacity_ = capacity;
  }
  T* OpenGap(const T* place, size_t count) {
    const size_t index = place - data_;
    reserve(size_ + count);
    std::memmove(data_ + index + count, data_ + index, (size_ - index) * sizeof(T));
    size_ += count;
    return data_ + index;
  }

  T* data_ = room();
  size_t size_ = 0, capacity_ = kInline;
  alignas(T) std::byte room_[kInline * sizeof(T)] = {};
};

}  // namespace hb
