// Turns the text of one function into instructions. One that it does not understand fails only if it is reached, since
// NCCL's kernels hold much that never runs here.
#include <set>
#include <unordered_map>

#include "lexer.h"
#include "program.h"
#include "warp.h"

namespace sim::ptx {
namespace {

// These qualifiers change nothing here. Rounding is always to the nearest, addresses outside shared memory are generic,
// the operands tell a vector's length, and x86 orders memory at least as strictly as any of them asks.
bool isIgnored(std::string_view qualifier) {
  static const auto& ignored = *new std::set<std::string_view>{
      "rn", "global", "local", "param", "const", "nc", "v2", "v4", "uni", "sync", "aligned",
      "release", "acq_rel", "sc", "sys", "gpu", "gl", "cta",
  };
  return ignored.count(qualifier);
}

const Opcode* findOpcode(std::string_view name, Type type) {
  static const auto& opcodes = *[] {
    auto all = new std::multimap<std::string_view, Opcode>;
    for (const auto& table : {arithmeticOpcodes(), memoryOpcodes(), controlOpcodes(), synchronisingOpcodes()}) {
      for (const Opcode& opcode : table) all->insert({opcode.name, opcode});
    }
    return all;
  }();
  int wanted = type.isFloat() ? kFloats : kIntegers;
  if (type.kind == Kind::None) wanted = kUntyped;
  if (type.kind == Kind::Predicate) wanted = kPredicates;
  for (auto [entry, end] = opcodes.equal_range(name); entry != end; ++entry) {
    if (entry->second.types & wanted) return &entry->second;
  }
  return nullptr;
}

// Unknown is thrown within the parser, at the first part of an instruction that it does not understand.
struct Unknown {};

void failAsUnknown(Warp& warp, const Instruction& instruction, u32) {
  warp.fail(kIllegalInstruction, instruction, "the interpreter lacks the instruction");
}

void failAssertion(Warp& warp, const Instruction& instruction, u32) { warp.fail(kAssert, instruction, "an assertion failed"); }

class Parser {
 public:
  Parser(const char* text, int module, Function& function) : in_(text), module_(module), function_(function) {}

  void parse() {
    scopes_.emplace_back();
    parseHeading();
    while (!scopes_.empty()) parseStatement();
    Instruction& end = function_.code.emplace_back();
    end.flow = Flow::Return;
    end.function = &function_;
    for (auto [branch, label] : branches_) {
      if (!labels_.count(label)) throw Fault{kInvalidPtx, "there is no label " + std::string(label)};
      function_.code[branch].offset = labels_[label];
    }
  }

 private:
  using Scope = std::unordered_map<std::string_view, Operand>;

  void parseHeading() {
    std::string_view sort;
    while (sort != ".func" && sort != ".entry") sort = in_.next();
    if (in_.take("(")) function_.results = parseParameters();
    function_.name = in_.next();
    if (in_.take("(")) {
      if (sort == ".entry") {
        parseKernelArguments();
      } else {
        function_.parameters = parseParameters();
      }
    }
    in_.skipPast('{');
  }

  void parseKernelArguments() {
    for (u32 end = 0; !in_.take(")"); in_.take(",")) {
      Declaration argument(in_);
      u32 offset = argument.placeAfter(end);
      scopes_.back()[argument.name] = constant(kArgumentSpace | offset);
      function_.arguments.push_back({offset, argument.size});
    }
  }

  std::vector<Local> parseParameters() {
    std::vector<Local> parameters;
    for (; !in_.take(")"); in_.take(",")) parameters.push_back(declareLocal());
    return parameters;
  }

  Local declareLocal() {
    Declaration variable(in_);
    Local local{function_.rows++, variable.placeAfter(function_.localBytes), variable.size};
    scopes_.back()[variable.name] = local.row;
    function_.locals.push_back(local);
    return local;
  }

  // A series such as %r<100> is only noted here. Each of its registers gets a row at its first use.
  void declareRegisters() {
    for (std::string_view token = in_.next(); token != ";"; token = in_.next()) {
      if (token[0] == '.' || token == ",") continue;
      if (in_.take("<")) {
        series_.insert(token);
        in_.skipPast('>');
      } else {
        scopes_.back()[token] = function_.rows++;
      }
    }
  }

  void parseStatement() {
    Lexer start = in_;
    std::string_view token = in_.next();
    if (token == "{") {
      scopes_.emplace_back();
    } else if (token == "}") {
      scopes_.pop_back();
    } else if (token == ".local" || token == ".param") {
      declareLocal();
    } else if (token.substr(0, 4) == ".reg") {  // inline assembly may write .reg.b16
      declareRegisters();
    } else if (token == ".loc") {
      in_.skipPast('\n');
    } else if (token[0] == '.') {
      in_.skipPast(';');
    } else if (token == ";") {
      return;
    } else if (in_.take(":")) {
      labels_[token] = function_.code.size();
    } else {
      in_ = start;
      parseInstruction();
    }
  }

  void parseInstruction() {
    Instruction& instruction = function_.code.emplace_back();
    instruction.function = &function_;
    if (in_.take("@")) {
      instruction.guardNegated = in_.take("!");
      std::optional<Operand> guard = findRegister(in_.next());
      if (!guard) throw Fault{kInvalidPtx, "a guard in " + std::string(function_.name) + " is no register"};
      instruction.guard = *guard;
    }
    const char* start = in_.peek().data();
    instruction.text = {start, strcspn(start, ";")};
    try {
      parseOpcode(instruction);
      if (instruction.flow == Flow::Branch) {
        branches_.push_back({function_.code.size() - 1, in_.next()});
      } else if (instruction.flow == Flow::Call) {
        parseCall(instruction);
      } else {
        parseOperands(instruction);
      }
    } catch (const Unknown&) {
      instruction.flow = Flow::Next;
      instruction.action = failAsUnknown;
    }
    in_ = Lexer(start + instruction.text.size());
  }

