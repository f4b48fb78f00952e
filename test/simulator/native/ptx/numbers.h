// PTX's types, and the conversions between a register's bits and the number that they stand for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <string_view>

#include "../common.h"

namespace sim::ptx {

enum class Kind : u8 { None, Predicate, Unsigned, Signed, Float, BrainFloat };

constexpr u64 lowBits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

struct Type {
  Kind kind = Kind::None;
  u8 bits = 64;
  bool pair = false;  // two 16-bit floats in one register

  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float || kind == Kind::BrainFloat; }

  // widen extends a value to 64 bits. It has no branch, so that loops over the lanes are vectorised.
  u64 widen(u64 value) const {
    u64 sign = u64(isSigned()) << (bits - 1);
    return ((value & ~0ull >> (64 - bits)) ^ sign) - sign;
  }

  // ordinal maps an integer of either signedness to a signed one with the same order.
  i64 ordinal(u64 value) const { return value << (64 - bits) ^ u64(!isSigned()) << 63; }
};

// typeNamed reads a type such as "u32". The untyped "b32" and its like behave as unsigned.
inline std::optional<Type> typeNamed(std::string_view name) {
  static const auto& types = *new std::map<std::string_view, Type>{
      {"pred", {Kind::Predicate, 1}},
      {"b8", {Kind::Unsigned, 8}}, {"b16", {Kind::Unsigned, 16}}, {"b32", {Kind::Unsigned, 32}}, {"b64", {Kind::Unsigned, 64}},
      {"u8", {Kind::Unsigned, 8}}, {"u16", {Kind::Unsigned, 16}}, {"u32", {Kind::Unsigned, 32}}, {"u64", {Kind::Unsigned, 64}},
      {"s8", {Kind::Signed, 8}}, {"s16", {Kind::Signed, 16}}, {"s32", {Kind::Signed, 32}}, {"s64", {Kind::Signed, 64}},
      {"f16", {Kind::Float, 16}}, {"f16x2", {Kind::Float, 16, true}}, {"f32", {Kind::Float, 32}}, {"f64", {Kind::Float, 64}},
      {"bf16", {Kind::BrainFloat, 16}}, {"bf16x2", {Kind::BrainFloat, 16, true}},
  };
  auto found = types.find(name);
  if (found == types.end()) return std::nullopt;
  return found->second;
}

template <typename To, typename From>
To bitsAs(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline double powerOfTwo(int exponent) { return bitsAs<double>(u64(exponent + 1023) << 52); }

inline double decodeHalf(u16 bits) {
  int exponent = bits >> 10 & 31;
  int fraction = bits & 1023;
  double magnitude = (1024 + fraction) * powerOfTwo(exponent - 25);
  if (exponent == 0) magnitude = fraction * powerOfTwo(-24);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return bits & 0x8000 ? -magnitude : magnitude;
}

// encodeShort rounds to the nearest 16-bit float of a format, and in a tie to the even one.
inline u64 encodeShort(double value, int fractionBits, int bias) {
  if (std::isnan(value)) return 0x7FFF;
  u64 sign = std::signbit(value) ? 0x8000 : 0;
  int exponent = std::max(int(bitsAs<u64>(value) >> 52 & 0x7FF) - 1023, 1 - bias);
  if (exponent > bias) return sign | u64(2 * bias + 1) << fractionBits;
  // The leading one of a normal number carries into the exponent, and so does a fraction that is rounded up.
  u64 significand = i64(std::nearbyint(std::fabs(value) * powerOfTwo(fractionBits - exponent)));
  return sign | ((u64(exponent + bias - 1) << fractionBits) + significand);
}

inline double decodeFloat(Type type, u64 bits) {
  if (type.bits == 64) return bitsAs<double>(bits);
  if (type.bits == 32) return bitsAs<float>(u32(bits));
  return type.kind == Kind::BrainFloat ? bitsAs<float>(u32(bits << 16)) : decodeHalf(bits);
}

inline u64 encodeFloat(Type type, double value) {
  if (type.bits == 64) return bitsAs<u64>(value);
  if (type.bits == 32) return bitsAs<u32>(float(value));
  return type.kind == Kind::BrainFloat ? encodeShort(value, 7, 127) : encodeShort(value, 10, 15);
}

}  // namespace sim::ptx
