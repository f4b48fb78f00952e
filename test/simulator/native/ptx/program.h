// The modules of PTX, linked as nvlink would: a name is that of its own module, or else a visible one of any module.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "code.h"

namespace sim::ptx {

class Program {
 public:
  // index finds the functions and variables in a text, which must stay where it is. It parses none of them.
  void index(const char* text, int capability);
  bool empty() const { return symbols_.empty(); }

  const Function& kernel(const std::string& name);
  const Function& functionAt(u64 address);

  // addressOf gives a variable its memory at its first use. It is for the parser, which runs with the lock held.
  std::optional<u64> addressOf(int module, std::string_view name);

  // sharedEnd is where the shared variables end that have been given a place.
  u32 sharedEnd() const { return sharedEnd_; }

 private:
  struct Symbol {
    const char* text;
    int module;
    bool isFunction;
    bool isExtern;
    u64 address = 0;
    std::unique_ptr<Function> function = nullptr;
  };
  static constexpr int kEveryModule = -1;

  void indexLine(const char* line, int module);
  u64 placeVariable(const Symbol& symbol);

  std::mutex mutex_;
  std::deque<Symbol> symbols_;
  std::map<std::pair<int, std::string_view>, size_t> names_;  // by module and name
  std::atomic<u32> sharedEnd_ = 16;                           // so that no variable has the address zero
};

Program& program();

// parseFunction parses the function that starts at `text`.
std::unique_ptr<Function> parseFunction(const char* text, int module);

}  // namespace sim::ptx