  void parseOpcode(Instruction& instruction) {
    std::string name;
    for (std::string_view rest = in_.next(); !rest.empty();) {
      std::string_view word = rest.substr(0, rest.find('.'));
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
      if (name.empty()) {
        name = word;
      } else if (std::optional<Type> type = typeNamed(word)) {
        (instruction.type.kind == Kind::None ? instruction.type : instruction.sourceType) = *type;
      } else if (word == "shared") {
        instruction.shared = true;
      } else if (word == "volatile" || word == "relaxed" || word == "acquire") {
        instruction.polls = true;
      } else if (!isIgnored(word)) {
        name.append(".").append(word);
      }
    }
    // Two opcodes each stand for several operations, which get names of their own.
    if (name == "mov" && instruction.text.find('{') != std::string_view::npos) name = in_.peek() == "{" ? "unpack" : "pack";
    if (name.substr(0, 3) == "cvt" && instruction.sourceType.isFloat()) name += " from float";
    if (instruction.sourceType.kind != Kind::None && instruction.type.pair) throw Unknown{};

    const Opcode* opcode = findOpcode(name, instruction.type);
    if (!opcode) throw Unknown{};
    instruction.action = opcode->action;
    instruction.flow = opcode->flow;
    instruction.mayBeGlobal = name == "ld" && !instruction.shared;
  }

  void parseOperands(Instruction& instruction) {
    // A constant predicate holds for all the lanes or for none. The constants of votes and barriers are numbers.
    bool isLogical = instruction.type.kind == Kind::Predicate && instruction.flow == Flow::Next;
    for (std::string_view token = in_.next(); token != ";"; token = in_.next()) {
      if (token == "," || token == "{" || token == "}" || token == "]") continue;
      if (token == "[") {
        instruction.address = operand(in_.next());
      } else if (token == "+") {
        instruction.offset = in_.number();
      } else if (token == "|" && instruction.flow == Flow::Exchange) {
        instruction.second = operand(in_.next());
      } else if (instruction.count == std::size(instruction.operands)) {
        throw Unknown{};
      } else if (isLogical && isNumber(token)) {
        instruction.operands[instruction.count++] = constant(token == "0" ? 0 : kAllLanes);
      } else {
        instruction.operands[instruction.count++] = operand(token);
      }
    }
  }

  // A call is "call (results), callee, (arguments), prototype", of which only the callee must be there.
  void parseCall(Instruction& call) {
    if (in_.take("(")) {
      call.results = parseCallList();
      in_.take(",");
    }
    if (in_.take("__assertfail")) {
      call.flow = Flow::Next;
      call.action = failAssertion;
      return;
    }
    call.address = operand(in_.next());
    if (in_.take(",") && in_.take("(")) call.arguments = parseCallList();
  }

  std::vector<Local> parseCallList() {
    std::vector<Local> list;
    for (; !in_.take(")"); in_.take(",")) {
      Operand row = operand(in_.next());
      const std::vector<Local>& locals = function_.locals;
      auto local = std::find_if(locals.rbegin(), locals.rend(), [&](const Local& candidate) { return candidate.row == row; });
      if (local == locals.rend()) throw Unknown{};
      list.push_back(*local);
    }
    return list;
  }

  Operand operand(std::string_view token) {
    if (isNumber(token)) {
      std::optional<u64> value = numberIn(token);
      if (!value) throw Unknown{};
      return constant(*value);
    }
    if (std::optional<Operand> found = findRegister(token)) return *found;
    if (token == "_") return kDiscard;
    if (token == "%tid.x") return kThreadIndex;
    if (token == "%ntid.x") return kBlockSize;
    if (token == "%ctaid.x") return kBlockIndex;
    if (token == "%nctaid.x") return kGridSize;
    if (token == "%globaltimer") return constant(0);  // only NCCL's profiler reads it
    if (token == "WARP_SZ") return constant(kLanes);
    if (std::optional<u64> address = program().addressOf(module_, token)) return constant(*address);
    throw Unknown{};
  }

  std::optional<Operand> findRegister(std::string_view name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (auto entry = scope->find(name); entry != scope->end()) return entry->second;
    }
    if (!series_.count(name.substr(0, name.find_last_not_of("0123456789") + 1))) return std::nullopt;
    return scopes_.front()[name] = function_.rows++;
  }

  Operand constant(u64 value) {
    auto [entry, added] = constants_.insert({value, ~int(function_.constants.size())});
    if (added) std::fill_n(function_.constants.emplace_back().lane, kLanes, value);
    return entry->second;
  }

  Lexer in_;
  int module_;
  Function& function_;
  std::vector<Scope> scopes_;
  std::set<std::string_view> series_;
  std::unordered_map<u64, Operand> constants_;
  std::unordered_map<std::string_view, size_t> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;  // each with its label
};

}  // namespace

std::unique_ptr<Function> parseFunction(const char* text, int module) {
  auto function = std::make_unique<Function>();
  Parser(text, module, *function).parse();
  return function;
}

}  // namespace sim::ptx
