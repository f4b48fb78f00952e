// Captures the work of streams in graphs, launches those, and ends their user objects. A program captures and launches
// through the driver, and NCCL adds to the capture through the runtime.
#include "streams.h"

struct CUgraphNode_st {
  std::vector<cudaGraphNode_t> after;
  sim::Work work = nullptr;
  cudaEvent_t waitsFor = nullptr;
  cudaEvent_t records = nullptr;
};

struct CUuserObject_st {
  cudaHostFn_t destroy;
  void* argument;
};

namespace sim {

// GraphBody is shared by a graph, its executables and their running launches. The last of them ends the user objects.
struct GraphBody {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
  std::vector<CUuserObject_st> userObjects;

  ~GraphBody() {
    for (const CUuserObject_st& object : userObjects) object.destroy(object.argument);
  }
};

}  // namespace sim

struct CUgraph_st {
  sim::u64 id;
  cudaStreamCaptureMode mode;
  std::thread::id thread;  // that began the capture
  bool spoiled = false;
  std::shared_ptr<sim::GraphBody> body = std::make_shared<sim::GraphBody>();
};

struct CUgraphExec_st {
  std::shared_ptr<sim::GraphBody> body;
};

namespace sim {
namespace {

std::set<cudaGraph_t>& captures = *new std::set<cudaGraph_t>;  // those that are under way
u64 capturesBegun = 0;
thread_local cudaStreamCaptureMode threadsCaptureMode = cudaStreamCaptureModeGlobal;

cudaGraphNode_t addNode(cudaGraph_t graph, const CUgraphNode_st& node) {
  require(!graph->spoiled, cudaErrorStreamCaptureInvalidated, "the capture has failed");
  return graph->body->nodes.emplace_back(new CUgraphNode_st(node)).get();
}

cudaStreamCaptureStatus statusOf(const CUstream_st& stream) {
  if (!stream.graph) return cudaStreamCaptureStatusNone;
  return stream.graph->spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

// GraphLaunch starts each node of a graph once, after those that it depends on.
struct GraphLaunch {
  int device;
  Tasks before;
  std::map<cudaGraphNode_t, Tasks> started = {};

  Tasks start(cudaGraphNode_t node) {
    if (started.count(node)) return started[node];
    Tasks after = before;
    for (cudaGraphNode_t earlier : node->after) addTasks(after, start(earlier));
    if (node->waitsFor) addTasks(after, node->waitsFor->tasks);
    if (node->records) *node->records = {{after, nullptr, {}}};
    return started[node] = node->work ? startTask(device, after, node->work) : after;
  }
};

}  // namespace

void captureWork(CUstream_st& stream, Work work) { stream.nodes = {addNode(stream.graph, {stream.nodes, work})}; }

bool captureWait(CUstream_st& stream, cudaEvent_t event, unsigned flags) {
  if (stream.graph && flags == cudaEventWaitExternal) {
    stream.nodes = {addNode(stream.graph, {stream.nodes, nullptr, event})};
    return true;
  }
  if (captures.count(event->graph)) {
    stream.graph = event->graph;  // the stream joins the capture
    stream.nodes.insert(stream.nodes.end(), event->nodes.begin(), event->nodes.end());
    return true;
  }
  require(!stream.graph, cudaErrorStreamCaptureIsolation, "the event is from outside the capture");
  return false;
}

void refuseDuring(cudaGraph_t capture) {
  if (!capture) return;
  capture->spoiled = true;
  throw Fault{cudaErrorStreamCaptureUnsupported, "a graph is being captured"};
}

void refuseIfUnsafeInCapture() {
  if (threadsCaptureMode == cudaStreamCaptureModeRelaxed) return;
  for (cudaGraph_t capture : captures) {
    bool isOwn = capture->thread == std::this_thread::get_id() && capture->mode != cudaStreamCaptureModeRelaxed;
    bool isGlobal = threadsCaptureMode == cudaStreamCaptureModeGlobal && capture->mode == cudaStreamCaptureModeGlobal;
    if (isOwn || isGlobal) refuseDuring(capture);
  }
}

extern "C" {

// ---- What a program calls

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return contextCall(__func__, [&] {
    require(liveStreams().count(handle), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "only a stream that was created can capture");
    require(!handle->graph, CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    handle->graph = new CUgraph_st{++capturesBegun, cudaStreamCaptureMode(mode), std::this_thread::get_id()};
    captures.insert(handle->graph);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* result) {
  return contextCall(__func__, [&] {
    cudaGraph_t graph = streamOf(handle).graph;
    require(captures.erase(graph), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    for (cudaStream_t stream : liveStreams()) {
      if (stream->graph != graph) continue;
      stream->graph = nullptr;
      stream->nodes.clear();
    }
    require(!graph->spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
    *result = graph;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return contextCall(__func__, [&] {
    needDriver(11040);
    *executable = new CUgraphExec_st{graph->body};
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return contextCall(__func__, [&] {
    CUstream_st& stream = streamOf(handle);
    GraphLaunch launch{stream.device, tailOf(stream)};
    Tasks all = launch.before;
    for (const auto& node : executable->body->nodes) addTasks(all, launch.start(node.get()));
    stream.tasks = startTask(stream.device, all, [keptUntilNow = executable->body] {});
  });
}

// The graph itself is kept, since an event may still name it.
CUresult cuGraphDestroy(CUgraph graph) {
  return contextCall(__func__, [&] { graph->body = nullptr; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return contextCall(__func__, [&] { delete executable; });
}

// ---- What NCCL calls

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtimeCall(__func__, [&] { std::swap(*mode, threadsCaptureMode); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtimeCall(__func__, [&] { *status = statusOf(streamOf(stream)); });
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                        cudaGraph_t* graph, const cudaGraphNode_t** nodes, size_t* count) {
  return runtimeCall(__func__, [&] {
    needDriver(11030);
    const CUstream_st& stream = streamOf(handle);
    *status = statusOf(stream);
    if (!stream.graph) return;
    if (id) *id = stream.graph->id;
    if (graph) *graph = stream.graph;
    if (nodes) *nodes = stream.nodes.data();
    if (count) *count = stream.nodes.size();
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t handle, cudaGraphNode_t* nodes, size_t count, unsigned flags) {
  return runtimeCall(__func__, [&] {
    needDriver(11030);
    CUstream_st& stream = streamOf(handle);
    require(stream.graph, cudaErrorIllegalState, "the stream is not capturing");
    std::vector<cudaGraphNode_t> given(nodes, nodes + count);  // which may be the stream's own list
    if (flags == cudaStreamSetCaptureDependencies) stream.nodes.clear();
    stream.nodes.insert(stream.nodes.end(), given.begin(), given.end());
  });
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                        cudaEvent_t event) {
  return runtimeCall(__func__, [&] { *node = addNode(graph, {{after, after + count}, nullptr, nullptr, event}); });
}

cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                      cudaEvent_t event) {
  return runtimeCall(__func__, [&] { *node = addNode(graph, {{after, after + count}, nullptr, event}); });
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                                 const cudaHostNodeParams* parameters) {
  return runtimeCall(__func__, [&] {
    *node = addNode(graph, {{after, after + count}, [call = *parameters] { call.fn(call.userData); }});
  });
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t, const cudaGraphNode_t* from, const cudaGraphNode_t* to, size_t count) {
  return runtimeCall(__func__, [&] {
    for (size_t n = 0; n < count; n++) to[n]->after.push_back(from[n]);
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* argument, cudaHostFn_t destroy, unsigned, unsigned) {
  return runtimeCall(__func__, [&] {
    needDriver(11030);
    *object = new CUuserObject_st{destroy, argument};
  });
}

// NCCL always moves its one reference to the graph.
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned, unsigned) {
  return runtimeCall(__func__, [&] {
    graph->body->userObjects.push_back(*object);
    delete object;
  });
}

}  // extern "C"
}  // namespace sim
