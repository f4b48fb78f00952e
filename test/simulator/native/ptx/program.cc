// Loads a file of PTX, finds its symbols, and gives variables their memory.
#include "program.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lexer.h"

namespace sim::ptx {

// The program is never destroyed, since kernels may still run when the process exits.
Program& program() {
  static Program& only = *new Program;
  return only;
}

// cuobjdump indents nothing, so this also finds the shared variables that are declared within functions.
void Program::index(const char* text, int capability) {
  int module = 0;
  bool wanted = false;
  for (const char* line = text; (line = strstr(line, "\n.")) != nullptr;) {
    Lexer in(++line);
    if (in.take(".target")) {
      module++;
      wanted = atoi(in.next().data() + strlen("sm_")) == capability;
    } else if (wanted) {
      indexLine(line, module);
    }
  }
}

void Program::indexLine(const char* line, int module) {
  Lexer in(line);
  bool isExtern = in.take(".extern");
  bool isVisible = isExtern || in.take(".visible") || in.take(".weak") || in.take(".common");
  std::string_view sort = in.next();
  bool isFunction = sort == ".func" || sort == ".entry";
  std::string_view name;
  if (isFunction) {
    bool isPrototype = line[strcspn(line, ";{")] == ';';
    if (isPrototype) return;
    if (in.take("(")) in.skipPast(')');
    name = in.next();
  } else if (sort == ".shared" || (!isExtern && (sort == ".global" || sort == ".const"))) {
    name = Declaration(in).name;
  } else {
    return;
  }
  symbols_.push_back({line, module, isFunction, isExtern});
  auto [entry, added] = names_.insert({{isVisible ? kEveryModule : module, name}, symbols_.size() - 1});
  if (!added && symbols_[entry->second].isExtern) entry->second = symbols_.size() - 1;
}

std::optional<u64> Program::addressOf(int module, std::string_view name) {
  auto entry = names_.find({module, name});
  if (entry == names_.end()) entry = names_.find({kEveryModule, name});
  if (entry == names_.end()) return std::nullopt;
  Symbol& symbol = symbols_[entry->second];
  if (symbol.isFunction) return kCodeSpace | entry->second;
  if (!symbol.address) symbol.address = placeVariable(symbol);
  return symbol.address;
}

u64 Program::placeVariable(const Symbol& symbol) {
  Lexer in(symbol.text);
  Declaration variable(in);
  if (variable.shared) {
    if (symbol.isExtern) return kDynamicShared;  // no module defines it
    u32 end = sharedEnd_;
    u32 offset = variable.placeAfter(end);
    require(end <= kDynamicShared, kInvalidPtx, "the interpreter has no room for more shared variables");
    sharedEnd_ = end;
    return offset;
  }

  std::vector<u64> values;
  if (in.take("=")) {
    while (!in.take(";")) {
      if (isNumber(in.peek())) {
        values.push_back(in.number());
      } else if (in.take("+")) {
        values.back() += in.number();
      } else if (std::string_view token = in.next(); isWordCharacter(token[0]) && token != "generic") {
        std::optional<u64> address = addressOf(symbol.module, token);
        require(address.has_value(), kInvalidPtx, "no PTX defines " + std::string(token));
        values.push_back(*address);
      }
    }
  }
  Region region = allocateVariable(std::max<u64>(variable.size, values.size() * variable.elementSize));
  for (size_t n = 0; n < values.size(); n++) memcpy(region.bytes + n * variable.elementSize, &values[n], variable.elementSize);
  return region.base;
}

const Function& Program::kernel(const std::string& name) {
  for (const auto& [scopedName, number] : names_) {
    if (scopedName.second == name) return functionAt(kCodeSpace | number);
  }
  throw Fault{kInvalidPtx, "no PTX defines " + name};
}

const Function& Program::functionAt(u64 address) {
  std::lock_guard lock(mutex_);
  u64 number = address ^ kCodeSpace;
  if (number >= symbols_.size() || !symbols_[number].isFunction) throw Fault{kInvalidPc, "a call of something that is no function"};
  Symbol& symbol = symbols_[number];
  if (!symbol.function) {
    symbol.function = parseFunction(symbol.text, symbol.module);
    note("function " + std::string(symbol.function->name));
  }
  return *symbol.function;
}

void load(const std::string& path, int capability) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat about;
  require(file >= 0 && fstat(file, &about) == 0 && about.st_size > 0, kInvalidPtx, "there is no PTX in " + path);
  // The file is mapped over a longer run of zeros, which ends the text.
  void* zeros = mmap(nullptr, about.st_size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* text = mmap(zeros, about.st_size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0);
  close(file);
  require(text != MAP_FAILED, kInvalidPtx, "cannot map " + path);
  program().index(static_cast<const char*>(text), capability);
  require(!program().empty(), kInvalidPtx, "the build has no PTX for compute_" + std::to_string(capability));
}

std::vector<Argument> argumentsOf(const std::string& kernel) { return program().kernel(kernel).arguments; }

}  // namespace sim::ptx
