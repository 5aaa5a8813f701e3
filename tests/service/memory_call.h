#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "server/service/call.h"
#include "server/service/parse.h"

namespace viterbi::service {

// A transport with no network. One thread plays the client, and moves messages only while it is
// inside Await or Finish; in between, it is a client that neither sends nor reads.
class MemoryCall final : public Call {
 public:
  // `method` is as in "DecodeService/Decode", or a whole path.
  static std::shared_ptr<MemoryCall> Start(ServerState& state, const std::string& method) {
    const std::string path = method.starts_with('/') ? method : "/viterbi.v1." + method;
    auto call = std::make_shared<MemoryCall>(state, FindMethod(path));
    Serve(call, "");
    return call;
  }

  MemoryCall(ServerState& state, const Method& method) : Call(state, method) {}

  void Put(const Message& request) { requests_.push_back(request.SerializeAsString()); }
  // Until the client has `count` replies, or the call has ended.
  void Await(size_t count) {
    while (replies_.size() < count && Move()) {
    }
  }
  // Closes the input, takes every reply, and returns the status.
  v1::Error Finish() {
    input_closed_ = true;
    while (Move()) {
    }
    OnDone();
    return status_;
  }

  template <typename Reply>
  std::vector<Reply> Replies() const {
    std::vector<Reply> replies(replies_.size());
    for (size_t i = 0; i < replies.size(); ++i) {
      if (!replies[i].ParseFromString(replies_[i])) std::abort();
    }
    return replies;
  }
  // After Finish: the thread on which the handler returned.
  std::thread::id last_thread() const { return last_thread_; }
  std::string peer() const override { return "test"; }

 private:
  // Waits for a read or a write that the client can complete, and does. False once none is left.
  bool Move() {
    std::unique_lock lock(mutex_);
    const bool can_send = input_closed_ || !requests_.empty();
    changed_.wait(lock, [&] { return ended_ || writing_ || (reading_ && can_send); });
    if (writing_) {
      writing_ = false;
      if (!cancelled_) replies_.push_back(std::move(outgoing_));
      lock.unlock();
      OnWritten();
    } else if (reading_) {
      reading_ = false;
      std::optional<size_t> bytes;
      if (!ended_ && !requests_.empty()) {
        incoming_ = std::move(requests_.front());
        requests_.pop_front();
        bytes = incoming_.size();
      }
      lock.unlock();
      OnRead(bytes);
    } else {
      if (std::exchange(with_reply_, false)) replies_.push_back(std::move(encoded_));
      return false;
    }
    return true;
  }

  template <typename Change>
  void Announce(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_one();
  }

  void StartReading() override {
    Announce([&] { reading_ = true; });
  }
  absl::Status TakeMessage(Message& message, Reservation& memory) override {
    const std::string_view pieces[] = {incoming_};
    return Parse(
        pieces, [](size_t /*index*/) {}, message, memory, work());
  }
  void DropMessage() override { incoming_.clear(); }
  absl::Status Encode(const Message& reply, Reservation& memory) override {
    encoded_ = reply.SerializeAsString();
    return memory.Resize(encoded_.size());
  }
  void StartWriting() override {
    Announce([&] {
      outgoing_ = std::move(encoded_);
      writing_ = true;
    });
  }
  void End(const v1::Error& status, bool with_reply) override {
    Announce([&] {
      status_ = status;
      with_reply_ = with_reply;
      ended_ = true;
      last_thread_ = std::this_thread::get_id();
    });
  }
  void Cancel(const absl::Status& /*reason*/) override {
    Announce([&] { cancelled_ = true; });
  }

  // The client's own.
  std::deque<std::string> requests_;
  std::vector<std::string> replies_;
  bool input_closed_ = false;
  // These have no lock, so that TSan checks that Call orders their use.
  std::string incoming_;
  std::string encoded_;

  // Guards the rest.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string outgoing_;
  bool reading_ = false;
  bool writing_ = false;
  bool cancelled_ = false;
  bool ended_ = false;
  bool with_reply_ = false;
  v1::Error status_;
  std::thread::id last_thread_;
};

}  // namespace viterbi::service
