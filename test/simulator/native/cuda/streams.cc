// Orders the work of streams, and has the calls for streams and events.
#include "streams.h"

#include <algorithm>
#include <condition_variable>

namespace sim {
namespace {

std::condition_variable_any& taskEnded = *new std::condition_variable_any;
CUstream_st* const legacyStreams = new CUstream_st[kMaxGpus];
Tasks* const tasksOfDevice = new Tasks[kMaxGpus];

// allDone also forgets the tasks that are done.
bool allDone(Tasks& tasks) {
  tasks.erase(std::remove_if(tasks.begin(), tasks.end(), [](const auto& task) { return task->done; }), tasks.end());
  return tasks.empty();
}

void runTask(std::shared_ptr<Task> task, Tasks after, Work work) {
  std::unique_lock lock(callMutex);
  taskEnded.wait(lock, [&] { return allDone(after) || kernelFailure; });
  if (!kernelFailure) {
    lock.unlock();
    int failure = 0;
    try {
      work();
    } catch (const Fault& fault) {
      fprintf(stderr, "simulator: %s\n", fault.message.c_str());
      failure = fault.code;
    }
    work = nullptr;  // it may hold the last reference to a graph, whose user objects must end before the task does
    lock.lock();
    if (!kernelFailure) kernelFailure = failure;
  }
  task->done = true;
  taskEnded.notify_all();
}

cudaStream_t newStream(unsigned flags) {
  auto stream = new CUstream_st;
  stream->device = currentDevice;
  stream->blocking = !(flags & cudaStreamNonBlocking);
  liveStreams().insert(stream);
  return stream;
}

void destroyStream(cudaStream_t stream) {
  require(liveStreams().erase(stream), cudaErrorInvalidResourceHandle, "no such stream");
  delete stream;
}

void synchroniseDevice() {
  refuseIfUnsafeInCapture();
  await(tasksOfDevice[currentDevice]);
}

}  // namespace

std::set<cudaStream_t>& liveStreams() {
  static auto& streams = *new std::set<cudaStream_t>;
  return streams;
}

CUstream_st& streamOf(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    legacyStreams[currentDevice].device = currentDevice;
    return legacyStreams[currentDevice];
  }
  require(liveStreams().count(handle), cudaErrorInvalidResourceHandle, "no such stream");
  return *handle;
}

Tasks tailOf(const CUstream_st& stream) {
  const CUstream_st& legacy = legacyStreams[stream.device];
  Tasks tasks = stream.tasks;
  if (stream.blocking) addTasks(tasks, legacy.tasks);
  if (&stream == &legacy) {
    for (cudaStream_t other : liveStreams()) {
      if (other->blocking && other->device == stream.device) addTasks(tasks, other->tasks);
    }
  }
  return tasks;
}

void addTasks(Tasks& to, const Tasks& more) {
  for (const auto& task : more) {
    if (std::find(to.begin(), to.end(), task) == to.end()) to.push_back(task);
  }
  allDone(to);
}

Tasks startTask(int device, Tasks after, Work work) {
  auto task = std::make_shared<Task>();
  addTasks(tasksOfDevice[device], {task});
  std::thread(runTask, task, std::move(after), std::move(work)).detach();
  return {task};
}

void enqueue(cudaStream_t handle, Work work) {
  CUstream_st& stream = streamOf(handle);
  if (stream.graph) {
    captureWork(stream, std::move(work));
  } else {
    stream.tasks = startTask(stream.device, tailOf(stream), std::move(work));
  }
}

void await(Tasks tasks) {
  taskEnded.wait(callMutex, [&] { return allDone(tasks) || kernelFailure; });
  require(!kernelFailure, kernelFailure, "a kernel has failed");
}

void synchronise(cudaStream_t handle) {
  CUstream_st& stream = streamOf(handle);
  refuseDuring(stream.graph);
  refuseIfUnsafeInCapture();
  await(tailOf(stream));
}

void awaitDevice(const char* call, int device) {
  if (!allDone(tasksOfDevice[device])) note(std::string("waited ") + call + ": the device was busy");
  await(tasksOfDevice[device]);
}

extern "C" {

cudaError_t cudaDeviceSynchronize() { return runtimeCall(__func__, synchroniseDevice); }

CUresult cuCtxSynchronize() { return contextCall(__func__, synchroniseDevice); }

// ---- Streams

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtimeCall(__func__, [&] { *stream = newStream(flags); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return contextCall(__func__, [&] { *stream = newStream(flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtimeCall(__func__, [&] { destroyStream(stream); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return contextCall(__func__, [&] { destroyStream(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtimeCall(__func__, [&] { synchronise(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return contextCall(__func__, [&] { synchronise(stream); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return runtimeCall(__func__, [&] { enqueue(stream, [=] { function(argument); }); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  return runtimeCall(__func__, [&] {
    CUstream_st& stream = streamOf(handle);
    if (!captureWait(stream, event, flags)) addTasks(stream.tasks, event->tasks);
  });
}

// ---- Events

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return runtimeCall(__func__, [&] { *event = new CUevent_st; });
}

// The event is kept, since a graph may still name it.
cudaError_t cudaEventDestroy(cudaEvent_t) {
  return runtimeCall(__func__, [] {});
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return runtimeCall(__func__, [&] {
    CUstream_st& stream = streamOf(handle);
    *event = {{tailOf(stream), stream.graph, stream.nodes}};
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtimeCall(__func__, [&] {
    refuseIfUnsafeInCapture();
    require(allDone(event->tasks), cudaErrorNotReady, "the event has not happened");
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtimeCall(__func__, [&] {
    refuseIfUnsafeInCapture();
    await(event->tasks);
  });
}

}  // extern "C"
}  // namespace sim
