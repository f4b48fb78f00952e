// The instructions that compute registers from registers. Most are a function of one lane's sources.
#include <functional>

#include "warp.h"

namespace sim::ptx {
namespace {

// Sources is what one lane gives an instruction. The compiler drops the reading of whatever a function does not use.
struct Sources {
  Type type;
  Type sourceType;
  bool shared;
  i64 offset;
  u64 a, b, c, d;
};

template <u64 (*function)(const Sources&)>
void lanewise(Warp& warp, const Instruction& instruction, u32 lanes) {
  const Operand* operands = instruction.operands;
  u64* result = warp.destination(operands[0]);
  const u64* a = warp.source(operands[1]);
  const u64* b = warp.source(operands[2]);
  const u64* c = warp.source(operands[3]);
  const u64* d = warp.source(operands[4]);
  const Sources same{instruction.type, instruction.sourceType, instruction.shared, instruction.offset, 0, 0, 0, 0};
  auto compute = [&](u32 lane) {
    result[lane] = function({same.type, same.sourceType, same.shared, same.offset, a[lane], b[lane], c[lane], d[lane]});
  };
  if (lanes == kAllLanes) {
#pragma GCC ivdep  // rows are either the same or apart
    for (u32 lane = 0; lane < kLanes; lane++) compute(lane);
  } else {
    for (u32 lane : Lanes{lanes}) compute(lane);
  }
}

// ---- Moves

u64 copy(const Sources& s) { return s.a + s.offset; }
u64 toGeneric(const Sources& s) { return s.shared ? kSharedSpace | u32(s.a) : s.a; }
u64 fromGeneric(const Sources& s) { return s.shared ? s.a - kSharedSpace : s.a; }

// "mov d, {a, b}"
void pack(Warp& warp, const Instruction& instruction, u32 lanes) {
  int parts = instruction.count - 1;
  int bits = instruction.type.bits / parts;
  for (u32 lane : Lanes{lanes}) {
    u64 whole = 0;
    for (int n = 0; n < parts; n++) whole |= (warp.source(instruction.operands[n + 1])[lane] & lowBits(bits)) << n * bits;
    warp.destination(instruction.operands[0])[lane] = whole;
  }
}

// "mov {d, e}, a"
void unpack(Warp& warp, const Instruction& instruction, u32 lanes) {
  int parts = instruction.count - 1;
  int bits = instruction.type.bits / parts;
  const u64* whole = warp.source(instruction.operands[parts]);
  for (int n = 0; n < parts; n++) {
    u64* part = warp.destination(instruction.operands[n]);
    for (u32 lane : Lanes{lanes}) part[lane] = whole[lane] >> n * bits;
  }
}

void choose(Warp& warp, const Instruction& instruction, u32 lanes) {
  u64* result = warp.destination(instruction.operands[0]);
  const u64* ifTrue = warp.source(instruction.operands[1]);
  const u64* ifFalse = warp.source(instruction.operands[2]);
  u32 condition = warp.predicate(instruction.operands[3]);
  for (u32 lane : Lanes{lanes & condition}) result[lane] = ifTrue[lane];
  for (u32 lane : Lanes{lanes & ~condition}) result[lane] = ifFalse[lane];
}

// ---- Integers

// exact returns an integer's value in a type that neither a product's upper half nor a quotient can overflow.
__int128 exact(Type type, u64 bits) { return type.isSigned() ? __int128(i64(type.widen(bits))) : __int128(type.widen(bits)); }

u64 add(const Sources& s) { return s.a + s.b; }
u64 subtract(const Sources& s) { return s.a - s.b; }
u64 negate(const Sources& s) { return -s.a; }
u64 absolute(const Sources& s) { return s.type.ordinal(s.a) < 0 ? -s.a : s.a; }
u64 minimum(const Sources& s) { return s.type.ordinal(s.a) < s.type.ordinal(s.b) ? s.a : s.b; }
u64 maximum(const Sources& s) { return s.type.ordinal(s.a) < s.type.ordinal(s.b) ? s.b : s.a; }
u64 multiply(const Sources& s) { return s.type.widen(s.a) * s.type.widen(s.b); }
u64 multiplyHigh(const Sources& s) { return (unsigned __int128)exact(s.type, s.a) * exact(s.type, s.b) >> s.type.bits; }
u64 multiplyAdd(const Sources& s) { return multiply(s) + s.c; }
u64 multiplyHighAdd(const Sources& s) { return multiplyHigh(s) + s.c; }

// A GPU does not fail on a division by zero.
u64 quotient(const Sources& s) { return s.type.widen(s.b) ? u64(exact(s.type, s.a) / exact(s.type, s.b)) : ~0ull; }
u64 modulus(const Sources& s) { return s.type.widen(s.b) ? u64(exact(s.type, s.a) % exact(s.type, s.b)) : ~0ull; }

template <typename Relation>
void compare(Warp& warp, const Instruction& instruction, u32 lanes) {
  const Type type = instruction.type;
  const u64* a = warp.source(instruction.operands[1]);
  const u64* b = warp.source(instruction.operands[2]);
  u64 holds = 0;
  for (u64 lane = 0; lane < kLanes; lane++) holds |= u64(Relation()(type.ordinal(a[lane]), type.ordinal(b[lane]))) << lane;
  warp.setPredicate(instruction.operands[0], lanes, holds);
}

// ---- Bits

u64 bitwiseAnd(const Sources& s) { return s.a & s.b; }
u64 bitwiseOr(const Sources& s) { return s.a | s.b; }
u64 bitwiseXor(const Sources& s) { return s.a ^ s.b; }
u64 bitwiseNot(const Sources& s) { return ~s.a; }

// logical applies one of those to the predicates of all the lanes at once.
template <u64 (*function)(const Sources&)>
void logical(Warp& warp, const Instruction& instruction, u32 lanes) {
  Sources sources{};
  sources.a = warp.predicate(instruction.operands[1]);
  sources.b = warp.predicate(instruction.operands[2]);
  warp.setPredicate(instruction.operands[0], lanes, function(sources));
}

u64 shiftLeft(const Sources& s) {
  u64 distance = u32(s.b);
  return distance > 63 ? 0 : s.a << distance;
}

u64 shiftRight(const Sources& s) {
  u64 value = s.type.widen(s.a);
  u64 distance = u32(s.b);
  u64 fill = -(value >> 63 & s.type.isSigned());
  return (distance > 63 ? 0 : (value ^ fill) >> distance) ^ fill;
}

u64 joined(const Sources& s) { return s.b << 32 | u32(s.a); }
u64 funnelLeft(const Sources& s) { return joined(s) << (s.c & 31) >> 32; }
u64 funnelRight(const Sources& s) { return joined(s) >> (s.c & 31); }

// Each digit of c picks one of eight bytes, or with its top bit that byte's sign.
u64 permuteBytes(const Sources& s) {
  u64 result = 0;
  for (int n = 0; n < 4; n++) {
    u64 digit = s.c >> 4 * n;
    u64 byte = joined(s) >> 8 * (digit & 7) & 0xFF;
    u64 sign = -(byte >> 7) & 0xFF;
    result |= (digit & 8 ? sign : byte) << 8 * n;
  }
  return result;
}

// The field of a starts at bit b and has c bits.
u64 extractField(const Sources& s) {
  Sources shift = s;
  shift.b = u8(s.b);
  u8 length = std::min<u8>(s.c, 64);
  return length ? Type{s.type.kind, length}.widen(shiftRight(shift)) : 0;
}

// a goes into the field of b that starts at bit c and has d bits.
u64 insertField(const Sources& s) {
  u8 start = s.c;
  if (start > 63) return s.b;
  u64 field = lowBits(u8(s.d)) << start;
  return (s.b & ~field) | (s.a << start & field);
}

u64 countOnes(const Sources& s) { return __builtin_popcountll(s.type.widen(s.a)); }
u64 leadingZeros(const Sources& s) { return s.type.widen(s.a) ? __builtin_clzll(s.a << (64 - s.type.bits)) : s.type.bits; }

// shiftToTop returns the left shift that makes the highest bit that differs from the sign the top one.
u64 shiftToTop(const Sources& s) {
  Sources magnitude = s;
  if (s.type.isSigned() && s.type.ordinal(s.a) < 0) magnitude.a = ~s.a;
  return s.type.widen(magnitude.a) ? leadingZeros(magnitude) : ~0u;
}

u64 reverseBits(const Sources& s) {
  u64 result = 0;
  for (int n = 0; n < s.type.bits; n++) result = result << 1 | (s.a >> n & 1);
  return result;
}

// ---- Floats. A double has over twice the digits of each smaller type, so rounding to it first changes no result but that
// of a fused multiply-add. NCCL's 16-bit ones only add or only multiply.

double addFloats(double a, double b, double) { return a + b; }
double subtractFloats(double a, double b, double) { return a - b; }
double multiplyFloats(double a, double b, double) { return a * b; }
double divideFloats(double a, double b, double) { return a / b; }
double smallerFloat(double a, double b, double) { return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b; }
double largerFloat(double a, double b, double) { return -smallerFloat(-a, -b, 0); }
double fuseDoubles(double a, double b, double c) { return std::fma(a, b, c); }
double fuseSingles(double a, double b, double c) { return std::fmaf(a, b, c); }

using FloatFunction = double (*)(double, double, double);

template <FloatFunction function>
u64 inType(Type type, u64 a, u64 b, u64 c) {
  return encodeFloat(type, function(decodeFloat(type, a), decodeFloat(type, b), decodeFloat(type, c)));
}

template <FloatFunction function>
u64 inSingles(const Sources& s) {
  return inType<function>({Kind::Float, 32}, s.a, s.b, s.c);
}

template <FloatFunction function>
u64 inAnyFloats(const Sources& s) {
  u64 low = inType<function>(s.type, s.a, s.b, s.c);
  return s.type.pair ? low | inType<function>(s.type, s.a >> 16, s.b >> 16, s.c >> 16) << 16 : low;
}

// f32 is the commonest type, and has a loop of its own that is vectorised.
template <FloatFunction function, FloatFunction forSingles = function>
void floatwise(Warp& warp, const Instruction& instruction, u32 lanes) {
  if (instruction.type.bits == 32) return lanewise<inSingles<forSingles>>(warp, instruction, lanes);
  lanewise<inAnyFloats<function>>(warp, instruction, lanes);
}

// ---- Conversions

u64 integerToInteger(const Sources& s) { return s.type.widen(s.sourceType.widen(s.a)); }
u64 floatToFloat(const Sources& s) { return encodeFloat(s.type, decodeFloat(s.sourceType, s.a)); }

u64 integerToFloat(const Sources& s) {
  __int128 value = exact(s.sourceType, s.a);
  return encodeFloat(s.type, s.type.bits == 32 ? float(value) : double(value));
}

// This rounds towards zero and saturates, and NaN becomes zero.
u64 floatToInteger(const Sources& s) {
  double value = decodeFloat(s.sourceType, s.a);
  if (std::isnan(value)) return 0;
  __int128 largest = lowBits(s.type.bits - s.type.isSigned());
  __int128 least = s.type.isSigned() ? -largest - 1 : 0;
  return std::clamp(__int128(std::clamp(value, -0x1p65, 0x1p65)), least, largest);
}

}  // namespace

std::vector<Opcode> arithmeticOpcodes() {
  return {
      {"mov", kNumbers, lanewise<copy>},
      {"pack", kIntegers, pack},
      {"unpack", kIntegers, unpack},
      {"selp", kNumbers, choose},
      {"cvta", kIntegers, lanewise<toGeneric>},
      {"cvta.to", kIntegers, lanewise<fromGeneric>},

      {"add", kIntegers, lanewise<add>},
      {"sub", kIntegers, lanewise<subtract>},
      {"neg", kIntegers, lanewise<negate>},
      {"abs", kIntegers, lanewise<absolute>},
      {"min", kIntegers, lanewise<minimum>},
      {"max", kIntegers, lanewise<maximum>},
      {"mul.lo", kIntegers, lanewise<multiply>},
      {"mul.wide", kIntegers, lanewise<multiply>},
      {"mul.hi", kIntegers, lanewise<multiplyHigh>},
      {"mad.lo", kIntegers, lanewise<multiplyAdd>},
      {"mad.hi", kIntegers, lanewise<multiplyHighAdd>},
      {"div", kIntegers, lanewise<quotient>},
      {"rem", kIntegers, lanewise<modulus>},
      {"setp.eq", kIntegers, compare<std::equal_to<>>},
      {"setp.ne", kIntegers, compare<std::not_equal_to<>>},
      {"setp.lt", kIntegers, compare<std::less<>>},
      {"setp.le", kIntegers, compare<std::less_equal<>>},
      {"setp.gt", kIntegers, compare<std::greater<>>},
      {"setp.ge", kIntegers, compare<std::greater_equal<>>},

      {"mov", kPredicates, logical<copy>},
      {"and", kPredicates, logical<bitwiseAnd>},
      {"or", kPredicates, logical<bitwiseOr>},
      {"xor", kPredicates, logical<bitwiseXor>},
      {"not", kPredicates, logical<bitwiseNot>},

      {"and", kIntegers, lanewise<bitwiseAnd>},
      {"or", kIntegers, lanewise<bitwiseOr>},
      {"xor", kIntegers, lanewise<bitwiseXor>},
      {"not", kIntegers, lanewise<bitwiseNot>},
      {"shl", kIntegers, lanewise<shiftLeft>},
      {"shr", kIntegers, lanewise<shiftRight>},
      {"shf.l.wrap", kIntegers, lanewise<funnelLeft>},
      {"shf.r.wrap", kIntegers, lanewise<funnelRight>},
      {"prmt", kIntegers, lanewise<permuteBytes>},
      {"bfe", kIntegers, lanewise<extractField>},
      {"bfi", kIntegers, lanewise<insertField>},
      {"popc", kIntegers, lanewise<countOnes>},
      {"clz", kIntegers, lanewise<leadingZeros>},
      {"bfind.shiftamt", kIntegers, lanewise<shiftToTop>},
      {"brev", kIntegers, lanewise<reverseBits>},

      {"add", kFloats, floatwise<addFloats>},
      {"sub", kFloats, floatwise<subtractFloats>},
      {"mul", kFloats, floatwise<multiplyFloats>},
      {"div", kFloats, floatwise<divideFloats>},
      {"min", kFloats, floatwise<smallerFloat>},
      {"max", kFloats, floatwise<largerFloat>},
      {"fma", kFloats, floatwise<fuseDoubles, fuseSingles>},

      {"cvt", kIntegers, lanewise<integerToInteger>},
      {"cvt", kFloats, lanewise<integerToFloat>},
      {"cvt from float", kFloats, lanewise<floatToFloat>},
      {"cvt.rzi from float", kIntegers, lanewise<floatToInteger>},
  };
}

}  // namespace sim::ptx
