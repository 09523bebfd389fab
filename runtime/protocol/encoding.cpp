#include <bit>
#include <cstring>
#include <type_traits>

#include "model/error.hpp"
#include "model/version.hpp"
#include "protocol/messages.hpp"

namespace clsel {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and buffers travel as they lie in memory");

const std::string greeting = fmt::format("clsel {} protocol 6\n", version());

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept Sequence = requires(T items) {
  items.emplace_back();
};

class Writer {
 public:
  std::string bytes{greeting};

  template <Number T>
  void put(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(const std::string& text) {
    put(std::uint64_t{text.size()});
    bytes += text;
  }
  template <class T, std::size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <Sequence T>
  void put(const T& items) {
    put(std::uint64_t{items.size()});
    for (const auto& item : items) put(item);
  }
  template <class T>
  void put(const std::shared_ptr<const T>& value) {
    put(value != nullptr);
    if (value) put(*value);
  }
  template <class... Ts>
  void put(const std::variant<Ts...>& value) {
    put(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& held) { this->put(held); }, value);
  }
  template <HasFields T>
  void put(const T& value) {
    std::apply([&](const auto&... field) { (put(field), ...); }, value.fields());
  }
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <Number T>
  void get(T& value) {
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
  }
  void get(bool& value) { value = take(1)[0] != 0; }
  void get(std::string& text) { text = take(count()); }
  template <class T, std::size_t N>
  void get(std::array<T, N>& items) {
    for (T& item : items) get(item);
  }
  template <class T>
  void get(std::shared_ptr<const T>& value) {
    if (take(1)[0] == 0) return;
    const auto made = std::make_shared<T>();
    get(*made);
    value = made;
  }
  template <Sequence T>
  void get(T& items) {
    for (std::uint64_t n = count(); n > 0; --n) get(items.emplace_back());
  }
  template <class... Ts>
  void get(std::variant<Ts...>& value) {
    std::uint8_t wanted = 0;
    get(wanted);
    std::uint8_t position = 0;
    if (!((position++ == wanted && (get(value.template emplace<Ts>()), true)) || ...)) damaged();
  }
  template <HasFields T>
  void get(T& value) {
    std::apply([&](auto&... field) { (get(field), ...); }, value.fields());
  }

  void expect_end() const {
    if (!rest_.empty()) damaged();
  }

 private:
  [[noreturn]] static void damaged() { fail(Fault::failed, "a message between clsel's processes is damaged"); }

  std::string_view take(std::uint64_t bytes) {
    if (bytes > rest_.size()) damaged();
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  std::uint64_t count() {
    std::uint64_t n = 0;
    get(n);
    if (n > rest_.size()) damaged();
    return n;
  }

  std::string_view rest_;
};

}  // namespace

std::string encode(const Message& message) {
  Writer writer;
  writer.put(message);
  return std::move(writer.bytes);
}

Message decode(std::string_view bytes) {
  if (!bytes.starts_with(greeting)) {
    const std::string_view theirs = bytes.substr(0, std::min<std::size_t>(bytes.find('\n'), 64));
    fail(Fault::failed, "this process is {}, but its peer is {}; install one version on all nodes",
         greeting.substr(0, greeting.size() - 1), theirs.starts_with("clsel ") ? theirs : "something else");
  }
  Reader reader(bytes.substr(greeting.size()));
  Message message;
  reader.get(message);
  reader.expect_end();
  return message;
}

}  // namespace clsel
