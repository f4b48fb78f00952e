// The form in which a parsed function is run, and the tables that give each opcode its meaning.
#pragma once

#include <string_view>
#include <vector>

#include "interpreter.h"
#include "numbers.h"

namespace sim::ptx {

// The cudaError_t codes with which a kernel can end.
enum {
  kInvalidPtx = 218,
  kIllegalAddress = 700,
  kTimeout = 702,
  kAssert = 710,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kInvalidPc = 718,
  kLaunchFailure = 719,
};

// The top byte of a generic address tells its space. That of global memory is zero.
constexpr u64 kSpaceMask = 0xFFull << 56;
constexpr u64 kSharedSpace = 1ull << 56;
constexpr u64 kLocalSpace = 2ull << 56;
constexpr u64 kArgumentSpace = 3ull << 56;
constexpr u64 kCodeSpace = 4ull << 56;

// Shared variables of a fixed size lie below this offset, and a launch's dynamic shared memory above it.
constexpr u32 kDynamicShared = 128 << 10;

constexpr u32 kLanes = 32;
constexpr u32 kAllLanes = ~0u;

// Row holds one register for every lane. The bits beyond a register's type are arbitrary, so whatever depends on them
// widens the value first. A predicate has a bit for each lane in the row's first element.
struct alignas(64) Row {
  u64 lane[kLanes];
};

// Operand is the number of a register's row, or ~n for the function's nth constant.
using Operand = int;

// Every function starts with these rows.
enum : Operand { kDiscard, kCaller, kThreadIndex, kBlockSize, kBlockIndex, kGridSize, kFixedRows };

// Flow says what an instruction does to its path. The last three hold it until other lanes arrive.
enum class Flow : u8 { Next, Branch, Call, Return, WarpSync, Exchange, Barrier };

struct Warp;
struct Instruction;
struct Function;

using Action = void (*)(Warp& warp, const Instruction& instruction, u32 lanes);

// Local is a variable or a parameter in local memory. Its row holds each lane's address of it.
struct Local {
  Operand row;
  u32 offset;
  u32 size;
};

struct Instruction {
  Action action = nullptr;  // of one that holds its path, this runs at the release
  Flow flow = Flow::Next;
  Type type;
  Type sourceType;  // of a conversion
  bool shared = false;
  bool polls = false;        // a load that may see another value next time
  bool mayBeGlobal = false;  // a load that does not name shared memory
  bool guardNegated = false;
  u8 count = 0;                // of the operands
  Operand guard = kDiscard;    // none by default
  Operand operands[6] = {};    // all but an address or a callee
  Operand second = kDiscard;   // the p of a shuffle's "d|p"
  Operand address = kDiscard;  // or the callee
  i64 offset = 0;              // from the address, or of a branch's target from the start of the function
  const Function* function = nullptr;
  std::vector<Local> arguments;  // of a call
  std::vector<Local> results;
  std::string_view text;
};

struct Function {
  std::string_view name;
  std::vector<Instruction> code;
  std::vector<Row> constants;
  int rows = kFixedRows;
  std::vector<Local> locals;
  u32 localBytes = 0;  // for each lane
  std::vector<Local> parameters;
  std::vector<Local> results;
  std::vector<Argument> arguments;  // of a kernel, in place of parameters
};

enum Types { kUntyped = 1, kPredicates = 2, kIntegers = 4, kFloats = 8, kNumbers = kIntegers | kFloats };

// Opcode gives a meaning to a name, for some types. The name lacks the types, and the qualifiers that the parser
// deals with. An instruction that no table has fails when it is reached.
struct Opcode {
  std::string_view name;
  int types;
  Action action;
  Flow flow = Flow::Next;
};

std::vector<Opcode> arithmeticOpcodes();
std::vector<Opcode> memoryOpcodes();
std::vector<Opcode> controlOpcodes();
std::vector<Opcode> synchronisingOpcodes();

}  // namespace sim::ptx
