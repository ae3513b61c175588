#include "onnxcut/eval/session.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "base/messages.h"
#include "base/stoppable.h"
#include "eval/limits.h"
#include "eval/protocol.h"
#include "eval/side_by_side.h"
#include "io/limits.h"
#include "io/writer.h"
#include "ir/weight_inputs.h"

namespace onnxcut {
namespace {

using namespace eval;
using Talk = std::function<void(Channel&)>;

/// A worker process. Starting one takes longer than most requests do, so all sessions that a thread makes share one.
class Runtime {
 public:
  static inline thread_local std::shared_ptr<Runtime> shared;
  /// For the thread that works beside this one.
  static inline thread_local std::shared_ptr<Runtime> second;

  /// Starts a new one where the last has ended.
  static void keep_running(std::shared_ptr<Runtime>& runtime) {
    if (!runtime || !runtime->is_running()) runtime = std::make_shared<Runtime>();
  }

  static std::shared_ptr<Runtime> of_this_thread() {
    keep_running(shared);
    return shared;
  }

  /// Throws RequestError with the reason for a failure.
  void ask(Request request, const Limits& limits, const Talk& write_operands, const Talk& read_results) {
    const std::scoped_lock lock(mutex_);
    request.memory = limits.memory;
    Outcome outcome{};
    std::string reason;
    worker_.exchange(limits.seconds, [&](Channel& channel) {
      channel.write(request);
      if (write_operands) write_operands(channel);
      outcome = channel.read<Outcome>();
      if (outcome == Outcome::Failed || outcome == Outcome::NoRuntime) reason = channel.read_string();
      if (outcome == Outcome::Done && read_results) read_results(channel);
    });
    // A broken installation is no Error, which callers would put down to the model and pass over.
    if (outcome == Outcome::NoRuntime) throw std::runtime_error("ONNX Runtime cannot start: " + reason);
    if (outcome == Outcome::Failed) throw RequestError(printable(reason));
    if (outcome == Outcome::OutOfMemory)
      throw RequestError("it ran out of memory, with a limit of ", limits.memory / 1'000'000, " MB");
  }

  void unload(uint64_t session) noexcept try {
    const std::scoped_lock lock(mutex_);
    if (!worker_.is_running()) return;
    worker_.exchange(limits_for({}).seconds,
                     [&](Channel& channel) { channel.write(Request{Command::Unload, session}); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the worker has ended, and the session with it
  }

  bool is_running() {
    const std::scoped_lock lock(mutex_);
    return worker_.is_running();
  }

  bool has_timed_out() {
    const std::scoped_lock lock(mutex_);
    return worker_.has_timed_out();
  }

 private:
  std::mutex mutex_;
  Worker worker_{runtime_program};
};

size_t bytes_of(const Feeds& feeds) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : feeds) bytes += tensor.byte_size();
  return bytes;
}

}  // namespace

/// Keeps the model, without reading its weights, so that it can be loaded again after another run has ended the worker.
struct Session::State {
  State(const Model& model, int threads) : proto(io::write_model(model, nullptr)) {
    // A model that is too large for protobuf leaves its weights out, to be fed like inputs on each run.
    if (proto.size() > io::limits::message_bytes) {
      constexpr size_t least_weight = 4096;
      Model light = model.clone();
      weights = turn_weights_into_inputs(light.graph(), least_weight);
      proto = io::write_model(light, nullptr);
    }
    workload = {
        .model_bytes = proto.size() + bytes_of(weights), .nodes = model.graph().all_nodes().size(), .threads = threads};
    load();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (runtime) runtime->unload(id);
  }

  void load() {
    const Limits limits = limits_for(workload);
    std::string bytes;
    run_stoppable([&] { bytes = proto.flatten(); });
    const auto write_model = [&](Channel& channel) {
      channel.write_string(std::exchange(bytes, {}));
      write_named_tensors(channel, weights);
    };
    in_place("ONNX Runtime cannot load the model", [&] {
      std::shared_ptr<Runtime> chosen = Runtime::of_this_thread();
      chosen->ask({.command = Command::Load, .session = id, .threads = workload.threads}, limits, write_model, {});
      runtime = std::move(chosen);
    });
  }

  std::vector<Tensor> run(const Feeds& feeds) {
    const std::scoped_lock lock(mutex);
    if (!timeout.empty()) throw RequestError(timeout);
    if (!runtime->is_running()) load();
    Workload with_inputs = workload;
    with_inputs.input_bytes = bytes_of(feeds);
    std::vector<Tensor> results;
    const auto write_feeds = [&](Channel& channel) { write_named_tensors(channel, feeds); };
    const auto read_results = [&](Channel& channel) {
      results.resize(channel.read<size_t>());
      for (Tensor& result : results) result = read_tensor(channel);
    };
    try {
      in_place("ONNX Runtime cannot run the model",
               [&] { runtime->ask({Command::Run, id}, limits_for(with_inputs), write_feeds, read_results); });
    } catch (const RequestError& error) {
      if (runtime->has_timed_out()) timeout = error.what();
      throw;
    }
    return results;
  }

  static inline std::atomic<uint64_t> last_id;
  uint64_t id = ++last_id;
  io::Rope proto;
  Feeds weights;  ///< Those that `proto` leaves out.
  Workload workload;
  std::mutex mutex;
  std::shared_ptr<Runtime> runtime;
  std::string timeout;  ///< Once a run has passed the time limit, later ones fail at once with this message.
};

Session::Session(const Model& model, int threads) : state_(std::make_unique<State>(model, threads)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Tensor> Session::run(const Feeds& feeds) const { return state_->run(feeds); }

void eval::start_runtimes() {
  Runtime::keep_running(Runtime::shared);
  Runtime::keep_running(Runtime::second);
}

void eval::run_side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  const auto with_kept_runtime = [&second, &kept = Runtime::second] {
    Runtime::shared = kept;
    second();
    kept = Runtime::shared;
  };
  run_beside(with_kept_runtime, first);
}

std::string runtime_version() {
  std::string version;
  Runtime::of_this_thread()->ask({Command::Version}, limits_for({}), {},
                                 [&](Channel& channel) { version = channel.read_string(); });
  return version;
}

}  // namespace onnxcut
