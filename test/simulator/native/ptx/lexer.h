// Splits PTX into tokens, and reads numbers and the declarations of variables.
#pragma once

#include <cctype>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "code.h"

namespace sim::ptx {

inline bool isWordCharacter(char c) { return isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.'; }

inline bool isNumber(std::string_view token) { return isdigit(token[0]) || token[0] == '-'; }

// numberIn reads an integer, or the bits of a float that is written as 0f3F800000 or 0d3FF0000000000000.
inline std::optional<u64> numberIn(std::string_view token) {
  if (token.back() == 'U') token.remove_suffix(1);
  bool isFloat = token.size() > 2 && token[0] == '0' && strchr("fFdD", token[1]);
  char* end;
  u64 value = isFloat ? strtoull(token.data() + 2, &end, 16) : strtoull(token.data(), &end, 0);
  if (end != token.data() + token.size()) return std::nullopt;
  return value;
}

// Lexer reads a text that ends with a zero byte. A token is a word with its dots, or one other character.
class Lexer {
 public:
  explicit Lexer(const char* text) : at_(text) {}

  std::string_view next() {
    while (isspace(*at_) || (at_[0] == '/' && at_[1] == '/')) {
      at_ = isspace(*at_) ? at_ + 1 : strchrnul(at_, '\n');
    }
    if (!*at_) throw Fault{kInvalidPtx, "the PTX ends too soon"};
    const char* start = at_++;
    if (isWordCharacter(*start) || *start == '-') {
      // "::" belongs to qualifiers such as .L1::no_allocate.
      while (isWordCharacter(*at_) || (at_[0] == ':' && at_[1] == ':')) at_ += *at_ == ':' ? 2 : 1;
    }
    return {start, size_t(at_ - start)};
  }

  std::string_view peek() const { return Lexer(at_).next(); }

  // take consumes the next token if it is that one.
  bool take(std::string_view token) {
    if (peek() != token) return false;
    next();
    return true;
  }

  u64 number() {
    std::string_view token = next();
    std::optional<u64> value = numberIn(token);
    if (!value) throw Fault{kInvalidPtx, std::string(token) + " is not a number"};
    return *value;
  }

  void skipPast(char end) {
    at_ = strchrnul(at_, end);
    if (*at_) at_++;
  }

 private:
  const char* at_;
};

// Declaration is a variable or a parameter, as in ".shared .align 16 .b8 name[64]".
struct Declaration {
  std::string_view name;
  bool shared = false;
  u32 alignment = 1;
  u32 elementSize = 1;
  u32 size = 0;  // zero for an array with no length

  explicit Declaration(Lexer& in) {
    for (name = in.next(); name[0] == '.'; name = in.next()) {
      if (name == ".align") alignment = in.number();
      if (name == ".shared") shared = true;
      if (std::optional<Type> type = typeNamed(name.substr(1))) elementSize = type->bits / 8;
    }
    alignment = std::max(alignment, elementSize);
    size = elementSize;
    while (in.take("[")) {
      size *= in.peek() == "]" ? 0 : in.number();
      in.skipPast(']');
    }
  }

  // placeAfter returns the variable's offset if it follows others that end there, and moves the end past it.
  u32 placeAfter(u32& end) const {
    u32 offset = (end + alignment - 1) / alignment * alignment;
    end = offset + size;
    return offset;
  }
};

}  // namespace sim::ptx
