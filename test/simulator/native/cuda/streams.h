// Streams, events and graphs. Each piece of work has a thread of its own, which waits for the work that comes before it.
// Everything here needs the lock that the wrappers of calls.h hold, and waiting gives it up.
#pragma once

#include <set>
#include <thread>
#include <vector>

#include "calls.h"

namespace sim {

struct Task {
  bool done = false;
};

using Tasks = std::vector<std::shared_ptr<Task>>;

// Position is what later work must wait for: tasks, or during a capture the nodes of a graph.
struct Position {
  Tasks tasks;
  cudaGraph_t graph = nullptr;
  std::vector<cudaGraphNode_t> nodes;
};

}  // namespace sim

struct CUevent_st : sim::Position {};

struct CUstream_st : sim::Position {
  int device = 0;
  bool blocking = false;  // whether it and the legacy stream wait for each other
};

namespace sim {

// ---- streams.cc

std::set<cudaStream_t>& liveStreams();
CUstream_st& streamOf(cudaStream_t handle);

// tailOf returns the tasks that new work in a stream must wait for.
Tasks tailOf(const CUstream_st& stream);

void addTasks(Tasks& to, const Tasks& more);
Tasks startTask(int device, Tasks after, Work work);

// enqueue starts work in a stream, or adds it to the graph that the stream is capturing.
void enqueue(cudaStream_t stream, Work work);

void await(Tasks tasks);
void synchronise(cudaStream_t stream);

// awaitDevice is for a call that waits for a whole device unasked. The log tells if there was anything to wait for.
void awaitDevice(const char* call, int device);

// ---- graphs.cc

void captureWork(CUstream_st& stream, Work work);

// captureWait makes a stream wait for an event if that concerns a capture, and tells whether it did.
bool captureWait(CUstream_st& stream, cudaEvent_t event, unsigned flags);

// These two refuse a call, and spoil the capture: that one if there is one, or any that the thread's mode forbids.
void refuseDuring(cudaGraph_t capture);
void refuseIfUnsafeInCapture();

}  // namespace sim
