#include "server/transport/grpc/wire.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "server/convert/reply/results.h"
#include "server/service/unknown_fields.h"

namespace viterbi::grpc_transport {
namespace {

// Hands slices to the parser in short pieces, asks before each whether to go on, and frees each
// slice once it is read.
class SliceReader final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  SliceReader(std::vector<grpc::Slice> slices, std::function<bool()> may_go_on)
      : slices_(std::move(slices)), may_go_on_(std::move(may_go_on)) {}

  bool Next(const void** data, int* size) override {
    constexpr size_t kPieceBytes = size_t{64} << 10;
    for (; index_ < slices_.size() && offset_ == slices_[index_].size(); ++index_, offset_ = 0) {
      slices_[index_] = grpc::Slice();
    }
    if (index_ == slices_.size() || (read_ > 0 && !may_go_on_())) return false;
    *data = slices_[index_].begin() + offset_;
    *size = static_cast<int>(std::min(slices_[index_].size() - offset_, kPieceBytes));
    offset_ += *size;
    read_ += *size;
    return true;
  }

  void BackUp(int count) override {
    offset_ -= count;
    read_ -= count;
  }

  // The parser reads unknown fields as it does others.
  bool Skip(int /*count*/) override { return false; }
  int64_t ByteCount() const override { return read_; }

 private:
  std::vector<grpc::Slice> slices_;
  std::function<bool()> may_go_on_;
  size_t index_ = 0;
  size_t offset_ = 0;
  int64_t read_ = 0;
};

}  // namespace

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message,
                   Reservation& memory, const scheduler::Work& work) {
  const size_t size = bytes.Length();
  const google::protobuf::Arena& arena = *message.GetArena();
  const auto& type = *static_cast<google::protobuf::Message&>(message).GetDescriptor();
  // Health and reflection are standards that may grow, and their requests are tiny.
  if (type.file()->package() == "viterbi.v1") {
    grpc::ProtoBufferReader reader(&bytes);
    VITERBI_RETURN_IF_ERROR(service::CheckFieldsAreKnown(reader, static_cast<int>(size), type));
  }
  // The text of strings is not on the arena, and a long one is copied as it grows.
  VITERBI_RETURN_IF_ERROR(memory.Resize(2 * size));
  absl::Status status;
  const auto may_go_on = [&] {
    status = memory.Resize(2 * size + arena.SpaceAllocated());
    status.Update(work.status());
    return status.ok();
  };

  std::vector<grpc::Slice> slices;
  const bool readable = bytes.Dump(&slices).ok();
  bytes.Clear();
  SliceReader reader(std::move(slices), std::cref(may_go_on));
  const bool parsed =
      readable && message.ParseFromBoundedZeroCopyStream(&reader, static_cast<int>(size));
  VITERBI_RETURN_IF_ERROR(status);
  if (!parsed) return service::Malformed(type);
  return memory.Resize(size + arena.SpaceAllocated());
}

absl::Status Serialize(const google::protobuf::MessageLite& message, grpc::ByteBuffer& bytes,
                       Reservation& memory) {
  const size_t size = message.ByteSizeLong();
  VITERBI_RETURN_IF_ERROR(convert::CheckFitsInMessage(size));
  VITERBI_RETURN_IF_ERROR(memory.Resize(size));
  grpc_slice filled = grpc_slice_malloc(size);
  std::ignore = message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(filled));
  const grpc::Slice slice(filled, grpc::Slice::STEAL_REF);
  grpc::ByteBuffer(&slice, 1).Swap(&bytes);
  return absl::OkStatus();
}

}  // namespace viterbi::grpc_transport
