// Reads the simulated machine from the environment, and keeps its log.
#include "machine.h"

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <set>

namespace sim {
namespace {

constexpr int kFirstBus = 0xF0;

std::string variable(const std::string& name) {
  const char* value = getenv(name.c_str());
  return value ? value : "";
}

int number(const char* name) {
  if (variable(name).empty()) die(std::string(name) + " is not set; give the program the environment of a simulated machine");
  return std::stoi(variable(name));
}

// A launcher gives all its nodes the same environment, but for a variable of its own that tells them apart.
std::string hostName() {
  std::string chosenByLauncher = variable(variable("SIM_HOST_FROM"));
  return chosenByLauncher.empty() ? variable("SIM_HOST") : chosenByLauncher;
}

std::string ptxPath() {
  bool plantedHere = variable("SIM_PLANTED_ON").empty() || variable("SIM_PLANTED_ON") == hostName();
  return plantedHere && !variable("SIM_PLANTED").empty() ? variable("SIM_PLANTED") : variable("SIM_PTX");
}

// This runs before any of NCCL, whose library needs this one. A program's own choice of an identity stands.
__attribute__((constructor)) void nameTheHost() {
  if (!hostName().empty()) setenv("NCCL_HOSTID", ("simulated-" + hostName()).c_str(), /*overwrite=*/0);
}

}  // namespace

// Here and elsewhere, state is never destroyed, since threads may still use it when the process exits.
const Machine& machine() {
  static const Machine& only = *new Machine{
      number("SIM_GPUS"),       number("SIM_PEERS") != 0,   number("SIM_CAPABILITY"), number("SIM_DRIVER_CUDA"),
      number("SIM_PROCESSORS"), number("SIM_SHARED_OPTIN"), number("SIM_POOLS") != 0, number("SIM_PATIENCE"),
      ptxPath(),                variable("SIM_KERNELS"),
  };
  return only;
}

void checkDevice(int device) { require(device >= 0 && device < machine().gpus, cudaErrorInvalidDevice, "no such device"); }

int deviceAt(const char* busId) {
  unsigned domain, bus;
  return sscanf(busId, "%x:%x", &domain, &bus) == 2 ? int(bus) - kFirstBus : -1;
}

std::string busIdOf(int device) {
  char text[32];
  snprintf(text, sizeof text, "0000:%02x:00.0", kFirstBus + device);
  return text;
}

void note(const std::string& line) {
  static const int file = open(variable("SIM_LOG").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  if (file < 0) return;
  static std::mutex mutex;
  static auto& noted = *new std::set<std::string>;
  std::lock_guard lock(mutex);
  if (noted.insert(line).second) dprintf(file, "%s\n", line.c_str());
}

void die(const std::string& why) {
  fprintf(stderr, "simulator: %s\n", why.c_str());
  _exit(2);
}

}  // namespace sim

// NCCL's threads spin, which would starve the interpreter on a small machine. The linker sends their yields here.
extern "C" int __wrap_sched_yield() { return usleep(200); }
